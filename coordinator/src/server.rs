//! The two ports: connections, their limits and their TLS.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::{Router, middleware};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tonic_health::ServingStatus;
use tower::ServiceExt;
use warpfleet_proto::{Credentials, DESCRIPTORS, KEEPALIVE};

use crate::access::{self, Peer};
use crate::store::tokens;
use crate::{Coordinator, StoreError, Tls};

/// Each of the most agents has one, and clients need some too.
const MAX_CONNECTIONS: usize = 12_000;
const MAX_CALLS_PER_CONNECTION: u32 = 256;
/// Health needs no token, so strangers can send this much.
const MAX_HEALTH_BYTES: usize = 1 << 10;
const MAX_HEADER_BYTES: u32 = 16 << 10;
/// For the handshake, and again for the first request.
const PATIENCE: Duration = Duration::from_secs(10);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(250);

pub struct Port {
    listener: TcpListener,
    pub address: SocketAddr,
    tls: Option<Tls>,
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

    /// As seen from this machine.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        match self.address.ip().is_unspecified() {
            true => format!("{scheme}://localhost:{}", self.address.port()),
            false => format!("{scheme}://{}", self.address),
        }
    }

    async fn serve(self, router: Router, protocol: &str, builder: Builder<TokioExecutor>) {
        let (acceptor, room) = (
            self.tls.map(|tls| tls.acceptor(protocol)),
            Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        );
        let mut last_warning: Option<Instant> = None;
        loop {
            let (stream, from) = match self.listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE).await;
                    continue;
                }
            };
            let Ok(place) = room.clone().try_acquire_owned() else {
                if last_warning.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
                    tracing::warn!(%from, "refusing connections, because {MAX_CONNECTIONS} are open");
                    last_warning = Some(Instant::now());
                }
                continue;
            };
            let Ok(peer) = stream
                .local_addr()
                .map(|own_address| Peer::new(from, own_address))
            else {
                continue;
            };
            let (acceptor, router, builder) = (acceptor.clone(), router.clone(), builder.clone());
            tokio::spawn(async move {
                let (_place, _) = (place, stream.set_nodelay(true));
                match acceptor {
                    None => converse(stream, peer, router, builder).await,
                    Some(acceptor) => {
                        match tokio::time::timeout(PATIENCE, acceptor.accept(stream)).await {
                            Ok(Ok(stream)) => converse(stream, peer, router, builder).await,
                            failure => {
                                tracing::debug!(%from, error = ?failure.map(Result::err), "no TLS handshake")
                            }
                        }
                    }
                }
            });
        }
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    router: Router,
    builder: Builder<TokioExecutor>,
) {
    let (peer, has_spoken) = (Arc::new(peer), AtomicBool::new(false));
    let service =
        hyper::service::service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
            has_spoken.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(peer.clone());
            router.clone().oneshot(request)
        });
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if tokio::time::timeout(PATIENCE, &mut connection)
        .await
        .is_err()
        && has_spoken.load(Ordering::Relaxed)
    {
        _ = connection.await;
    }
}

impl Coordinator {
    pub async fn has_tokens(&self) -> Result<bool, StoreError> {
        self.0.store.read(tokens::any).await
    }

    /// Ends only if it cannot begin.
    pub async fn serve_grpc(&self, port: Port) -> Result<(), tonic_reflection::server::Error> {
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS);
            builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let (reporter, health) = tonic_health::server::health_reporter();
        let routes = self
            .routes()
            .add_service(health.max_decoding_message_size(MAX_HEALTH_BYTES))
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let router = routes
            .into_axum_router()
            .layer(middleware::from_fn_with_state(
                self.0.clone(),
                access::guard_grpc,
            ));
        let mut builder = Builder::new(TokioExecutor::new()).http2_only();
        let mut http2 = builder.http2();
        http2
            .timer(TokioTimer::new())
            .keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE);
        http2
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            .max_header_list_size(MAX_HEADER_BYTES);
        let report_health = async {
            let mut was_well = true;
            loop {
                tokio::time::sleep(PAUSE).await;
                if self.0.store.health().is_ok() != was_well {
                    was_well = !was_well;
                    reporter
                        .set_service_status(
                            "",
                            if was_well {
                                ServingStatus::Serving
                            } else {
                                ServingStatus::NotServing
                            },
                        )
                        .await;
                }
            }
        };
        tokio::join!(
            port.serve(router.with_state(()), "h2", builder),
            report_health
        );
        Ok(())
    }

    /// Under loopback names, `hosts` and those of the certificate. The credentials are for a daemon that serves the same file.
    pub async fn serve_dashboard(self, port: Port, hosts: Vec<String>, credentials: Credentials) {
        let mut builder = Builder::new(TokioExecutor::new()).http1_only();
        builder.http1().timer(TokioTimer::new());
        let router = self.dashboard(hosts, port.tls.clone(), credentials);
        port.serve(router, "http/1.1", builder).await;
    }
}
