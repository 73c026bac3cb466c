//! Checks the promises of one leader and of fencing from outside, as a client sees them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use electd::proto::election_client::ElectionClient;
use electd::proto::{GetLeaderRequest, Leader};
use futures_util::future::{join_all, select};
use tokio::sync::oneshot;

use super::channel;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    TwoLeaders {
        epoch: u64,
        ids: [u32; 2],
    },
    /// A node said that it led in `epoch`, though it was asked after `later` had been heard of.
    StaleLeader {
        id: u32,
        epoch: u64,
        later: u64,
    },
}

struct Reign {
    leader: u32,
    /// When an answer first named it. Followers count: only a node that leads is followed.
    first_heard: Instant,
    /// When the last question was sent that the leader itself answered with "I lead".
    last_claimed: Option<Instant>,
}

/// What the answers so far prove, in whatever order they are entered.
#[derive(Default)]
pub struct Ledger {
    reigns: BTreeMap<u64, Reign>,
    shared_epoch: Option<Violation>,
    /// How many answers named a leader.
    pub answers: u64,
}

impl Ledger {
    /// Enters that `node` named `leader`.
    pub fn enter(&mut self, node: u32, leader: &Leader, asked: Instant, answered: Instant) {
        self.answers += 1;
        let reign = self.reigns.entry(leader.epoch).or_insert(Reign {
            leader: leader.id,
            first_heard: answered,
            last_claimed: None,
        });
        if reign.leader != leader.id {
            let (epoch, mut ids) = (leader.epoch, [reign.leader, leader.id]);
            ids.sort();
            self.shared_epoch = Some(Violation::TwoLeaders { epoch, ids });
        }
        reign.first_heard = reign.first_heard.min(answered);
        if node == leader.id {
            reign.last_claimed = reign.last_claimed.max(Some(asked));
        }
    }

    pub fn violation(&self) -> Option<Violation> {
        let stale = |(&epoch, reign): (&u64, &Reign)| {
            let claimed = reign.last_claimed?;
            let mut greater = self.reigns.range(epoch + 1..);
            let (&later, _) = greater.find(|(_, next)| next.first_heard < claimed)?;
            let id = reign.leader;
            Some(Violation::StaleLeader { id, epoch, later })
        };
        let shared = self.shared_epoch.clone();
        shared.or_else(|| self.reigns.iter().find_map(stale))
    }

    /// How many epochs had a leader.
    pub fn leaderships(&self) -> usize {
        self.reigns.len()
    }
}

/// Keeps asking every node who leads. Dropping it fails the test if the answers broke a promise.
#[must_use = "the questions stop when this is dropped"]
pub struct Witness {
    ledger: Arc<Mutex<Ledger>>,
    _stop: oneshot::Sender<()>,
}

impl Witness {
    pub(super) fn new(nodes: impl Iterator<Item = (u32, SocketAddr)>, gap: Duration) -> Self {
        let ledger = Arc::<Mutex<Ledger>>::default();
        let askers = join_all(nodes.map(|(id, address)| ask(id, address, gap, ledger.clone())));
        let (_stop, stopped) = oneshot::channel();
        // A thread of its own shares the test's network namespace, but not its blocking calls.
        std::thread::spawn(|| {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build().unwrap();
            runtime.block_on(select(askers, stopped));
        });
        Self { ledger, _stop }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let ledger = std::mem::take(&mut *self.ledger());
            assert_eq!(ledger.violation(), None);
            assert!(ledger.answers > 0, "the witness heard of no leader");
        }
    }
}

async fn ask(id: u32, address: SocketAddr, gap: Duration, ledger: Arc<Mutex<Ledger>>) {
    let client = ElectionClient::new(channel(address));
    loop {
        let (mut client, ledger) = (client.clone(), ledger.clone());
        let question = tokio::spawn(async move {
            let asked = Instant::now();
            let answer = client.get_leader(GetLeaderRequest { wait: false }).await;
            if let Ok(Some(leader)) = answer.map(|answer| answer.into_inner().leader) {
                let answered = Instant::now();
                ledger.lock().unwrap().enter(id, &leader, asked, answered);
            }
        });
        // Questions pile up at a frozen node, so that some are later than its successor.
        let _ = tokio::time::timeout(Duration::from_millis(50), question).await;
        tokio::time::sleep(gap).await;
    }
}
