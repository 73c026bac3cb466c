//! Just enough of the Kubernetes API to hold one Service, with its resource version.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::common::{Cluster, in_time};

const POD_LABEL: &str = "statefulset.kubernetes.io/pod-name";

#[derive(Default)]
pub struct Stored {
    pub pod: Option<String>,
    pub epoch: Option<String>,
    pub version: u64,
    pub forbidden: bool,
    /// While set, no request is answered.
    pub hung: bool,
    /// A write of this pod's name stays in flight until this is cleared, even if its sender leaves.
    pub delayed: Option<String>,
    pub in_flight: usize,
}

#[derive(Clone)]
pub struct ApiServer(Arc<watch::Sender<Stored>>);

impl ApiServer {
    /// Makes node N the pod `app-N`, which steers the Service `leader` on this server.
    pub async fn serve(cluster: &mut Cluster) -> Self {
        let server = Self(Arc::default());
        let listener = TcpListener::bind((cluster.host(200), 0)).await.unwrap();
        let kubeconfig = kubeconfig(listener.local_addr().unwrap());
        for node in cluster.nodes_mut() {
            let (path, pod) = (
                node.write("kubeconfig", &kubeconfig),
                format!("app-{}", node.id),
            );
            node.env("KUBECONFIG", path);
            node.set("kubernetes.pod", pod)
                .set("kubernetes.leader_service", "leader");
            for proxy in ["HTTPS_PROXY", "https_proxy"] {
                node.env(proxy, "");
            }
        }
        let path = "/api/v1/namespaces/shop/services/leader";
        let router = Router::new().route(path, get(read).patch(write));
        let service = TowerToHyperService::new(router.with_state(server.clone()));
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let http = hyper::server::conn::http1::Builder::new();
                tokio::spawn(http.serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        server
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Stored)) {
        self.0.send_modify(edit);
    }

    pub async fn until(&self, holds: impl FnMut(&Stored) -> bool) {
        let mut stored = self.0.subscribe();
        in_time("the Service", stored.wait_for(holds))
            .await
            .unwrap();
    }

    /// The pod and the epoch.
    pub fn target(&self) -> (Option<String>, Option<String>) {
        let stored = self.0.borrow();
        (stored.pod.clone(), stored.epoch.clone())
    }

    pub async fn points_at(&self, id: u32, epoch: u64) {
        let wanted = (Some(format!("app-{id}")), Some(epoch.to_string()));
        self.until(|s| (&s.pod, &s.epoch) == (&wanted.0, &wanted.1))
            .await;
    }
}

fn kubeconfig(address: SocketAddr) -> String {
    let config = json!({
        "current-context": "mock",
        "contexts": [{"name": "mock", "context": {"cluster": "mock", "namespace": "shop"}}],
        "clusters": [{"name": "mock", "cluster": {"server": format!("http://{address}")}}],
    });
    config.to_string()
}

type Answer = (StatusCode, Json<Value>);

fn failure(code: StatusCode, reason: &str) -> Answer {
    let message = format!("services \"leader\": {reason}");
    let status =
        json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": message});
    (code, Json(status))
}

async fn read(State(server): State<ApiServer>) -> Answer {
    let mut stored = server.0.subscribe();
    let stored = stored.wait_for(|stored| !stored.hung).await.unwrap();
    if stored.forbidden {
        return failure(StatusCode::FORBIDDEN, "Forbidden");
    }
    let annotations = stored
        .epoch
        .as_ref()
        .map(|epoch| json!({"electd/epoch": epoch}));
    let service = json!({
        "metadata": {"resourceVersion": stored.version.to_string(), "annotations": annotations},
        "spec": {"selector": stored.pod.as_ref().map(|pod| json!({POD_LABEL: pod}))},
    });
    (StatusCode::OK, Json(service))
}

async fn write(State(server): State<ApiServer>, Json(patch): Json<Value>) -> Answer {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let pod = text(&patch["spec"]["selector"][POD_LABEL]);
    let epoch = text(&patch["metadata"]["annotations"]["electd/epoch"]);
    let version = text(&patch["metadata"]["resourceVersion"]);
    server.edit(|stored| stored.in_flight += 1);
    let apply = async move {
        server.until(|stored| stored.delayed != pod).await;
        let mut conflicts = false;
        server.edit(|stored| {
            stored.in_flight -= 1;
            conflicts = version.is_some_and(|version| version != stored.version.to_string());
            if !conflicts {
                (stored.pod, stored.epoch) = (pod, epoch);
                stored.version += 1;
            }
        });
        match conflicts {
            true => failure(StatusCode::CONFLICT, "Conflict"),
            false => read(State(server)).await,
        }
    };
    tokio::spawn(apply).await.unwrap()
}
