//! Accepts connections on one port, and serves each within the limits.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use super::connection::Busy;
use super::tls::Identity;
use super::{Admission, Connection, Reloading, describe};
use crate::config::Limits;

const BACKLOG: i32 = 4096;
/// How long a connection that is being closed or refused has to read its last answers.
const FAREWELL: Duration = Duration::from_millis(300);
/// How many connections at once are told why they are refused. The rest are just closed.
const EXPLAINED_REFUSALS: usize = 8;
/// Accepting fails at once, again and again, while no descriptor is free.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);
const COMPLAINT_GAP: Duration = Duration::from_secs(10);
/// Room for other requests in progress on a port, when every watcher's place is taken.
const OTHER_REQUESTS: usize = 1024;
/// Streams on which to refuse calls. With none spare, a client's library holds them back in silence.
const SPARE_STREAMS: u32 = 16;
const HEADER_BYTES: u32 = 16 * 1024;

type Socket = Either<TcpStream, TlsStream<TcpStream>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    Admin,
    Peer,
    Http,
}

impl Port {
    fn setting(self) -> &'static str {
        match self {
            Self::Admin => "listen.admin",
            Self::Peer => "listen.peer",
            Self::Http => "listen.http",
        }
    }
}

/// A bound port. Connections queue on it until it is served.
pub(crate) struct Listener {
    socket: std::net::TcpListener,
    pub address: SocketAddr,
    port: Port,
    tls: Option<Reloading<Identity>>,
}

struct Server {
    port: Port,
    tls: Option<Reloading<Identity>>,
    limits: Limits,
    http: Builder<TokioExecutor>,
    router: Router,
    stop: CancellationToken,
    requests: Arc<Semaphore>,
    refusals: Semaphore,
    complained_at: Mutex<Option<Instant>>,
}

impl Listener {
    pub fn bind(port: Port, address: &str, tls: Option<Reloading<Identity>>) -> Result<Self> {
        let bind = || -> io::Result<Self> {
            let socket = std::net::TcpListener::bind(address)?;
            rustix::net::listen(&socket, BACKLOG)?;
            socket.set_nonblocking(true)?;
            Ok(Self {
                address: socket.local_addr()?,
                socket,
                port,
                tls,
            })
        };
        bind().with_context(|| format!("{}: cannot listen on {address}", port.setting()))
    }

    /// Serves on the caller's runtime until `stop`, and then lets the connections finish briefly.
    pub async fn serve(self, router: Router, limits: Limits, stop: CancellationToken) {
        let server = Arc::new(Server {
            port: self.port,
            tls: self.tls,
            limits,
            http: http_settings(self.port, &limits),
            router,
            stop: stop.clone(),
            requests: Arc::new(Semaphore::new(limits.watchers + OTHER_REQUESTS)),
            refusals: Semaphore::new(EXPLAINED_REFUSALS),
            complained_at: Mutex::new(None),
        });
        let connections = TaskTracker::new();
        match TcpListener::from_std(self.socket) {
            Ok(socket) => {
                (stop.run_until_cancelled(server.accept(socket, &connections))).await;
            }
            Err(error) => tracing::error!("{}: {error}", self.port.setting()),
        }
        connections.close();
        let _ = timeout(FAREWELL, connections.wait()).await;
    }
}

fn http_settings(port: Port, limits: &Limits) -> Builder<TokioExecutor> {
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(HEADER_BYTES as usize);
    http.http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(limits.keepalive)
        .keep_alive_timeout(limits.keepalive)
        .max_header_list_size(HEADER_BYTES)
        // What a client that never reads can make one stream hold.
        .max_send_buf_size(4096)
        .max_concurrent_streams(match port {
            Port::Peer => 1,
            Port::Admin | Port::Http => limits.streams_per_connection + SPARE_STREAMS,
        });
    match port {
        Port::Admin | Port::Peer => http.http2_only(),
        Port::Http => http,
    }
}

