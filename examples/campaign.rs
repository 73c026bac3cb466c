//! Works only while it leads. Start one beside each node, with `app.required = true` set there:
//!
//!     cargo run --example campaign -- 127.0.0.1:7380

use std::time::Duration;

use electd::{Client, ClientError, Leadership, Role};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), ClientError> {
    let node = std::env::args().nth(1).unwrap_or("127.0.0.1:7380".into());
    let campaign = Client::new([node])?.campaign()?;
    loop {
        match campaign.next_role().await? {
            Role::Lead(leadership) => lead(leadership).await,
            Role::Follow(leader) => println!("following node {}", leader.id),
            Role::Wait => println!("no leader"),
        }
    }
}

/// Returning drops the guard, which tells the node that another may lead.
async fn lead(leadership: Leadership) {
    println!("leading in epoch {}", leadership.epoch());
    tokio::select! {
        biased;
        () = leadership.lost() => {}
        () = work() => {}
    }
    println!("stopped leading in epoch {}", leadership.epoch());
}

async fn work() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        println!("working");
    }
}
