//! An app is healthy while nothing that tends it objects.

use parking_lot::Mutex;

use crate::election::AppInput;
use crate::node::{AppPort, Handle};

#[derive(Clone, Copy)]
pub(super) enum Judge {
    Probe,
    /// The hooks, or the program that is run.
    Role,
}

pub(super) struct Health {
    port: AppPort,
    /// By [`Judge`].
    verdicts: Mutex<[bool; 2]>,
}

impl Health {
    /// Each judge that the node has starts by objecting.
    pub fn new(node: &Handle) -> Self {
        let app = &node.config.app;
        let verdicts = [app.probe.is_none(), !app.has_hooks()];
        node.app.tell(AppInput::Health(verdicts == [true; 2]));
        Self {
            port: node.app.clone(),
            verdicts: Mutex::new(verdicts),
        }
    }

    pub fn set(&self, judge: Judge, healthy: bool) {
        let mut verdicts = self.verdicts.lock();
        if std::mem::replace(&mut verdicts[judge as usize], healthy) != healthy {
            self.port.tell(AppInput::Health(*verdicts == [true; 2]));
        }
    }
}
