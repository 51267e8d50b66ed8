//! A listening port: its connections, their limits and their TLS.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use crate::access::Peer;
use crate::tls::Tls;

/// The largest fleet has 10,000 agents with one connection each, and clients need some too.
const MAX_CONNECTIONS: usize = 12_000;
/// A client has this long for its TLS handshake, and as long again for its first request.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);

pub struct Port {
    listener: TcpListener,
    pub address: SocketAddr,
    pub(super) tls: Option<Tls>,
}

/// What it takes to serve one connection.
#[derive(Clone)]
struct Server {
    router: Router,
    http: Builder<TokioExecutor>,
    tls: Option<TlsAcceptor>,
}

impl Port {
    pub async fn bind(address: SocketAddr, tls: Option<Tls>) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            tls,
        })
    }

    /// The URL under which this machine itself reaches the port.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        if self.address.ip().is_unspecified() {
            format!("{scheme}://localhost:{}", self.address.port())
        } else {
            format!("{scheme}://{}", self.address)
        }
    }

    /// Never returns. `protocol` is the name that TLS negotiates, such as `h2`.
    pub(super) async fn serve(self, router: Router, protocol: &str, http: Builder<TokioExecutor>) {
        let server = Server {
            router,
            http,
            tls: self.tls.map(|tls| tls.acceptor(protocol)),
        };
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let mut last_warning: Option<Instant> = None;
        loop {
            let (stream, from) = match self.listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            let Ok(permit) = connections.clone().try_acquire_owned() else {
                if last_warning.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
                    tracing::warn!(%from, "refusing connections, because {MAX_CONNECTIONS} are open");
                    last_warning = Some(Instant::now());
                }
                continue;
            };
            let Ok(own_address) = stream.local_addr() else {
                continue;
            };

            let peer = Peer::new(from, own_address);
            let server = server.clone();
            tokio::spawn(async move {
                server.serve_connection(stream, from, peer).await;
                drop(permit);
            });
        }
    }
}

impl Server {
    async fn serve_connection(&self, stream: TcpStream, from: SocketAddr, peer: Peer) {
        _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else {
            return self.serve_requests(stream, peer).await;
        };
        match tokio::time::timeout(GREETING_TIMEOUT, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.serve_requests(stream, peer).await,
            failure => {
                tracing::debug!(%from, error = ?failure.map(Result::err), "no TLS handshake")
            }
        }
    }

    /// A connection that sends no request in time is closed, so that it cannot hold its place for ever.
    async fn serve_requests(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
    ) {
        let peer = Arc::new(peer);
        let has_sent_request = AtomicBool::new(false);
        let service = hyper::service::service_fn(|mut request: hyper::Request<Incoming>| {
            has_sent_request.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(peer.clone());
            self.router.clone().oneshot(request)
        });

        let mut connection =
            std::pin::pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let is_still_open = tokio::time::timeout(GREETING_TIMEOUT, &mut connection)
            .await
            .is_err();
        if is_still_open && has_sent_request.load(Ordering::Relaxed) {
            _ = connection.await;
        }
    }
}
