//! The settings that come from a pod's name, and `members scale`.

use serde_json::{Value, json};

use crate::process::{at, command, run, steady};

const THREE: &str = "check-config --json --set kubernetes.replicas=3 \
    --set kubernetes.peer_domain=db-peers.shop.svc";

async fn settings(pod: &str, more: &str) -> Value {
    let arguments = format!("{THREE} --set kubernetes.pod={pod} {more}");
    run(command(&arguments)).await.json()
}

#[tokio::test]
async fn a_pod_knows_its_id_and_its_peers() {
    let settings = settings("my-db-1", "--listen-peer 0.0.0.0:9000").await;
    assert_eq!(settings["id"], 2);
    let member = |id: u32| {
        let address = format!("my-db-{}.db-peers.shop.svc:9000", id - 1);
        json!({"id": id, "address": address, "weight": 1})
    };
    assert_eq!(settings["members"], json!([1, 2, 3].map(member)));
}

#[tokio::test]
async fn only_pod_zero_of_the_voters_may_found_a_cluster() {
    for (pod, more, founds) in [
        ("db-0", "", true),
        ("db-0", "--bootstrap false", false),
        ("db-1", "--bootstrap true", false),
        ("db-3", "", false),
        ("watch-0", "--set kubernetes.statefulset=db", false),
    ] {
        assert_eq!(
            settings(pod, more).await["bootstrap"],
            founds,
            "{pod} {more}"
        );
    }
}

#[tokio::test]
async fn a_pod_beyond_the_replicas_or_of_another_statefulset_observes() {
    for (pod, id) in [("db-4", 5), ("watch-1", 1002)] {
        let settings = settings(pod, "--set kubernetes.statefulset=db").await;
        let address = format!("{pod}.db-peers.shop.svc:7381");
        let own = json!({"id": id, "address": address, "observer": true});
        assert_eq!(
            (&settings["id"], &settings["members"][3]),
            (&json!(id), &own)
        );
    }
}

#[tokio::test]
async fn mistakes_name_their_key() {
    for (setting, words) in [
        (
            "kubernetes.pod=db",
            "kubernetes.pod: \"db\" is not the name of a StatefulSet's pod",
        ),
        ("kubernetes.pod=db-1000", "from NAME-0 to NAME-999"),
        (
            "kubernetes.replicas=0",
            "kubernetes.replicas: 0 is out of range; use 1 to 31",
        ),
        ("kubernetes.replicas=4000000000", "is out of range"),
        ("kubernetes.peer_domain=db:7381", "kubernetes.peer_domain:"),
        ("kubernetes.peer_domain=", "kubernetes.peer_domain:"),
        ("kubernetes.leader_service=../pods", "is not a name"),
        ("id=1", "id: comes from the pod's name"),
        ("members=1=a:1", "members: comes from the pod's name"),
    ] {
        let arguments = format!("{THREE} --set kubernetes.pod=db-0 --set {setting}");
        run(command(&arguments)).await.is(2, words);
    }
    let alone = run(command("check-config --set kubernetes.replicas=3")).await;
    alone.is(2, "kubernetes.peer_domain: is missing");
}

#[tokio::test]
async fn scale_leaves_a_cluster_that_is_no_statefulset_alone() {
    let mut cluster = steady(3);
    cluster.start().await;
    let outcome = run(at(&cluster, &[1], "members scale 1")).await;
    outcome.is(1, "is not a StatefulSet's pod; use `electd members set`");
    assert_eq!(cluster[1].list_members().await.members.len(), 3);
}
