//! A program that is its own node, with no electd process beside it:
//!
//!     cargo run --example embed -- electd.toml

use std::error::Error;

use electd::{Campaign, ClientError, Config, Node};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let file = std::env::args().nth(1).ok_or("name a configuration file")?;
    let node = Node::start(Config::load(file)?)?;
    tokio::select! {
        refusal = lead(node.campaign()) => refusal?,
        interrupt = tokio::signal::ctrl_c() => interrupt?,
    }
    node.shutdown().await;
    Ok(())
}

async fn lead(campaign: Campaign) -> Result<(), ClientError> {
    loop {
        let leadership = campaign.lead().await?;
        println!("leading in epoch {}", leadership.epoch());
        leadership.lost().await;
        println!("stopped leading in epoch {}", leadership.epoch());
    }
}
