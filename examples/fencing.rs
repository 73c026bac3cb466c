//! A leader checks its lease, stalls, and writes after it has been succeeded. No lease can prevent
//! that. The store can, by refusing every epoch below the greatest that it has seen.
//!
//!     cargo run --example fencing

use std::error::Error;
use std::time::Duration;

use electd::{Config, Node};

#[derive(Default)]
struct Store {
    newest_epoch: u64,
    value: String,
}

impl Store {
    /// In a real store, the check and the write are one transaction.
    fn write(&mut self, epoch: u64, value: &str) -> Result<(), String> {
        if epoch < self.newest_epoch {
            return Err(format!("epoch {epoch} is older than {}", self.newest_epoch));
        }
        (self.newest_epoch, self.value) = (epoch, value.to_owned());
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let node = Node::start(Config::from_toml(&format!(
        "data_dir = {:?}
         listen = {{ admin = '127.0.0.1:0', peer = '127.0.0.1:0', http = '127.0.0.1:0' }}",
        dir.path()
    ))?)?;
    let (campaign, mut store) = (node.campaign(), Store::default());

    let old = campaign.lead().await?;
    store.write(old.epoch(), "first")?;
    println!("epoch {} has {:?} left", old.epoch(), old.remaining());
    // This stands for a long pause between that check and the next write.
    std::thread::sleep(old.remaining() + Duration::from_millis(100));

    let new = campaign.lead().await?;
    store.write(new.epoch(), "second")?;
    match store.write(old.epoch(), "stale") {
        Ok(()) => return Err("the store took a stale write".into()),
        Err(why) => println!("refused: {why}; the store holds {:?}", store.value),
    }
    drop((old, new, campaign));
    node.shutdown().await;
    Ok(())
}

#[test]
fn the_store_refuses_the_stale_write() {
    main().unwrap();
}
