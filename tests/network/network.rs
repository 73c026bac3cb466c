//! A private network for each test: a namespace for each node, on a bridge that drops packets.
//!
//! The test's thread leaves the machine's network and mounts first. So no packet gets out, tests
//! run side by side with the same addresses, and the kernel clears up however a test ends.

use std::fs;
use std::net::{Ipv4Addr, UdpSocket};
use std::path::PathBuf;
use std::process::Command;

use crate::common::Cluster;

/// The test's own address.
const BRIDGE: Ipv4Addr = host(254);
pub const PEER_PORT: u16 = 7381;

pub const fn host(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(192, 0, 2, 0).to_bits() + number)
}

/// Runs a script that must succeed, and gives its output.
pub fn sh(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}\n{errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// Nodes at default settings, each of which listens on 0.0.0.0 in a namespace of its own.
pub fn wired(size: u32) -> (Cluster, Network) {
    leave_the_machine();
    let mut cluster = Cluster::new(size);
    let network = Network::new(&cluster);
    for node in cluster.nodes_mut() {
        let id = node.id;
        sh(&format!(
            "ip netns add node{id}
             ip link add port{id} master bridge0 up type veth peer name eth0 netns node{id}
             ip -n node{id} address add {}/24 dev eth0
             ip -n node{id} link set eth0 up
             ip -n node{id} link set lo up",
            host(id)
        ));
        node.wrapper = vec!["nsenter".into(), format!("--net=/run/netns/node{id}")];
        node.admin_address = (host(id), 7380).into();
        node.peer_address = (host(id), PEER_PORT).into();
        node.http_address = (host(id), 7382).into();
    }
    for (port, number) in [("admin", 7380), ("peer", PEER_PORT), ("http", 7382)] {
        cluster.set(&format!("listen.{port}"), format!("0.0.0.0:{number}"));
    }
    cluster.list(&cluster.members(&cluster.ids()));
    (cluster, network)
}

fn leave_the_machine() {
    // SAFETY: the call takes no pointer, and changes only this thread and what it starts.
    let failed = unsafe { libc::unshare(libc::CLONE_NEWNET | libc::CLONE_NEWNS) } != 0;
    let error = std::io::Error::last_os_error();
    assert!(!failed, "these tests need root, for namespaces: {error}");
    sh("mount --make-rprivate /
        mkdir -p /run/netns
        mount -t tmpfs netns /run/netns
        ip link set lo up");
}

pub struct Network {
    ids: Vec<u32>,
    /// Holds the files that the nodes see in `/etc`.
    etc: PathBuf,
}

impl Network {
    fn new(cluster: &Cluster) -> Self {
        let dir = cluster.dir().display();
        sh(&format!(
            "ip link add bridge0 address 02:00:00:00:00:01 up type bridge
             ip address add {BRIDGE}/24 dev bridge0
             nft 'table bridge faults {{
                 set ways {{ type ipv4_addr . ipv4_addr; }}
                 set sockets {{ type ipv4_addr . inet_service; }}
                 chain forward {{
                     type filter hook forward priority 0
                     ip saddr . ip daddr @ways drop
                     ip saddr . tcp sport @sockets drop
                     ip daddr . tcp dport @sockets drop
                 }}
             }}'
             cd {dir}
             touch hosts
             echo 'nameserver {BRIDGE}' > resolv.conf
             echo 'hosts: files' > nsswitch.conf
             for file in hosts resolv.conf nsswitch.conf; do mount --bind $file /etc/$file; done"
        ));
        let (ids, etc) = (cluster.ids(), cluster.dir().into());
        Self { ids, etc }
    }

    /// Drops every packet from the first node of each pair to the second.
    pub fn cut(&self, ways: &[(u32, u32)]) {
        let element = |&(from, to)| format!("{} . {}", host(from), host(to));
        add_elements("ways", ways.iter().map(element));
    }

    pub fn heal(&self) {
        sh("nft flush set bridge faults ways");
    }

    /// Drops every packet of the peer connections that are open now. New ones work.
    pub fn freeze_connections(&self) {
        let list = |id| format!("ss -N node{id} -Htn state established dport = {PEER_PORT};");
        let sockets = sh(&self.ids.iter().map(list).collect::<String>());
        let local = |line: &str| line.split_whitespace().nth(2).unwrap().replace(':', " . ");
        add_elements("sockets", sockets.lines().map(local));
    }

    /// Makes each node's name resolve to the host with this number, and no other name resolve.
    pub fn publish(&self, hosts: &[(u32, u32)]) {
        let line = |&(id, number)| format!("{} node{id}.test\n", host(number));
        let text: String = hosts.iter().map(line).collect();
        fs::write(self.etc.join("hosts"), text).unwrap();
    }

    /// From now on, other names are asked of a server that never answers.
    pub fn deaf_name_server(&self) -> UdpSocket {
        fs::write(self.etc.join("nsswitch.conf"), "hosts: files dns\n").unwrap();
        UdpSocket::bind((BRIDGE, 53)).unwrap()
    }
}

fn add_elements(set: &str, elements: impl Iterator<Item = String>) {
    let list = elements.collect::<Vec<_>>().join(", ");
    sh(&format!(
        "nft 'add element bridge faults {set} {{ {list} }}'"
    ));
}