impl Server {
    async fn accept(self: Arc<Self>, socket: TcpListener, connections: &TaskTracker) {
        let admission = Admission::new(self.port, &self.limits);
        loop {
            match socket.accept().await {
                Ok((stream, from)) => {
                    let server = Arc::clone(&self);
                    match admission.admit(stream.as_raw_fd()) {
                        Ok(seat) => {
                            connections.spawn(server.serve(stream, from, Connection::new(seat)))
                        }
                        Err(why) => connections.spawn(server.refuse(stream, from, why)),
                    };
                    // Lets an evicted connection close before the next takes a descriptor.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    self.complain(format_args!("cannot accept: {error}"));
                    sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    }

    async fn serve(
        self: Arc<Self>,
        stream: TcpStream,
        from: SocketAddr,
        connection: Arc<Connection>,
    ) {
        let serve = async {
            let socket = self.shake_hands(stream, from).await?;
            if let Either::Right(tls) = &socket
                && let Some([certificate, ..]) = tls.get_ref().1.peer_certificates()
            {
                connection.certificate.get_or_init(|| certificate.clone());
            }
            self.serve_requests(socket, &connection).await;
            Some(())
        };
        tokio::select! {
            _ = serve => {}
            () = connection.failed(self.limits.handshake_timeout) => {}
        }
    }

    async fn serve_requests(&self, socket: Socket, connection: &Arc<Connection>) {
        let service = service_fn(|mut request: Request<Incoming>| {
            // On the peer port only a greeting proves a connection.
            if self.port == Port::Peer {
                request.extensions_mut().insert(Arc::clone(connection));
            } else {
                connection.prove();
            }
            let busy = self.admit_request(connection);
            let response = match busy {
                Ok(_) => Ok(self.router.clone().oneshot(request)),
                Err(why) => Err(refusal(&request, why)),
            };
            async move {
                let busy_until_dropped = move |error| {
                    let _ = &busy;
                    error
                };
                let response = match response {
                    Ok(routed) => routed.await?,
                    Err(refused) => refused,
                };
                Ok::<_, Infallible>(response.map(|body| body.map_err(busy_until_dropped)))
            }
        });
        let idle_timeout = match self.port {
            Port::Peer => self.limits.handshake_timeout,
            Port::Admin | Port::Http => self.limits.idle_timeout,
        };
        let mut serving = pin!(self.http.serve_connection(TokioIo::new(socket), service));
        tokio::select! {
            _ = &mut serving => return,
            () = connection.idle_for(idle_timeout) => {}
            () = self.stop.cancelled() => {}
        }
        serving.as_mut().graceful_shutdown();
        let _ = timeout(FAREWELL, serving).await;
    }

    fn admit_request(
        &self,
        connection: &Arc<Connection>,
    ) -> Result<(Busy, OwnedSemaphorePermit), &'static str> {
        if connection.requests_in_progress() >= self.limits.streams_per_connection as usize {
            return Err("too many calls on one connection (limits.streams_per_connection)");
        }
        let place = Arc::clone(&self.requests).try_acquire_owned();
        let place = place.map_err(|_| "too many requests in progress")?;
        Ok((connection.begin_request(), place))
    }

    async fn refuse(self: Arc<Self>, stream: TcpStream, from: SocketAddr, why: &'static str) {
        self.complain(format_args!("refused {}: {why}", from.ip()));
        let Ok(_explaining) = self.refusals.try_acquire() else {
            return;
        };
        let service =
            service_fn(|request| async move { Ok::<_, Infallible>(refusal(&request, why)) });
        let explain = async {
            let socket = TokioIo::new(self.shake_hands(stream, from).await?);
            self.http.serve_connection(socket, service).await.ok()
        };
        let _ = timeout(FAREWELL, explain).await;
    }

    async fn shake_hands(&self, stream: TcpStream, from: SocketAddr) -> Option<Socket> {
        stream.set_nodelay(true).ok()?;
        let Some(tls) = &self.tls else {
            return Some(Either::Left(stream));
        };
        let acceptor = TlsAcceptor::from(Arc::clone(&tls.get().server));
        match Box::pin(acceptor.accept(stream).into_fallible()).await {
            Ok(tls) => Some(Either::Right(tls)),
            Err((error, mut stream)) => {
                // Port probes just hang up, and are not worth a line.
                if error.kind() == io::ErrorKind::InvalidData {
                    self.complain(format_args!("refused {}: {}", from.ip(), describe(&error)));
                }
                // Closing with bytes unread would reset the connection before the alert is read.
                let _ = timeout(
                    FAREWELL,
                    tokio::io::copy(&mut stream, &mut tokio::io::sink()),
                )
                .await;
                None
            }
        }
    }

    fn complain(&self, complaint: std::fmt::Arguments<'_>) {
        let mut complained_at = self.complained_at.lock();
        if complained_at.is_none_or(|at| at.elapsed() >= COMPLAINT_GAP) {
            *complained_at = Some(Instant::now());
            tracing::warn!("{}: {complaint}", self.port.setting());
        }
    }
}

fn refusal(request: &Request<Incoming>, why: &'static str) -> Response {
    let content_type = request.headers().get(CONTENT_TYPE);
    if content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc")) {
        tonic::Status::resource_exhausted(why).into_http()
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, why).into_response()
    }
}
