//! Members that are known by name.

use std::fs;
use std::time::Duration;

use crate::LEASE;
use crate::common::{Cluster, long, within};
use crate::network::{Network, PEER_PORT, host, sh, wired};

fn named() -> (Cluster, Network) {
    let (mut cluster, network) = wired(3);
    for id in cluster.ids() {
        cluster.edit_member(id, |m| m.address = format!("node{id}.test:{PEER_PORT}"));
    }
    (cluster, network)
}

#[tokio::test]
async fn a_lookup_that_hangs_holds_up_nothing() {
    let (mut cluster, network) = named();
    network.publish(&[(1, 1), (2, 2)]);
    let deaf_server = network.deaf_name_server();
    // Each lookup now hangs for minutes.
    cluster[1].env("RES_OPTIONS", "timeout:30 attempts:5");
    cluster.start_nodes(&[1, 2]).await;
    // Founding takes a lease and a half, as it does when the third refuses.
    let first = within(LEASE * 2, cluster.leader()).await;
    deaf_server.set_nonblocking(true).unwrap();
    deaf_server.recv(&mut [0; 512]).expect("a lookup");

    let tasks = format!("/proc/{}/task", cluster[1].pid());
    let threads = || fs::read_dir(&tasks).unwrap().count();
    let before = threads();
    cluster.stays(&[1, 2], Some(&first), LEASE * 8).await;
    assert!(threads() <= before + 2, "from {before} to {}", threads());

    let second = within(LEASE / 2, cluster[1].transfer(None)).await;
    assert_eq!(second.unwrap().epoch, first.epoch + 1);
    assert!(within(LEASE * 2, cluster[1].terminate()).await.success());
}

#[tokio::test]
async fn nodes_wait_for_their_names_and_say_so() {
    let (mut cluster, network) = named();
    cluster.start_nodes(&[1, 2, 3]).await;
    let explained = cluster[1].status_when("the reason", |status| {
        let says = |id| format!("node {id}: name not found");
        (2..=3).all(|id| status.no_leader_reason.contains(&says(id)))
    });
    explained.await;
    let span = long(LEASE * 3, Duration::from_secs(30));
    cluster.stays(&[1, 2, 3], None, span).await;
    network.publish(&[(1, 1), (2, 2), (3, 3)]);
    within(LEASE * 2, cluster.settled()).await;
}

#[tokio::test]
async fn nodes_recover_when_all_move_to_new_addresses() {
    let (mut cluster, network) = named();
    network.publish(&[(1, 1), (2, 2), (3, 3)]);
    let old = cluster.start().await;
    // Two take an address that another has just left, as pods do.
    let moves = [(1, 11), (2, 1), (3, 2)];
    for (id, number) in moves {
        let address = host(number);
        sh(&format!(
            "ip -n node{id} address flush dev eth0
             ip -n node{id} address add {address}/24 dev eth0"
        ));
        cluster[id].admin_address.set_ip(address.into());
    }
    sh("ip neighbour flush all");
    cluster.stays_leaderless().await;
    network.publish(&moves);
    assert!(cluster.settled().await.epoch > old.epoch);
}

#[tokio::test]
async fn a_name_is_reached_at_its_second_address_when_the_first_swallows_connections() {
    let (mut cluster, network) = named();
    network.publish(&[(2, 3), (2, 2)]);
    network.cut(&[(1, 3)]);
    cluster[1].env("RESOLV_MULTI", "on");
    cluster.start_nodes(&[1, 2]).await;
    within(LEASE * 3, cluster.leader()).await;
}
