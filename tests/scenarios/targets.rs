//! How long faults take to ride out at the default settings, in simulated time.
//! Each case runs at many phases of the heartbeat, and prints its worst figure.

use crate::cluster::settled;
use crate::election::Epoch;
use crate::world::{Id, MS, Nanos, SECOND, World};

fn worst(name: &str, size: Id, measure: impl Fn(&mut World) -> Nanos) -> Nanos {
    let at_phase = |phase| {
        let mut cluster = settled(size);
        cluster.tracing = false;
        cluster.rng.seed(phase);
        cluster.run_for(phase * 11 * MS);
        measure(&mut cluster)
    };
    let worst = (0..10).map(at_phase).max().unwrap();
    println!("target: {name}: {:.1} ms", worst as f64 / MS as f64);
    worst
}

/// For how much of the next three seconds no majority names one leader.
fn time_without_a_leader(cluster: &mut World) -> Nanos {
    let mut without = 0;
    for _ in 0..3000 {
        cluster.run_for(MS);
        let names: Vec<_> = cluster
            .ids()
            .filter_map(|id| cluster.named_by(id))
            .collect();
        let backers = |name| names.iter().filter(|other| *other == name).count();
        let size = cluster.ids().count();
        if !names.iter().any(|name| backers(name) > size / 2) {
            without += MS;
        }
    }
    without
}

#[test]
fn a_leader_that_loses_one_follower_stays() {
    let cuts: [fn(&mut World); 4] = [
        |cluster| cluster.cut(3, 2),
        |cluster| cluster.cut_one_way(3, 2),
        |cluster| cluster.cut_one_way(2, 3),
        |cluster| cluster.isolate(2),
    ];
    for cut in cuts {
        let without = worst("one follower lost", 3, |cluster| {
            cut(cluster);
            let without = time_without_a_leader(cluster);
            assert_eq!(cluster.leader(), Some((3, Epoch(1))));
            assert_eq!(cluster.named_by(2), None);
            without
        });
        assert_eq!(without, 0);
    }
}

#[test]
fn the_only_node_with_links_left_takes_over() {
    let without = worst("only one node's links left", 5, |cluster| {
        for a in 2..=5 {
            (2..a).for_each(|b| cluster.cut(a, b));
        }
        let without = time_without_a_leader(cluster);
        assert_eq!(cluster.agreed_leader(), Some((1, Epoch(2))));
        without
    });
    assert!(without <= 800 * MS);
}

#[test]
fn a_leader_that_sends_but_cannot_receive_is_replaced() {
    let without = worst("a deaf leader", 5, |cluster| {
        (1..=4).for_each(|id| cluster.cut_one_way(id, 5));
        let without = time_without_a_leader(cluster);
        assert_eq!(cluster.leader(), Some((4, Epoch(2))));
        without
    });
    assert!(without <= 800 * MS);
}

#[test]
fn all_agree_soon_after_any_cut_heals() {
    let took = worst("agreement after healing", 5, |cluster| {
        let heal = |_| {
            for from in 1..=5 {
                let peers: Vec<_> = (1..=5).filter(|_| cluster.chance(400)).collect();
                peers
                    .into_iter()
                    .for_each(|to| cluster.cut_one_way(from, to));
            }
            let span = cluster.rng.u64(..3 * SECOND);
            cluster.run_for(span);
            cluster.recover();
            // Agreement counts from when it holds for good.
            let disagreement = (1..=250).filter(|_| {
                cluster.run_for(10 * MS);
                cluster.agreed_leader().is_none()
            });
            (disagreement.fold(0, Nanos::max) + 1) * 10 * MS
        };
        (0..3).map(heal).max().unwrap()
    });
    assert!(took <= 2 * SECOND);
}

#[test]
fn a_cut_of_a_quarter_of_the_lease_changes_nothing() {
    let without = worst("a short cut", 3, |cluster| {
        cluster.isolate(3);
        cluster.run_for(SECOND / 4);
        cluster.recover();
        let without = time_without_a_leader(cluster);
        assert_eq!(cluster.epoch(), 1);
        without
    });
    assert_eq!(without, 0);
}

#[test]
fn a_successor_leads_at_once_after_a_clean_stop() {
    let took = worst("failover on SIGTERM", 3, |cluster| {
        cluster.terminate(3);
        cluster.expect_leader(2)
    });
    assert!(took <= 20 * MS);
}

#[test]
fn a_successor_leads_a_lease_after_a_crash() {
    for crash in [World::kill, World::power_off] {
        let took = worst("failover on a crash", 3, |cluster| {
            crash(cluster, 3);
            cluster.expect_leader(2)
        });
        assert!((900 * MS..=1100 * MS).contains(&took));
    }
}
