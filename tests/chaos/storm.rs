//! The faults, and the calm after them in which a leader must emerge.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

use electd::proto::Member;
use fastrand::Rng;
use futures_util::future::join_all;

use crate::common::{Cluster, Links, between};

const LEASE: Duration = Duration::from_millis(300);
const IDS: [u32; 5] = [1, 2, 3, 4, 5];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Terminate,
    Freeze,
    /// Starts and thaws every node.
    Revive,
    Isolate,
    Deafen,
    Split,
    CutAtRandom,
    FreezeConnections,
    Heal,
    Transfer,
    Reconfigure,
}

/// Mending is frequent, or there would seldom be a leader to depose.
const WEIGHTS: [(Fault, usize); 12] = [
    (Fault::Kill, 2),
    (Fault::Terminate, 2),
    (Fault::Freeze, 3),
    (Fault::Revive, 4),
    (Fault::Isolate, 4),
    (Fault::Deafen, 2),
    (Fault::Split, 1),
    (Fault::CutAtRandom, 1),
    (Fault::FreezeConnections, 1),
    (Fault::Heal, 4),
    (Fault::Transfer, 3),
    (Fault::Reconfigure, 3),
];

pub struct Storm {
    pub cluster: Cluster,
    /// How often each fault took effect. Calls count only if they were seen to succeed.
    pub counts: BTreeMap<Fault, u32>,
    links: Links,
    random: Rng,
    recent: VecDeque<String>,
}

impl Storm {
    pub async fn new(seed: u64) -> Self {
        let mut cluster = Cluster::new(5);
        let links = cluster.proxy_links();
        cluster.set("lease", format!("{LEASE:?}")).start().await;
        Self {
            cluster,
            counts: BTreeMap::new(),
            links,
            random: Rng::with_seed(seed),
            recent: VecDeque::new(),
        }
    }

    pub async fn strike(&mut self) {
        // A generator for each strike, so that what the cluster does never shifts the sequence.
        let mut random = self.random.fork();
        let faults = WEIGHTS.map(|(fault, count)| vec![fault; count]).concat();
        let fault = random.choice(faults).unwrap();
        let pause = LEASE.mul_f64(random.f64() * random.choice([0.1, 2.0, 2.0]).unwrap());
        let victim = match (random.u32(1..=5), random.u8(..4) > 0) {
            (other, true) => self.leader().await.unwrap_or(other),
            (other, false) => other,
        };
        self.note(format!("{fault:?}, node {victim}"));
        if self.inflict(fault, victim, random).await {
            *self.counts.entry(fault).or_default() += 1;
        }
        tokio::time::sleep(pause).await;
    }

    /// Says whether the fault took effect.
    async fn inflict(&mut self, fault: Fault, victim: u32, mut random: Rng) -> bool {
        let awake = self.cluster.awake().contains(&victim);
        let mut shuffled = IDS;
        random.shuffle(&mut shuffled);
        match fault {
            Fault::Kill if self.cluster[victim].is_running() => self.cluster[victim].kill(),
            Fault::Terminate if awake => assert!(self.cluster[victim].terminate().await.success()),
            Fault::Freeze if awake => self.cluster[victim].freeze(),
            Fault::Revive => self.revive().await,
            Fault::Isolate => self.links.isolate(victim),
            Fault::Deafen => self.links.cut(&IDS.map(|from| (from, victim))),
            Fault::Split => self.links.cut(&between(&shuffled[..2], &shuffled[2..])),
            Fault::CutAtRandom => {
                let way = |_| (random.u32(1..=5), random.u32(1..=5));
                self.links.cut(&[(); 8].map(way));
            }
            Fault::FreezeConnections => self.links.freeze_connections(),
            Fault::Heal => self.links.heal(),
            Fault::Transfer if awake => {
                let target = random.bool().then_some(shuffled[0]);
                return succeeds(self.cluster[victim].transfer(target)).await;
            }
            Fault::Reconfigure if awake => {
                let members = self.members(&shuffled, random);
                return succeeds(self.cluster[victim].reconfigure(members)).await;
            }
            _ => return false,
        }
        true
    }

    /// One to five voters, some of them heavy. The rest are observers, listed or not.
    fn members(&self, ids: &[u32], mut random: Rng) -> Vec<Member> {
        let voters = random.choice([1, 2, 3, 3, 3, 4, 5, 5, 5]).unwrap();
        let mut members = self.cluster.members(&ids[..random.usize(voters..=5)]);
        for (index, member) in members.iter_mut().enumerate() {
            member.observer = index >= voters;
            member.weight = (!member.observer && random.u8(..5) == 0).then_some(2);
        }
        members
    }

    async fn leader(&self) -> Option<u32> {
        let awake = self.cluster.awake();
        let named = join_all(awake.iter().map(|&id| self.cluster[id].named_leader())).await;
        let latest = named.into_iter().flatten().max_by_key(|named| named.epoch);
        latest.map(|leader| leader.id)
    }

    async fn revive(&mut self) {
        for node in self.cluster.nodes_mut() {
            if node.is_frozen() {
                node.thaw();
            } else if !node.is_running() {
                node.start().await;
            }
        }
    }

    /// Ends every fault, and waits until all five name one leader.
    pub async fn calm(&mut self) {
        self.note("calm".into());
        self.links.heal();
        self.revive().await;
        self.cluster.leader().await;
        for node in self.cluster.nodes() {
            assert!(!node.log().contains("panicked"), "node {}", node.id);
        }
    }

    fn note(&mut self, event: String) {
        let now = humantime::format_rfc3339_millis(SystemTime::now());
        self.recent.push_back(format!("{now} {event}"));
        if self.recent.len() > 40 {
            self.recent.pop_front();
        }
    }
}

impl Drop for Storm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let recent = self.recent.make_contiguous().join("\n");
            eprintln!("--- the last faults ---\n{recent}");
        }
    }
}

/// A call that takes longer goes on in the node, where the next fault meets it.
async fn succeeds<T>(call: impl Future<Output = Result<T, tonic::Status>>) -> bool {
    let answer = tokio::time::timeout(LEASE / 3, call).await;
    matches!(answer, Ok(Ok(_)))
}
