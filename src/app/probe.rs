//! Runs `app.probe` over and over, for the app's health and position.

use anyhow::{Result, bail};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::command;
use super::health::{Health, Judge};
use crate::clock;
use crate::config::CommandLine;
use crate::election::{AppInput, Epoch, Position, Refusal, Request, Time, Zxid};
use crate::node::{Cue, Handle, refusal_status};

/// What the runs so far have found.
#[derive(Clone, Copy, Default)]
struct Findings {
    /// When the last run began.
    started: Time,
    /// In a row.
    failures: u32,
    /// How often the app seems to have restarted: its position fell, or it came back.
    restarts: u64,
}

pub(super) struct Probe<'a> {
    node: &'a Handle,
    line: &'a CommandLine,
    health: &'a Health,
    wanted: Notify,
    findings: watch::Sender<Findings>,
}

impl<'a> Probe<'a> {
    pub fn new(node: &'a Handle, line: &'a CommandLine, health: &'a Health) -> Self {
        Self {
            node,
            line,
            health,
            wanted: Notify::new(),
            findings: watch::Sender::default(),
        }
    }

    /// Runs the probe without waiting for the interval.
    pub fn hasten(&self) {
        self.wanted.notify_one();
    }

    /// Whether a run that begins after this call succeeds. By then the election has its position.
    pub async fn passes_now(&self) -> bool {
        let (now, mut findings) = (clock::now(), self.findings.subscribe());
        self.hasten();
        let fresh = findings.wait_for(|found| found.started >= now).await;
        fresh.is_ok_and(|found| found.failures == 0)
    }

    pub fn restarts(&self) -> u64 {
        self.findings.borrow().restarts
    }

    pub async fn restarted_since(&self, known: u64) {
        let mut findings = self.findings.subscribe();
        let _ = findings.wait_for(|found| found.restarts != known).await;
    }

    /// Until the node stops.
    pub async fn repeat(&self) {
        let config = &self.node.config;
        let (mut cues, mut stopping) = (self.node.app.cues(), self.node.app.cues());
        let runs = async {
            loop {
                let before = *cues.borrow();
                self.run().await;
                let is_urgent =
                    |cue: &Cue| cue.probes != before.probes || cue.hurried && !before.hurried;
                let pause = match before.hurried {
                    true => config.app.probe_interval.min(config.lease / 50),
                    false => config.app.probe_interval,
                };
                tokio::select! {
                    () = sleep(pause) => {}
                    () = self.wanted.notified() => {}
                    Ok(_) = cues.wait_for(is_urgent) => {}
                }
            }
        };
        tokio::select! {
            _ = stopping.wait_for(|_| false) => {}
            _ = runs => {}
        }
    }

    async fn run(&self) {
        let (before, started) = (*self.findings.borrow(), clock::now());
        let outcome = self.read_position().await;
        let mut after = Findings { started, ..before };
        match &outcome {
            Ok(fell) => {
                after.failures = 0;
                after.restarts += u64::from(*fell || before.failures > 0);
                self.health.set(Judge::Probe, true);
                if before.failures > 0 {
                    tracing::info!("app.probe succeeds again");
                }
            }
            Err(_) => {
                after.failures = before.failures.saturating_add(1);
                if after.failures >= self.node.config.app.probe_failures {
                    self.health.set(Judge::Probe, false);
                }
            }
        }
        let fault = outcome.err().map(|error| format!("{error:#}"));
        self.node.warnings.set("app.probe", fault);
        self.node.app.tell(AppInput::Probed { started });
        self.findings.send_replace(after);
    }

    /// Reports the position to the election, and says whether it fell.
    async fn read_position(&self) -> Result<bool> {
        let limit = self.node.config.app.probe_timeout;
        let leader = self.node.snapshot().leader();
        let printed = command::probe(self.line, leader.as_ref(), limit).await?;
        let Some(position) = parse(&printed)? else {
            return Ok(false);
        };
        let last = self.node.snapshot().status.own.own.position;
        match self.node.app.ask(Request::SetPosition(position)).await {
            Err(refusal @ Refusal::EpochOutOfRange) => {
                bail!("{}", refusal_status(refusal).message())
            }
            _ => Ok(position < last),
        }
    }
}

fn parse(printed: &str) -> Result<Option<Position>> {
    let words = printed.trim_start_matches('\u{feff}').split_whitespace();
    let numbers: Result<Vec<u64>, _> = words.map(str::parse).collect();
    let (epoch, zxid) = match numbers.as_deref() {
        Ok([]) => return Ok(None),
        Ok(&[zxid]) => (0, zxid),
        Ok(&[epoch, zxid]) => (epoch, zxid),
        _ => bail!("printed {printed:.80?}, not \"EPOCH ZXID\", \"ZXID\" or nothing"),
    };
    Ok(Some(Position {
        epoch: Epoch(epoch),
        zxid: Zxid(zxid),
    }))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn reads_a_position_however_it_is_spaced() {
        let read = |text| parse(text).unwrap().map(|position| position.to_string());
        assert_eq!(read(" \r\n"), None);
        assert_eq!(read("42").as_deref(), Some("0:42"));
        assert_eq!(read("\u{feff} 3\t42\r\n").as_deref(), Some("3:42"));
        assert_eq!(read("3\n42\n").as_deref(), Some("3:42"));
    }

    #[test]
    fn refuses_anything_else() {
        for text in [
            "OK",
            "-1",
            "1.5",
            "1 2 3",
            "0/3000060",
            "18446744073709551616",
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(text), "{error}");
        }
    }
}
