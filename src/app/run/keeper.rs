//! Holds the lease on the program's behalf, and keeps a watchdog over it for each leadership.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Resource};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::orders::{Ending, Line, Order};
use super::{Program, family, kill_margin, watchdog};
use crate::app::health::{Health, Judge};
use crate::app::name_leader;
use crate::clock;
use crate::election::{AppInput, Epoch, Impediment, Outcome, Request, Time, Timing};
use crate::node::{Cue, Handle};
use crate::proto::Leader;

/// The lease, less the time that killing may take.
#[derive(Clone, Copy)]
struct Term {
    epoch: Epoch,
    kill_at: Time,
    stop: bool,
}

struct Keeper<'a> {
    node: &'a Handle,
    health: &'a Health,
    cues: watch::Receiver<Cue>,
    program: Program,
}

/// Until the program ends of itself or the node stops.
pub(in crate::app) async fn keep(node: &Handle, health: &Health, program: Program) {
    let cues = node.app.cues();
    let mut keeper = Keeper {
        node,
        health,
        cues,
        program,
    };
    let mut code = 0;
    while let Some((leader, term)) = keeper.election().await {
        tracing::info!("starting the program in epoch {}", term.epoch);
        let ending = keeper.reign(&leader, term).await.unwrap_or_else(|error| {
            tracing::error!("cannot start the watchdog: {error}");
            Ending::Quit(1)
        });
        let is_shutdown = keeper.is_shutting_down();
        match ending {
            Ending::Quit(own) => {
                tracing::info!("the program exited with code {own}");
                health.set(Judge::Role, false);
                code = own;
            }
            Ending::Stopped(own) => {
                tracing::info!("the program has stopped");
                code = if is_shutdown { own } else { 0 };
            }
            Ending::Killed => tracing::warn!("the program was killed: its time was up"),
        }
        node.app.tell(AppInput::LetGo);
        if matches!(ending, Ending::Quit(_)) || is_shutdown {
            break;
        }
    }
    let _ = keeper.program.ended.send(code);
}

impl Keeper<'_> {
    fn is_shutting_down(&self) -> bool {
        let impediment = self.node.snapshot().status.own.impediment;
        impediment == Some(Impediment::Stopping)
    }

    /// Waits until this node leads, or has stopped.
    async fn election(&mut self) -> Option<(Leader, Term)> {
        loop {
            self.cues.mark_unchanged();
            if let Some(term) = self.borrow_lease().await {
                let leader = self.node.snapshot().leader();
                match leader.filter(|leader| leader.epoch == term.epoch.0) {
                    Some(leader) => return Some((leader, term)),
                    None => self.node.app.tell(AppInput::LetGo),
                }
            }
            tokio::select! {
                changed = self.cues.changed() => changed.ok()?,
                Some(_) = self.program.signals.recv() => {}
            }
        }
    }

    async fn borrow_lease(&self) -> Option<Term> {
        let asked = clock::now();
        let Ok(Outcome::Lent {
            epoch,
            remaining,
            stop,
        }) = self.node.app.ask(Request::Lend).await
        else {
            return None;
        };
        let kill_at = asked + remaining.saturating_sub(kill_margin(self.shortest_lease()));
        Some(Term {
            epoch,
            kill_at,
            stop,
        })
    }

    /// The leader's lease is made of its peers' promises, which may be shorter than its own.
    fn shortest_lease(&self) -> Duration {
        let snapshot = self.node.snapshot();
        let peers = snapshot
            .status
            .peers
            .iter()
            .filter(|peer| snapshot.status.membership.is_voter(peer.id));
        let leases = peers.filter_map(|peer| Some(peer.latest.as_ref()?.lease));
        leases.fold(snapshot.config.lease, Duration::min)
    }

    /// Returns once the program and its descendants are dead.
    async fn reign(&mut self, leader: &Leader, mut term: Term) -> io::Result<Ending> {
        let mut line = self.start_watchdog(leader, term.kill_at).await?;
        loop {
            let interval = Timing::new(self.shortest_lease()).interval;
            // The watchdog has half of the margin to itself.
            let overdue = term.kill_at + kill_margin(self.shortest_lease()) / 2;
            tokio::select! {
                biased;
                ending = line.receive() => match ending {
                    Some(ending) => return Ok(ending),
                    None => break,
                },
                Ok(()) = self.cues.changed() => {}
                Some(signal) = self.program.signals.recv() => line.send(Order::Signal(signal.as_raw())),
                () = sleep(interval.min(overdue.since(clock::now()))) => {}
            }
            if overdue <= clock::now() {
                break;
            }
            let renewed = self
                .borrow_lease()
                .await
                .filter(|new| new.epoch == term.epoch);
            if let Some(new) = renewed.filter(|new| new.kill_at > term.kill_at) {
                term.kill_at = new.kill_at;
                line.send(Order::KillAt(term.kill_at.0));
            }
            if renewed.is_none_or(|new| new.stop) && !std::mem::replace(&mut term.stop, true) {
                line.send(Order::Stop);
            }
        }
        // The node must not win again while something refuses to die.
        self.health.set(Judge::Role, false);
        spawn_blocking(kill_all).await?;
        self.health.set(Judge::Role, true);
        tracing::warn!("the watchdog died or was late, so electd killed what it guarded");
        Ok(Ending::Killed)
    }

    async fn start_watchdog(&self, leader: &Leader, kill_at: Time) -> io::Result<Line> {
        let (ours, theirs) = UnixStream::pair()?;
        // This path holds even if the file has been replaced by a newer release.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("electd").arg(watchdog::SUBCOMMAND);
        command.args([theirs.as_raw_fd().to_string(), kill_at.0.to_string()]);
        command.arg("--").args(&self.program.words);
        name_leader(&mut command, Some(leader));
        let open_files = self.program.open_files;
        let prepare = move || {
            // In a session of its own, it is spared what is sent to electd's process group.
            process::setsid()?;
            process::setrlimit(Resource::Nofile, open_files)?;
            Ok(fcntl_setfd(&theirs, FdFlags::empty())?)
        };
        // SAFETY: the closure only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        // `adopt_orphans` reaps it.
        spawn_blocking(move || command.spawn()).await??;
        Line::new(ours)
    }
}

/// A search can miss a process whose parent dies during it, so two in a row must find none.
fn kill_all() {
    family::persist(|| family::kill_descendants(true) || family::kill_descendants(true));
}
