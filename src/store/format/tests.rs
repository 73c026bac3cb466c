use proptest::option;
use proptest::prelude::*;

use super::*;
use crate::samples;

const FORMAT_1: &[u8] = include_bytes!("../../../tests/fixtures/state-1");

fn owner() -> Owner {
    Owner {
        cluster: "orders".into(),
        id: 2,
    }
}

fn record() -> impl Strategy<Value = Record> {
    let pledge =
        (samples::id(), samples::epoch(), samples::lease()).prop_map(|(holder, epoch, length)| {
            Pledge {
                holder,
                epoch,
                length,
            }
        });
    let ledger = (samples::epoch(), option::of(pledge), samples::membership()).prop_map(
        |(accepted_epoch, pledge, membership)| Ledger {
            accepted_epoch,
            pledge,
            membership,
        },
    );
    (option::of(ledger), samples::position(), any::<bool>()).prop_map(
        |(ledger, position, paused)| Record {
            ledger,
            position,
            paused,
        },
    )
}

proptest! {
    #![proptest_config(samples::seeded())]

    #[test]
    fn a_record_survives_the_round_trip(record in record(), cluster in ".*", id: u32) {
        let owner = Owner { cluster, id };
        prop_assert_eq!(decode(&encode(&owner, &record)), Ok((owner, record)));
    }
}

#[test]
fn format_1_opens_whole() {
    let record = Record {
        ledger: Some(Ledger {
            accepted_epoch: Epoch(8),
            pledge: Some(Pledge {
                holder: NodeId(1),
                epoch: Epoch(7),
                length: Duration::from_millis(1500),
            }),
            membership: samples::joint_membership(),
        }),
        position: samples::POSITION,
        paused: true,
    };
    assert_eq!(decode(FORMAT_1), Ok((owner(), record)));
}

#[test]
fn every_truncation_and_every_flipped_bit_is_refused() {
    for at in 0..FORMAT_1.len() {
        assert!(decode(&FORMAT_1[..at]).is_err(), "cut at {at}");
        for bit in 0..8 {
            let mut flipped = FORMAT_1.to_vec();
            flipped[at] ^= 1 << bit;
            assert!(decode(&flipped).is_err(), "bit {bit} of byte {at}");
        }
    }
}

#[test]
fn a_later_format_is_not_called_corrupt() {
    assert_eq!(decode(b"electd-state 2 anything\n"), Err(Error::Newer(2)));
    assert_eq!(decode(b"electd-state 2\n\xff"), Err(Error::Newer(2)));
}
