//! Prints each change of leader. Start `electd demo`, and then:
//!
//!     cargo run --example watch -- 127.0.0.1:7380 127.0.0.1:7390 127.0.0.1:7400

use electd::{Client, ClientError};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), ClientError> {
    let mut watch = Client::new(std::env::args().skip(1))?.watch();
    loop {
        match watch.next().await {
            Ok(leader) => println!("node {} leads in epoch {}", leader.id, leader.epoch),
            Err(why) => println!("no leader is known:\n{why}"),
        }
    }
}
