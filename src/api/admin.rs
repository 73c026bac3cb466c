//! `electd.v1.Admin`

use std::time::Duration;

use tokio::time::timeout;
use tonic::{Request, Response, Result, Status};

use super::{Api, history, status};
use crate::config::members;
use crate::election;
use crate::node::refusal_status;
use crate::proto::admin_server::Admin;
use crate::proto::forwarded_call::Request as Asked;
use crate::proto::{self, ForwardedCall, ForwardedReply, Leader};
use crate::telemetry::traceparent;

/// How many leases a transfer waits for a leader. A release that is lost costs one.
const TRANSFER_LEASES: u32 = 3;
/// How long a call waits for a write that neither ends nor fails.
const STALLED_DISK: Duration = Duration::from_secs(5);

#[tonic::async_trait]
impl Admin for Api {
    async fn get_status(
        &self,
        _: Request<proto::GetStatusRequest>,
    ) -> Result<Response<proto::GetStatusResponse>> {
        Ok(Response::new(status::of(&self.node)))
    }

    async fn set_position(
        &self,
        request: Request<proto::SetPositionRequest>,
    ) -> Result<Response<proto::SetPositionResponse>> {
        let position = request.into_inner().position;
        let position = position.ok_or_else(|| Status::invalid_argument("position is required"))?;
        self.store(election::Request::SetPosition(position.into()))
            .await
    }

    async fn pause(
        &self,
        _: Request<proto::PauseRequest>,
    ) -> Result<Response<proto::PauseResponse>> {
        self.store(election::Request::SetPaused(true)).await
    }

    async fn resume(
        &self,
        _: Request<proto::ResumeRequest>,
    ) -> Result<Response<proto::ResumeResponse>> {
        self.store(election::Request::SetPaused(false)).await
    }

    async fn transfer_leadership(
        &self,
        request: Request<proto::TransferLeadershipRequest>,
    ) -> Result<Response<proto::TransferLeadershipResponse>> {
        let released = self.call_leader(request.map(Asked::Transfer)).await?;
        let leader = self.leader_from(released.least_epoch).await?;
        if leader.id != released.successor_id {
            let (winner, successor) = (leader.id, released.successor_id);
            let why = format!("node {winner} won the election instead of node {successor}");
            return Err(Status::aborted(why));
        }
        Ok(Response::new(proto::TransferLeadershipResponse {
            leader: Some(leader),
        }))
    }

    async fn list_members(
        &self,
        _: Request<proto::ListMembersRequest>,
    ) -> Result<Response<proto::ListMembersResponse>> {
        let membership = proto::Membership::from(&*self.node.snapshot().status.membership);
        Ok(Response::new(proto::ListMembersResponse {
            members: membership.members,
            next_members: membership.next_members,
            version: membership.version,
        }))
    }

    async fn list_elections(
        &self,
        _: Request<proto::ListElectionsRequest>,
    ) -> Result<Response<proto::ListElectionsResponse>> {
        Ok(Response::new(history::of(&self.node.snapshot())))
    }

    async fn reconfigure(
        &self,
        request: Request<proto::ReconfigureRequest>,
    ) -> Result<Response<proto::ReconfigureResponse>> {
        // Checked here as well as on the leader, so that only a list of bounded size is sent on.
        let roster = members::to_roster(&request.get_ref().members, &self.node.config.limits)
            .map_err(|mistakes| Status::invalid_argument(mistakes.join("; ")))?;
        self.call_leader(request.map(Asked::Reconfigure)).await?;
        let members = members::from_roster(&roster);
        Ok(Response::new(proto::ReconfigureResponse { members }))
    }
}

impl Api {
    async fn store<T: Default>(&self, change: election::Request) -> Result<Response<T>> {
        let stored = timeout(STALLED_DISK, self.node.request(change)).await;
        let stored = stored.unwrap_or(Ok(Err(election::Refusal::NotStored)));
        stored?.map_err(refusal_status)?;
        Ok(Response::new(T::default()))
    }

    async fn call_leader(&self, request: Request<Asked>) -> Result<ForwardedReply> {
        let header = request.metadata().get("authorization");
        let authorization = header.and_then(|value| value.to_str().ok());
        let call = ForwardedCall {
            id: 0,
            authorization: authorization.unwrap_or_default().to_owned(),
            traceparent: traceparent::of(&tracing::Span::current()),
            request: Some(request.into_inner()),
        };
        self.node.call_leader(call).await
    }

    /// Waits for a leader whose epoch is at least `epoch`.
    async fn leader_from(&self, epoch: u64) -> Result<Leader> {
        let mut leaderships = self.node.leaderships();
        let elected = async {
            loop {
                if let Some(leader) = self.node.snapshot().leader().filter(|l| l.epoch >= epoch) {
                    return Some(leader);
                }
                leaderships.changed().await.ok()?;
            }
        };
        let leader = timeout(self.node.config.lease * TRANSFER_LEASES, elected).await;
        leader.ok().flatten().ok_or_else(|| {
            let why = self.node.snapshot().why_no_leader();
            Status::unavailable(format!(
                "the leader let go, but no successor is known: {why}"
            ))
        })
    }
}
