//! The app beside the node: its health, its probe, and its hold on the leadership.

use std::time::Duration;

use super::lease::reliable_share;
use super::machine::Election;
use super::role::{Role, Stage, Task};
use super::{AppInput, Cause, Effect, Impediment, Outcome, Refusal, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AppSettings {
    /// The node is not eligible until the app has said that it is healthy.
    pub required: bool,
    /// The position comes from a probe, which [`Effect::Probe`] asks for.
    pub probed: bool,
    /// How long a handover waits for the app to stop.
    pub grace: Duration,
}

/// Why the app may be acting as leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Hold {
    /// It stops by itself at `until`.
    Lease { until: Time },
    /// Its stream has broken, so nothing can extend or cut short its lease.
    Orphaned { until: Time },
    /// It was promoted, and acts until it is demoted.
    Promoted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct App {
    pub settings: AppSettings,
    healthy: bool,
    /// When the probe that the node waits for was asked for.
    probe_asked_at: Option<Time>,
    hold: Option<Hold>,
}

impl App {
    pub fn new(settings: AppSettings) -> Self {
        Self {
            settings,
            healthy: !settings.required,
            probe_asked_at: None,
            hold: None,
        }
    }

    pub fn is_probing(&self) -> bool {
        self.probe_asked_at.is_some()
    }

    pub fn may_be_acting(&self) -> bool {
        self.hold.is_some()
    }

    pub fn is_promoted(&self) -> bool {
        self.hold == Some(Hold::Promoted)
    }

    pub fn lease_end(&self) -> Option<Time> {
        match self.hold {
            Some(Hold::Lease { until } | Hold::Orphaned { until }) => Some(until),
            _ => None,
        }
    }
}

impl Election {
    pub(super) fn on_app(&mut self, input: AppInput) {
        match input {
            AppInput::Health(healthy) => self.set_health(healthy),
            AppInput::Probed { started } => {
                self.app.probe_asked_at.take_if(|asked| *asked <= started);
            }
            // A new app cannot speak for one whose stream broke.
            AppInput::LetGo if matches!(self.app.hold, Some(Hold::Orphaned { .. })) => {}
            AppInput::LetGo => self.end_hold(),
            AppInput::Detached => {
                // A broken stream is no proof that the app stopped, so its lease runs out.
                if let Some(Hold::Lease { until }) = self.app.hold {
                    self.app.hold = Some(Hold::Orphaned { until });
                    self.step_down(Cause::AppLetGo);
                }
                self.set_health(!self.app.settings.required);
            }
        }
    }

    fn set_health(&mut self, healthy: bool) {
        self.app.healthy = healthy;
        if !healthy {
            self.step_down(Cause::AppUnhealthy);
        }
    }

    /// The leadership ends with the hold, so that an epoch is never held twice.
    fn end_hold(&mut self) {
        if self.app.hold.take().is_some() {
            self.step_down(Cause::AppLetGo);
        }
    }

    /// Lends the app what is left of the lease. During a handover it only extends a lease that
    /// the app holds, and no further than the grace period.
    pub(super) fn lend_lease(&mut self) -> Result<Outcome, Refusal> {
        let Role::Leading(leadership) = &self.role else {
            return Err(Refusal::NotLeader);
        };
        let renews = matches!(self.app.hold, Some(Hold::Lease { .. }));
        let until = match &leadership.task {
            Some(Task::HandingOver(handover)) => match handover.stage {
                Stage::Stopping if renews => leadership.lease.end().min(handover.deadline),
                _ => return Err(Refusal::NotLeader),
            },
            _ => leadership.lease.end(),
        };
        let until = until.max(self.app.lease_end().unwrap_or_default());
        self.app.hold = Some(Hold::Lease { until });
        Ok(Outcome::Lent {
            epoch: leadership.epoch,
            remaining: reliable_share(until.since(self.now)),
            stop: self.is_handing_over(),
        })
    }

    /// Notes, before a hook runs, that the app will act until it is demoted.
    pub(super) fn allow_promotion(&mut self) -> Result<Outcome, Refusal> {
        let ours = self.mandate().filter(|mandate| mandate.leader == self.id);
        let epoch = ours.ok_or(Refusal::NotLeader)?.epoch;
        self.app.hold = Some(Hold::Promoted);
        Ok(Outcome::Promoted(epoch))
    }

    pub(super) fn ask_probe(&mut self) {
        if self.app.settings.probed {
            self.app.probe_asked_at = Some(self.now);
            self.effects.push(Effect::Probe);
        }
    }

    pub(super) fn probe_deadline(&self) -> Option<Time> {
        (self.app.probe_asked_at).map(|asked| asked + self.timing.timeout)
    }

    pub(super) fn expire_app(&mut self) {
        if self.probe_deadline().is_some_and(|at| at <= self.now) {
            self.app.probe_asked_at = None;
        }
        if self.app.lease_end().is_some_and(|until| until <= self.now) {
            self.end_hold();
        }
    }

    pub(super) fn app_impediment(&self) -> Option<Impediment> {
        if self.app.may_be_acting() && !matches!(self.role, Role::Leading(_)) {
            Some(Impediment::AppNotStopped)
        } else {
            (!self.app.healthy).then_some(Impediment::AppUnhealthy)
        }
    }
}
