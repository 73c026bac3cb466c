//! The check of the answers can fail, in both of its ways.

use std::time::{Duration, Instant};

use electd::proto::Leader;

use crate::common::{Ledger, Violation};

/// The node, the leader and epoch that it named, and when it was asked and had answered.
type Answer = (u32, u32, u64, u64, u64);

/// The verdict, which must not depend on the order of entry.
fn verdict(answers: &[Answer]) -> Option<Violation> {
    let start = Instant::now();
    let at = |millis| start + Duration::from_millis(millis);
    let enter = |mut ledger: Ledger, &(node, id, epoch, asked, answered): &Answer| {
        let leader = Leader {
            id,
            epoch,
            ..Leader::default()
        };
        ledger.enter(node, &leader, at(asked), at(answered));
        ledger
    };
    let forwards = answers.iter().fold(Ledger::default(), enter);
    let backwards = answers.iter().rfold(Ledger::default(), enter);
    assert_eq!(forwards.violation(), backwards.violation());
    forwards.violation()
}

#[test]
fn two_leaders_of_one_epoch_are_caught_however_far_apart() {
    let answers = [(1, 1, 7, 0, 1), (3, 2, 7, 900, 901)];
    let (epoch, ids) = (7, [1, 2]);
    assert_eq!(
        verdict(&answers),
        Some(Violation::TwoLeaders { epoch, ids })
    );
}

#[test]
fn a_leader_that_is_asked_after_a_later_one_has_answered_is_caught() {
    let answers = [
        (1, 1, 7, 0, 1),
        (2, 2, 9, 10, 11),
        (1, 1, 7, 12, 13),
        (2, 2, 9, 20, 21),
    ];
    let (id, epoch, later) = (1, 7, 9);
    let stale = Violation::StaleLeader { id, epoch, later };
    assert_eq!(verdict(&answers), Some(stale));
}

#[test]
fn a_slow_answer_and_a_follower_that_lags_are_no_violation() {
    let answers = [(1, 1, 7, 10, 50), (2, 2, 9, 10, 11), (3, 1, 7, 20, 21)];
    assert_eq!(verdict(&answers), None);
}
