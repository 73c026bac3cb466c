//! The same faults under electd and under Sentinel. It prints the table in `docs/redis.md`.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::fleet::{Fleet, Manager};
use crate::writer::{Toll, Writer};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    PlannedSwitchover,
    RedisKilled,
    HostKilled,
    RedisFrozen,
    RestartedEmpty,
    CutOff,
    CutOffWithDeadManager,
}

const FAULTS: [Fault; 7] = [
    Fault::PlannedSwitchover,
    Fault::RedisKilled,
    Fault::HostKilled,
    Fault::RedisFrozen,
    Fault::RestartedEmpty,
    Fault::CutOff,
    Fault::CutOffWithDeadManager,
];

async fn suffer(manager: Manager, fault: Fault, delay: Duration) -> Toll {
    let mut fleet = Fleet::start(manager).await;
    let writer = Writer::start(&fleet).await;
    let primary = fleet.converged(&[1, 2, 3]).await;
    // Both managers work to timers, so the fault must not always fall at the same phase of them.
    tokio::time::sleep(delay).await;
    let at = Instant::now();
    match fault {
        Fault::PlannedSwitchover => fleet.switch_over(primary).await,
        Fault::RedisKilled => fleet.redis(primary).kill(),
        Fault::HostKilled => fleet.kill_host(primary),
        Fault::RedisFrozen => fleet.redis(primary).signal(Signal::STOP),
        Fault::RestartedEmpty => fleet.redis(primary).restart_empty().await,
        Fault::CutOff => fleet.isolate(primary),
        Fault::CutOffWithDeadManager => {
            fleet.kill_manager(primary);
            fleet.isolate(primary);
        }
    }
    writer.toll(at).await
}

/// The median, and the range.
fn spread(tolls: &[Toll], digits: usize, figure: fn(&Toll) -> f64) -> String {
    let mut all: Vec<f64> = tolls.iter().map(figure).collect();
    all.sort_by(f64::total_cmp);
    let (least, median, most) = (all[0], all[all.len() / 2], all[all.len() - 1]);
    format!("{median:.digits$} ({least:.digits$}-{most:.digits$})")
}

#[tokio::test]
async fn both_recover_from_every_fault() {
    let rounds: usize = std::env::var("ROUNDS").map_or(1, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    println!("\n| Fault | Manager | Outage, s | Writes lost | Last lost write, s |");
    for fault in FAULTS {
        let mut tolls = [Vec::new(), Vec::new()];
        for _ in 0..rounds {
            let delay = Duration::from_millis(random.u64(..1000));
            let (ours, theirs) = tokio::join!(
                suffer(Manager::Electd, fault, delay),
                suffer(Manager::Sentinel, fault, delay)
            );
            assert!(fault != Fault::PlannedSwitchover || ours.lost == 0);
            tolls[0].push(ours);
            tolls[1].push(theirs);
        }
        for (manager, tolls) in ["electd", "Sentinel"].iter().zip(tolls) {
            let outage = spread(&tolls, 2, |toll| toll.outage.as_secs_f64());
            let lost = spread(&tolls, 0, |toll| toll.lost as f64);
            let window = spread(&tolls, 2, |toll| toll.window.as_secs_f64());
            println!("| {fault:?} | {manager} | {outage} | {lost} | {window} |");
        }
    }
}
