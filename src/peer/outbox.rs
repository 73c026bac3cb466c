//! The bounded queue between the election and one stream. Pushing never waits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_util::{Stream, stream};
use parking_lot::Mutex;

use super::Parcel;
use super::wire::Encoder;
use crate::election::{Envelope, Message};
use crate::proto::Frame;

/// Over four leases' worth of messages, so only a stream that is dead anyway fills it.
const CAPACITY: usize = 128;

#[derive(Clone, Default)]
pub(super) struct Outbox(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    parcels: VecDeque<Parcel>,
    closed: bool,
    /// Why this side closed the stream, if the other side should know.
    refusal: Option<tonic::Status>,
    reader: Option<Waker>,
}

impl Outbox {
    /// A newer notification replaces an unsent one, unless a message that may rely on that one
    /// follows it. Overflow ends the stream, so that the peer never sees a gap in it.
    pub fn push(&self, parcel: Parcel) {
        self.update(|queue| {
            if is_notification(&parcel) {
                queue.parcels.pop_back_if(|last| is_notification(last));
            }
            queue.closed |= queue.parcels.len() == CAPACITY;
            if !queue.closed {
                queue.parcels.push_back(parcel);
            }
        });
    }

    /// Ends the stream after what is queued.
    pub fn close(&self, refusal: Option<tonic::Status>) {
        self.update(|queue| {
            if !std::mem::replace(&mut queue.closed, true) {
                queue.refusal = refusal;
            }
        });
    }

    fn update(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.lock();
        change(&mut queue);
        if let Some(reader) = queue.reader.take() {
            reader.wake();
        }
    }

    pub fn frames(&self) -> impl Stream<Item = tonic::Result<Frame>> + use<> {
        let (outbox, mut encoder) = (self.clone(), Encoder::default());
        stream::poll_fn(move |cx| {
            let mut queue = outbox.0.lock();
            match queue.parcels.pop_front() {
                Some(parcel) => Poll::Ready(Some(Ok(encoder.encode(parcel)))),
                None if queue.closed => Poll::Ready(queue.refusal.take().map(Err)),
                None => {
                    queue.reader = Some(cx.waker().clone());
                    Poll::Pending
                }
            }
        })
    }
}

fn is_notification(parcel: &Parcel) -> bool {
    matches!(
        parcel,
        Parcel::Envelope(
            Envelope {
                message: Message::Notification(_),
                ..
            },
            _
        )
    )
}
