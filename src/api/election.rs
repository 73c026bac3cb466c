//! `electd.v1.Election`

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tonic::{Request, Response, Result, Status, Streaming};

use super::Api;
use crate::node::Snapshot;
use crate::proto::election_server::Election;
use crate::proto::{
    CampaignRequest, CampaignResponse, GetLeaderRequest, GetLeaderResponse, WatchLeaderRequest,
    WatchLeaderResponse,
};

/// The leader, or why there is none.
pub(super) fn leader(snapshot: &Snapshot) -> Result<GetLeaderResponse, String> {
    let leader = snapshot.leader().ok_or_else(|| snapshot.why_no_leader())?;
    Ok(GetLeaderResponse {
        is_leader: Some(snapshot.is_self(&leader)),
        leader: Some(leader),
    })
}

fn watched(snapshot: &Snapshot) -> WatchLeaderResponse {
    let (known, no_leader_reason) = match leader(snapshot) {
        Ok(known) => (known, String::new()),
        Err(why) => (GetLeaderResponse::default(), why),
    };
    WatchLeaderResponse {
        is_leader: Some(known.is_leader()),
        leader: known.leader,
        no_leader_reason,
    }
}

#[tonic::async_trait]
impl Election for Api {
    async fn get_leader(
        &self,
        request: Request<GetLeaderRequest>,
    ) -> Result<Response<GetLeaderResponse>> {
        let mut answer = leader(&self.node.snapshot());
        if answer.is_err() && request.get_ref().wait {
            let mut watcher = self.watchers.join()?;
            while answer.is_err() {
                answer = leader(&*watcher.next().await?);
            }
        }
        answer.map(Response::new).map_err(Status::unavailable)
    }

    type WatchLeaderStream = BoxStream<'static, Result<WatchLeaderResponse>>;

    async fn watch_leader(
        &self,
        _: Request<WatchLeaderRequest>,
    ) -> Result<Response<Self::WatchLeaderStream>> {
        let epoch = |answer: &WatchLeaderResponse| answer.leader.as_ref().map(|l| l.epoch);
        Ok(Response::new(
            self.watchers.join()?.answers(watched, epoch).boxed(),
        ))
    }

    type CampaignStream = BoxStream<'static, Result<CampaignResponse>>;

    async fn campaign(
        &self,
        request: Request<Streaming<CampaignRequest>>,
    ) -> Result<Response<Self::CampaignStream>> {
        let answers = crate::app::attach(&self.node, request.into_inner())?;
        Ok(Response::new(answers.boxed()))
    }
}
