//! The open streams to peers, and which of them are live.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Echo, Envelope, Message, NodeId, Notification, Time, Timing};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    /// The peer's last stamp, and when it arrived.
    received: Option<(Time, Time)>,
    /// Our stamp that the peer last echoed, plus the timeout; at first, when the stream opened.
    live_until: Time,
    pub live: bool,
    pub round_trip: Option<Duration>,
    pub latest: Option<Arc<Notification>>,
}

impl Link {
    pub fn new(now: Time) -> Self {
        Self {
            received: None,
            live_until: now,
            live: false,
            round_trip: None,
            latest: None,
        }
    }

    pub fn wrap(&self, now: Time, message: Message) -> Envelope {
        let echo = self.received.map(|(stamp, arrived)| Echo {
            stamp,
            held: now.since(arrived),
        });
        Envelope {
            stamp: now,
            echo,
            message,
        }
    }

    pub fn receive(&mut self, now: Time, envelope: &Envelope, timing: &Timing) {
        self.received = Some((envelope.stamp, now));
        if let Some(echo) = envelope.echo.filter(|echo| echo.stamp <= now) {
            self.live_until = self.live_until.max(echo.stamp + timing.timeout);
            self.round_trip = Some(now.since(echo.stamp).saturating_sub(echo.held));
        }
        if let Message::Notification(notification) = &envelope.message {
            self.latest = Some(Arc::clone(notification));
        }
    }

    /// Brings `live` up to date, and says whether it changed.
    pub fn refresh(&mut self, now: Time) -> bool {
        let was_live = self.live;
        self.live = self.latest.is_some() && now < self.live_until;
        self.live != was_live
    }

    /// When the link stops being live or, if it is not, when to close it.
    pub fn deadline(&self, timing: &Timing) -> Time {
        if self.live {
            self.live_until
        } else {
            self.live_until + timing.lease
        }
    }

    /// The peer's latest notification, if it counts.
    fn heard(&self) -> Option<&Notification> {
        self.latest.as_deref().filter(|_| self.live)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Links(pub BTreeMap<NodeId, Link>);

impl Links {
    /// This peer's latest notification, if its link is live.
    pub fn heard(&self, peer: NodeId) -> Option<&Notification> {
        self.0.get(&peer)?.heard()
    }

    /// The latest notification of every live link.
    pub fn all_heard(&self) -> impl Iterator<Item = &Notification> {
        self.0.values().filter_map(Link::heard)
    }
}
