//! The host round a node: its wall clock, its scheduler, its open ports and its sockets.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::LEASE;
use crate::common::{Node, assert_says};
use crate::network::wired;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn moving_a_wall_clock_by_an_hour_changes_nothing() {
    let (mut cluster, _network) = wired(3);
    for node in cluster.nodes_mut() {
        let clock = node.write("clock", "+0");
        node.set("log.format", "json")
            .env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
            .env("FAKETIME_TIMESTAMP_FILE", clock)
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    }
    let leader = cluster.start_led_by(3).await;
    // With node 1 down, the leader needs both of the nodes whose clocks move.
    cluster[1].kill();
    for (id, offset) in [(3, "+1h"), (2, "-1h"), (3, "-1h"), (2, "+1h")] {
        let next = cluster[id].write("clock.next", offset);
        fs::rename(next, cluster[id].dir.join("clock")).unwrap();
        cluster.stays(&[2, 3], Some(&leader), LEASE * 3 / 2).await;
    }
    // The new link is logged, by the clocks that moved.
    assert_eq!(cluster.start().await, leader);
    let now = SystemTime::now();
    assert!(last_logged_at(&cluster[2]) > now + HOUR / 2);
    assert!(last_logged_at(&cluster[3]) < now - HOUR / 2);
}

fn last_logged_at(node: &Node) -> SystemTime {
    let log = node.log();
    let entry: serde_json::Value = log.lines().last().unwrap().parse().unwrap();
    humantime::parse_rfc3339(entry["timestamp"].as_str().unwrap()).unwrap()
}

/// After SIGCONT the election's thread mostly runs first, which would hide an answer from a cache.
#[tokio::test]
async fn a_leader_whose_election_thread_is_starved_stops_saying_that_it_leads() {
    let (mut cluster, _network) = wired(3);
    cluster.start_led_by(3).await;
    let _witness = cluster.witness(Duration::from_millis(2));
    let starved = Halted::thread(&cluster[3], "election");
    let successor = cluster.leader_among(&[1, 2]).await;
    assert_eq!(cluster[3].named_leader().await, None);
    assert_eq!(cluster[3].status().await.is_leader, Some(false));
    assert_eq!(cluster[3].get("/is-leader").await.status, 503);
    assert_eq!(cluster[3].watch().await.next().await.unwrap().leader, None);
    drop(starved);
    assert_eq!(cluster.leader().await, successor);
}

/// One thread of a node, stopped until this is dropped.
struct Halted(libc::pid_t);

impl Halted {
    fn thread(node: &Node, name: &str) -> Self {
        let tasks = fs::read_dir(format!("/proc/{}/task", node.pid())).unwrap();
        let is_named = |task: &Path| fs::read_to_string(task.join("comm")).unwrap().trim() == name;
        let mut tasks = tasks.map(Result::unwrap);
        let task = tasks.find(|task| is_named(&task.path())).unwrap();
        let halted = Self(task.file_name().to_str().unwrap().parse().unwrap());
        // SAFETY: none of these calls is given a pointer to follow.
        unsafe {
            assert_eq!(
                libc::ptrace(libc::PTRACE_SEIZE, halted.0, 0_usize, 0_usize),
                0
            );
            assert_eq!(
                libc::ptrace(libc::PTRACE_INTERRUPT, halted.0, 0_usize, 0_usize),
                0
            );
            libc::waitpid(halted.0, std::ptr::null_mut(), libc::__WALL);
        }
        halted
    }
}

impl Drop for Halted {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, self.0, 0_usize, 0_usize) };
    }
}

#[tokio::test]
async fn an_admin_port_beyond_loopback_without_a_token_gets_a_warning() {
    let (mut cluster, _network) = wired(2);
    let token = cluster[2].write("token", "secret");
    cluster[2].set("auth.token_file", token);
    cluster.start().await;
    assert_says(&cluster[1].logs("auth.token_file").await, "WARN");
    assert!(!cluster[2].log().contains("auth.token_file"));
}

#[tokio::test]
async fn no_connection_uses_nagles_algorithm() {
    let (mut cluster, _network) = wired(3);
    cluster.start().await;
    for node in cluster.nodes() {
        let _http = TcpStream::connect(node.http_address).unwrap();
        let _admin = node.watch().await;
        // Connections are accepted in order, so the first is set up once this is answered.
        node.get("/livez").await;
        let connections = connections(node);
        assert!(connections.len() >= 4, "{connections:?}");
        for socket in connections {
            assert!(socket.nodelay().unwrap(), "{socket:?}");
        }
    }
}

/// Copies of the node's own connected TCP sockets.
fn connections(node: &Node) -> Vec<TcpStream> {
    let process = pidfd_open(node.pid(), PidfdFlags::empty()).unwrap();
    let descriptors = fs::read_dir(format!("/proc/{}/fd", node.pid())).unwrap();
    descriptors
        .map(|entry| {
            entry
                .unwrap()
                .file_name()
                .to_str()
                .unwrap()
                .parse()
                .unwrap()
        })
        .filter_map(|number| pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok())
        .map(TcpStream::from)
        .filter(|socket| socket.peer_addr().is_ok())
        .collect()
}
