//! Many clients at once.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use electd::proto::election_client::ElectionClient;
use electd::proto::{WatchLeaderRequest, WatchLeaderResponse};
use futures_util::future::try_join_all;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::Streaming;

use crate::ask::channel;
use crate::contender::{CLIENT_PORT, Contender, PEER_PORT, System, THIRD_PORT};
use crate::group::{Group, PATIENCE};
use crate::report::{Samples, cells, figure, table};
use crate::{failover, h2load};

/// The node that all watchers watch.
const WATCHED: usize = 3;

type Watch = Streaming<WatchLeaderResponse>;

async fn open_watches(
    address: SocketAddr,
    count: usize,
    per_connection: usize,
) -> Result<Vec<Watch>> {
    let mut watches = Vec::new();
    while watches.len() < count {
        let mut client = ElectionClient::new(channel(address));
        for _ in 0..per_connection {
            let mut watch = client
                .watch_leader(WatchLeaderRequest {})
                .await?
                .into_inner();
            watch.message().await?;
            watches.push(watch);
        }
    }
    Ok(watches)
}

async fn names(watch: &mut Watch, leader: usize) -> Result<()> {
    loop {
        let answer = watch.message().await?.context("a watch ended")?;
        if answer
            .leader
            .is_some_and(|named| named.id as usize == leader)
        {
            return Ok(());
        }
    }
}

pub async fn watchers(dir: &Path) -> Result<()> {
    let columns = [
        "Watchers",
        "On each connection",
        "Transfer → all told, ms",
        "Memory for each, KiB",
    ];
    table("Watchers on one node, all read by one thread", &columns);
    for (count, per_connection) in [(1000, 1), (10_000, 1), (10_000, 100)] {
        let group = Group::of_three(&Contender::ELECTD, dir).await?;
        group.transfer(1, 1).await?;
        group.leader().await?;
        let before = group.nodes[&WATCHED].resident_mib()?;
        let mut watches = open_watches(group.address(WATCHED), count, per_connection).await?;
        let mut told = Samples::default();
        for leader in [2, 1, 2, 1, 2] {
            let all_told = try_join_all(watches.iter_mut().map(|watch| names(watch, leader)));
            let start = Instant::now();
            tokio::try_join!(group.transfer(1, leader), async {
                timeout(PATIENCE, all_told).await?
            })?;
            told.add_millis(start.elapsed());
        }
        let each = (group.nodes[&WATCHED].resident_mib()? - before) * 1024.0 / count as f64;
        cells!(count, per_connection, told, figure(each));
    }
    Ok(())
}

pub async fn run(dir: &Path) -> Result<()> {
    let mut group = Group::of_three(&Contender::ELECTD, dir).await?;
    group.transfer(1, WATCHED).await?;
    let epoch = group.epoch().await?;
    let mut load = JoinSet::new();
    let mut watches = open_watches(group.address(WATCHED), 10_000, 1).await?;
    let _never_read = watches.split_off(9000);
    for mut watch in watches {
        load.spawn(async move { names(&mut watch, 0).await });
    }
    for id in 1..=3 {
        let (address, question) = (group.address(id), System::Electd.question());
        load.spawn(async move {
            h2load::rate(address, question, PATIENCE * 3)
                .await
                .map(drop)
        });
        for port in [CLIENT_PORT, PEER_PORT, THIRD_PORT] {
            load.spawn(pester(group.layout.address(id, port)));
        }
    }
    sleep(Duration::from_secs(20)).await;
    let needless = group.epoch().await? - epoch;
    let memory = group.nodes[&WATCHED].resident_mib()?;

    let mut handovers = Samples::default();
    for successor in [2, WATCHED].repeat(5) {
        let old = group.leader().await?;
        handovers.add_millis(failover::time(&group, old, group.transfer(1, successor)).await?);
        sleep(Duration::from_secs(1)).await;
    }
    let mut rejoins = Samples::default();
    for _ in 0..5 {
        let start = Instant::now();
        group.restart(1)?;
        group.leader().await?;
        rejoins.add_millis(start.elapsed());
    }
    let title = "10,000 watchers on one node, 1,000 of them never read; h2load on every node; junk \
                 and 300 silent connections on every port";
    table(title, &["", "Measured"]);
    cells!("Elections in 20 s", needless);
    cells!(
        "Transfer → new leader, to and from the watched node, ms",
        handovers
    );
    cells!("A follower restarted → it follows again, ms", rejoins);
    let after = group.nodes[&WATCHED].resident_mib()?;
    cells!(
        "The watched node's memory before and after those, MiB",
        format!("{memory:.0}, {after:.0}")
    );
    Ok(())
}

/// Keeps opening connections: every other one sends junk, and the newest 300 of the rest stay open.
async fn pester(address: SocketAddr) -> Result<()> {
    let mut silent = std::collections::VecDeque::new();
    for _ in 0..20_000 {
        if let Ok(mut junk) = TcpStream::connect(address).await {
            let bytes: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..))
                .take(200)
                .collect();
            let _ = junk.write_all(&bytes).await;
        }
        silent.extend(TcpStream::connect(address).await);
        if silent.len() > 300 {
            silent.pop_front();
        }
        sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}
