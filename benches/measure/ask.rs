//! Asks a node who leads, in the cheapest way that its system offers, over one kept connection.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use http::uri::PathAndQuery;
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

use crate::contender::System;

/// The leader that one node names, in its system's own ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub leader: u64,
    pub is_leader: bool,
}

/// The fields of etcd's `StatusResponse` and `ResponseHeader` that are needed here.
#[derive(prost::Message)]
struct EtcdStatus {
    #[prost(message, tag = 1)]
    header: Option<EtcdHeader>,
    #[prost(uint64, tag = 4)]
    leader: u64,
}

#[derive(prost::Message)]
struct EtcdHeader {
    #[prost(uint64, tag = 2)]
    member_id: u64,
}

pub fn channel(address: SocketAddr) -> Channel {
    let endpoint = Endpoint::from_shared(format!("http://{address}"));
    endpoint.expect("an address is a URI").connect_lazy()
}

pub struct Asker {
    system: System,
    address: SocketAddr,
    grpc: Grpc<Channel>,
    http: Option<SendRequest<String>>,
}

impl Asker {
    pub fn new(system: System, address: SocketAddr) -> Self {
        Self {
            system,
            address,
            grpc: Grpc::new(channel(address)),
            http: None,
        }
    }

    /// `None` if the node is down or names no leader.
    pub async fn ask(&mut self) -> Option<View> {
        let view = match self.system {
            System::Electd => self.ask_electd().await,
            System::Etcd => self.ask_etcd().await,
            System::ZooKeeper => self.ask_zookeeper().await,
        };
        view.ok().filter(|view| view.leader != 0)
    }

    async fn call<T: prost::Message + Default + 'static>(&mut self) -> Result<T> {
        self.grpc.ready().await?;
        let (request, codec) = (tonic::Request::new(()), ProstCodec::default());
        let path = PathAndQuery::from_static(self.system.question());
        Ok(self.grpc.unary(request, path, codec).await?.into_inner())
    }

    async fn ask_electd(&mut self) -> Result<View> {
        let answer: electd::proto::GetLeaderResponse = self.call().await?;
        Ok(View {
            is_leader: answer.is_leader(),
            leader: answer.leader.unwrap_or_default().id.into(),
        })
    }

    async fn ask_etcd(&mut self) -> Result<View> {
        let EtcdStatus { header, leader } = self.call().await?;
        let is_leader = header.is_some_and(|header| header.member_id == leader);
        Ok(View { leader, is_leader })
    }

    async fn ask_zookeeper(&mut self) -> Result<View> {
        let mut sender = match self.http.take() {
            Some(sender) => sender,
            None => {
                let socket = TcpStream::connect(self.address).await?;
                socket.set_nodelay(true)?;
                let (sender, connection) = handshake(TokioIo::new(socket)).await?;
                tokio::spawn(connection);
                sender
            }
        };
        let request = http::Request::get(self.system.question()).header("host", "localhost");
        sender.ready().await?;
        let response = sender.send_request(request.body(String::new())?).await?;
        let body = response.into_body().collect().await?.to_bytes();
        self.http = Some(sender);
        let answer: serde_json::Value = serde_json::from_slice(&body)?;
        Ok(View {
            leader: answer["leader_id"].as_u64().context("no leader")?,
            is_leader: answer["is_leader"] == true,
        })
    }
}
