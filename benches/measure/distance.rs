//! Failover when every message between nodes is delayed by a proxy.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::contender::{Contender, PEER_PORT, PROXY_PORT};
use crate::failover;
use crate::group::Group;
use crate::report::{cells, table};

pub async fn run(dir: &Path) -> Result<()> {
    let columns = [
        "Delay each way",
        "Lease",
        "SIGTERM, ms",
        "Killed, ms",
        "Elections in 10 quiet seconds",
    ];
    table("With distance between three nodes", &columns);
    for (delay, lease) in [(25, "500ms"), (25, "1s"), (50, "1s"), (50, "2s")] {
        let delay = Duration::from_millis(delay);
        let mut group = Group::spawn(
            &Contender::Electd {
                lease,
                via_proxy: true,
            },
            3,
            0,
            dir,
        )?;
        let mut proxies = JoinSet::new();
        for id in 1..=3 {
            let listener = TcpListener::bind(group.layout.address(id, PROXY_PORT)).await?;
            proxies.spawn(proxy(listener, group.layout.address(id, PEER_PORT), delay));
        }
        let epoch = group.epoch().await?;
        tokio::time::sleep(Duration::from_secs(10)).await;
        let needless = group.epoch().await? - epoch;
        let handover = failover::repeated(&mut group, Signal::TERM, 3).await?;
        let crash = failover::repeated(&mut group, Signal::KILL, 3).await?;
        cells!(format!("{delay:?}"), lease, handover, crash, needless);
    }
    Ok(())
}

async fn proxy(listener: TcpListener, to: SocketAddr, delay: Duration) -> Result<()> {
    loop {
        let (near, _) = listener.accept().await?;
        if let Ok(far) = TcpStream::connect(to).await {
            near.set_nodelay(true)?;
            far.set_nodelay(true)?;
            let ((from_near, to_near), (from_far, to_far)) = (near.into_split(), far.into_split());
            tokio::spawn(carry(from_near, to_far, delay));
            tokio::spawn(carry(from_far, to_near, delay));
        }
    }
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (sender, mut in_flight) = mpsc::channel(1024);
    let read = async move {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let _ = sender
                .send((Instant::now() + delay, buffer[..length].to_vec()))
                .await;
        }
    };
    let write = async move {
        while let Some((due, bytes)) = in_flight.recv().await {
            sleep_until(due).await;
            let _ = to.write_all(&bytes).await;
        }
    };
    tokio::join!(read, write);
}
