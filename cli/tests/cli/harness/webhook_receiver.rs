//! A server that receives webhooks, and answers with whatever status a test sets.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::IntoResponse;
use axum::serve::Listener;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, server};

use super::daemons::ANY_PORT;
use super::home::Home;
use super::pretend_gpu::small_runtime;

pub struct WebhookReceiver {
    /// Its path is `/secret`, since a real webhook's path is one.
    pub url: String,
    inbox: Arc<Inbox>,
    deliveries: mpsc::Receiver<Delivery>,
    /// Dropping the runtime ends the server.
    _runtime: Runtime,
}

/// What the server shares with the test.
struct Inbox {
    status: AtomicU16,
    deliveries: mpsc::Sender<Delivery>,
}

struct Delivery {
    body: Value,
    answered_with: u16,
}

impl WebhookReceiver {
    pub fn answering(status: u16) -> Self {
        let runtime = small_runtime();
        let listener = runtime.block_on(TcpListener::bind(ANY_PORT)).unwrap();
        Self::serve(runtime, listener, "http", status)
    }

    /// Serves HTTPS, with the certificate that `setup` has written into `keys`.
    pub fn with_tls(home: &Home) -> Self {
        let runtime = small_runtime();
        let listener = TlsListener {
            tcp: runtime.block_on(TcpListener::bind(ANY_PORT)).unwrap(),
            acceptor: tls_acceptor(home),
        };
        Self::serve(runtime, listener, "https", 200)
    }

    fn serve(
        runtime: Runtime,
        listener: impl Listener<Addr = SocketAddr>,
        scheme: &str,
        status: u16,
    ) -> Self {
        let url = format!("{scheme}://{}/secret", listener.local_addr().unwrap());
        let (sender, deliveries) = mpsc::channel();
        let inbox = Arc::new(Inbox {
            status: AtomicU16::new(status),
            deliveries: sender,
        });

        let router = Router::new()
            .route("/secret", axum::routing::post(receive))
            .with_state(inbox.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self {
            url,
            inbox,
            deliveries,
            _runtime: runtime,
        }
    }

    /// The coordinator's option that sends events here.
    pub fn option(&self) -> String {
        format!("--webhook {}", self.url)
    }

    pub fn answer_with(&self, status: u16) {
        self.inbox.status.store(status, Ordering::SeqCst);
    }

    /// Waits for the next request that was answered with this status, and returns its body.
    pub fn next_answered(&self, status: u16) -> Value {
        loop {
            let delivery = self
                .deliveries
                .recv_timeout(Duration::from_secs(120))
                .unwrap();
            if delivery.answered_with == status {
                return delivery.body;
            }
        }
    }

    #[track_caller]
    pub fn assert_nothing_received(&self) {
        assert!(self.deliveries.try_recv().is_err());
    }
}

async fn receive(State(inbox): State<Arc<Inbox>>, body: String) -> impl IntoResponse {
    let status = inbox.status.load(Ordering::SeqCst);
    _ = inbox.deliveries.send(Delivery {
        body: serde_json::from_str(&body).unwrap(),
        answered_with: status,
    });

    let mut headers = HeaderMap::new();
    if status == 429 {
        headers.insert(RETRY_AFTER, HeaderValue::from_static("7200"));
    }
    (StatusCode::from_u16(status).unwrap(), headers, "")
}

#[allow(deprecated, reason = "the coordinator uses ring too")]
fn tls_acceptor(home: &Home) -> TlsAcceptor {
    let certificate = CertificateDer::from_pem_file(home.path("keys/coordinator.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(home.path("keys/coordinator.key")).unwrap();
    let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)
        .unwrap();
    Arc::new(config).into()
}

struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
}

impl Listener for TlsListener {
    type Io = server::TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.tcp).await;
            if let Ok(stream) = self.acceptor.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
