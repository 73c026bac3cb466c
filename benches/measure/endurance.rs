//! Whether a cluster stays as it is under steady work.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use electd::proto::{Position, SetPositionRequest};
use futures_util::future::try_join_all;
use rustix::process::Signal;
use tokio::time::sleep;

use crate::contender::Contender;
use crate::failover;
use crate::group::Group;
use crate::report::{Samples, cells, figure, table};

/// A leader whose position falls hands over, and callers that race can make it fall. So the
/// leader gets one caller, and a follower gets many.
pub async fn positions(dir: &Path) -> Result<()> {
    let columns = [
        "On",
        "Callers",
        "Calls per second",
        "Its heartbeat's round trip, ms",
        "Elections",
    ];
    table("SetPosition, each call stored before it returns", &columns);
    let group = Group::of_three(&Contender::ELECTD, dir).await?;
    let (leader, origin) = (group.leader().await?.node, Instant::now());
    let follower = 1 + leader % 3;
    for (role, id, callers) in [
        ("no node", leader, 0),
        ("the leader", leader, 1),
        ("a follower", follower, 64),
    ] {
        let (epoch, span) = (group.epoch().await?, Duration::from_secs(5));
        let end = Instant::now() + span;
        let report = async |_| {
            let (mut admin, mut calls) = (group.admin(id), 0);
            while Instant::now() < end {
                let zxid = Some(origin.elapsed().as_nanos().try_into()?);
                let position = Some(Position { epoch: None, zxid });
                admin.set_position(SetPositionRequest { position }).await?;
                calls += 1;
            }
            anyhow::Ok(calls)
        };
        let (calls, round_trips) = tokio::try_join!(
            try_join_all((0..callers).map(report)),
            round_trips(&group, leader, follower, end)
        )?;
        let rate = f64::from(calls.iter().sum::<u32>()) / span.as_secs_f64();
        cells!(
            role,
            callers,
            format!("{rate:.0}"),
            round_trips,
            group.epoch().await? - epoch
        );
    }
    Ok(())
}

async fn round_trips(group: &Group, from: usize, to: usize, end: Instant) -> Result<Samples> {
    let mut samples = Samples::default();
    while Instant::now() < end {
        let peers = group.status(from).await?.peers;
        let peer = peers.into_iter().find(|peer| peer.id as usize == to);
        samples.add_millis(
            peer.and_then(|p| p.round_trip)
                .unwrap_or_default()
                .try_into()?,
        );
        sleep(Duration::from_millis(100)).await;
    }
    Ok(samples)
}

/// Node 1 lives through all of it, and leads for a moment between each two failovers.
pub async fn soak(dir: &Path) -> Result<()> {
    table(
        "One node, while the others fail",
        &["Failovers", "Memory, MiB", "Open files"],
    );
    let mut group = Group::of_three(&Contender::electd("200ms"), dir).await?;
    for round in 1..=1000 {
        let victim = 2 + round % 2;
        group.transfer(1, 1).await?;
        // A node that has just restarted follows before it has links to all the others.
        while group
            .status(1)
            .await?
            .peers
            .iter()
            .any(|peer| peer.round_trip.is_none())
        {
            sleep(Duration::from_millis(1)).await;
        }
        group.transfer(1, victim).await?;
        let signal = if round % 10 == 0 {
            Signal::KILL
        } else {
            Signal::TERM
        };
        group.nodes[&victim].signal(signal)?;
        failover::replace(&mut group, victim, signal).await?;
        if [10, 100, 500, 1000].contains(&round) {
            sleep(Duration::from_secs(1)).await;
            let node = &group.nodes[&1];
            cells!(round, figure(node.resident_mib()?), node.open_files()?);
        }
    }
    Ok(())
}

pub async fn saturated(dir: &Path) -> Result<()> {
    let (leases, span) = (["1s", "150ms"], Duration::from_secs(600));
    let mut groups = Vec::new();
    for lease in leases {
        let group = Group::of_three(&Contender::electd(lease), dir).await?;
        groups.push((lease, group.epoch().await?, group));
    }
    let (end, spinners) = (
        Instant::now() + span,
        2 * thread::available_parallelism()?.get(),
    );
    for _ in 0..spinners {
        thread::spawn(move || while Instant::now() < end {});
    }
    sleep(span).await;
    let title = format!("{span:?} beside {spinners} threads that spin at the same priority");
    table(&title, &["Lease", "Elections"]);
    for (lease, epoch, group) in groups {
        cells!(lease, group.epoch().await? - epoch);
    }
    Ok(())
}
