//! Measures what cuts cost at default settings. `TRIALS` sets how often each is made.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use electd::proto::Leader;
use futures_util::stream::{self, StreamExt};

use crate::LEASE;
use crate::common::{Cluster, between};
use crate::network::wired;

const LEADERLESS_TARGET: Duration = Duration::from_millis(800);
const AGREEMENT_TARGET: Duration = Duration::from_secs(2);

#[tokio::test]
async fn the_leader_loses_one_follower() {
    measure("leader loses one follower", 3, 0, &between(&[3], &[1])).await;
}

#[tokio::test]
async fn only_one_nodes_links_are_left() {
    let rim = [2, 3, 4, 5];
    measure("only one node's links left", 5, 1, &between(&rim, &rim)).await;
}

#[tokio::test]
async fn the_leader_sends_but_cannot_receive() {
    measure("leader cannot receive", 3, 1, &[(1, 3), (2, 3)]).await;
}

/// Makes the cut while the highest id leads, and expects this many changes of leader.
async fn measure(case: &str, size: u32, changes: usize, ways: &[(u32, u32)]) {
    let trials = std::env::var("TRIALS").map_or(2, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(size.into());
    let (mut cluster, network) = wired(size);
    let (mut leaderless, mut agreement) = (Vec::new(), Vec::new());
    for _ in 0..trials {
        cluster.start_led_by(size).await;
        // Cuts of many lengths meet the timers of the redial and of TCP at every phase.
        let length = LEASE * 3 + LEASE.mul_f64(random.f64() * 4.0);
        let mut healed = Instant::now();
        let timeline = Timeline::record(&cluster, async {
            network.cut(ways);
            tokio::time::sleep(length).await;
            healed = Instant::now();
            network.heal();
            cluster.settled().await;
            tokio::time::sleep(LEASE).await;
        });
        let timeline = timeline.await;
        assert_eq!(timeline.changes(), changes, "{timeline:#?}");
        leaderless.push(timeline.leaderless());
        agreement.push(timeline.last_news().saturating_duration_since(healed));
    }
    println!(
        "{case}: {trials} cuts, each with {changes} change of leader; \
         no majority named a leader for {}; all agreed {} after healing",
        summary(&mut leaderless),
        summary(&mut agreement)
    );
    assert!(leaderless.iter().all(|&time| time <= LEADERLESS_TARGET));
    assert!(agreement.iter().all(|&time| time <= AGREEMENT_TARGET));
}

fn summary(times: &mut [Duration]) -> String {
    times.sort();
    let [median, worst] = [times.len() / 2, times.len() - 1].map(|at| times[at].as_millis());
    format!("{median} ms (worst {worst} ms)")
}

/// Whom each node named, after each message of any node's watch.
#[derive(Debug)]
struct Timeline(Vec<(Instant, BTreeMap<u32, Option<Leader>>)>);

impl Timeline {
    async fn record(cluster: &Cluster, events: impl Future<Output = ()>) -> Self {
        let (mut named, mut watches) = (BTreeMap::new(), Vec::new());
        for node in cluster.nodes() {
            let (id, mut watch) = (node.id, node.watch().await);
            named.insert(id, watch.next().await.unwrap().leader);
            watches.push(Box::pin(stream::unfold(
                watch,
                move |mut watch| async move {
                    let leader = watch.next().await.unwrap().leader;
                    Some(((id, leader), watch))
                },
            )));
        }
        let mut moments = vec![(Instant::now(), named.clone())];
        let news = stream::select_all(watches).take_until(events);
        let note = |(id, leader)| {
            named.insert(id, leader);
            moments.push((Instant::now(), named.clone()));
        };
        news.map(note).count().await;
        Self(moments)
    }

    fn changes(&self) -> usize {
        let named = self.0.iter().flat_map(|(_, all)| all.values().flatten());
        let epochs: BTreeSet<_> = named.map(|leader| leader.epoch).collect();
        epochs.len() - 1
    }

    /// The total time in which no majority named the same leader.
    fn leaderless(&self) -> Duration {
        let has_majority = |named: &BTreeMap<u32, Option<Leader>>| {
            let backers = |leader| named.values().flatten().filter(|l| *l == leader).count();
            (named.values().flatten()).any(|leader| backers(leader) > named.len() / 2)
        };
        let spans = self.0.windows(2).filter(|pair| !has_majority(&pair[0].1));
        spans.map(|pair| pair[1].0 - pair[0].0).sum()
    }

    fn last_news(&self) -> Instant {
        self.0.last().unwrap().0
    }
}
