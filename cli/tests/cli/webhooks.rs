//! Alerts on their way out.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, mpsc};

use axum::http::{StatusCode, header};
use axum::serve::Listener;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, server};

use crate::dashboard::Site;
use crate::pretend_gpu::{home_with_walk, unpadded};
use crate::*;

pub struct Receiver {
    pub url: String,
    status: Arc<AtomicU16>,
    /// Each with the status that it was answered with.
    bodies: mpsc::Receiver<(u16, Value)>,
    _runtime: tokio::runtime::Runtime,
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

impl Receiver {
    pub fn start(first_status: u16) -> Self {
        Self::on("http", first_status, |tcp| tcp)
    }

    /// With the certificate that `setup` has written into `keys`.
    #[allow(deprecated, reason = "the coordinator uses ring too")]
    fn with_tls(home: &Home) -> Self {
        let certificate = CertificateDer::from_pem_file(home.path("keys/coordinator.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(home.path("keys/coordinator.key")).unwrap();
        let builder = ServerConfig::builder_with_provider(crypto::ring::default_provider().into());
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let acceptor = Arc::new(builder.with_single_cert(vec![certificate], key).unwrap()).into();
        Self::on("https", 200, |tcp| TlsListener { tcp, acceptor })
    }

    fn on<L: Listener<Addr = SocketAddr>>(
        scheme: &str,
        first_status: u16,
        wrap: impl FnOnce(TcpListener) -> L,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = wrap(runtime.block_on(TcpListener::bind(ANY_PORT)).unwrap());
        let url = format!("{scheme}://{}/secret", listener.local_addr().unwrap());
        let status = Arc::new(AtomicU16::new(first_status));
        let shared = status.clone();
        let (sender, bodies) = mpsc::channel();
        let receive = async move |body: String| {
            let status = shared.load(Ordering::SeqCst);
            _ = sender.send((status, serde_json::from_str(&body).unwrap()));
            (
                StatusCode::from_u16(status).unwrap(),
                (status == 429).then_some([(header::RETRY_AFTER, "7200")]),
                "",
            )
        };
        runtime.spawn(
            axum::serve(
                listener,
                axum::Router::new().route("/secret", axum::routing::post(receive)),
            )
            .into_future(),
        );
        Self {
            url,
            status,
            bodies,
            _runtime: runtime,
        }
    }

    pub fn next_answered(&self, status: u16) -> Value {
        let mut bodies =
            std::iter::repeat_with(|| self.bodies.recv_timeout(Duration::from_secs(120)).unwrap());
        bodies.find(|(answer, _)| *answer == status).unwrap().1
    }
}

pub fn coordinator_with_dashboard(home: &Home, receiver: &Receiver) -> Site {
    let mut process = home.start(&format!(
        "coordinator --listen {ANY_PORT} --http {ANY_PORT} --webhook {}",
        receiver.url
    ));
    Site {
        url: process.says("dashboard at "),
        process,
    }
}

fn regress(home: &Home) {
    let night = "run walk.toml --target emulated:a100 --track";
    home.run(night).expect(0, "");
    home.write("walk.ptx", &unpadded());
    home.run(night).expect(0, "Alert 1");
}

#[test]
fn events_arrive_in_order_through_an_outage_and_a_restart() {
    let (home, plain, slack) = (home_with_walk(), Receiver::start(503), Receiver::start(200));
    let options = format!("--webhook {} --slack-webhook {}", plain.url, slack.url);
    let (coordinator, _) = home.coordinator(ANY_PORT, &options);
    home.json("alerts");
    regress(&home);
    assert_eq!(plain.next_answered(503), plain.next_answered(503));
    assert_says(
        &slack.next_answered(200)["text"],
        "Warpfleet alert 1 raised: walk blocks=",
    );
    drop(coordinator);

    home.json("alerts acknowledge 1 --note <!channel>");
    plain.status.store(204, Ordering::SeqCst);
    let _coordinator = home.coordinator(ANY_PORT, &options);
    let bodies = json!([plain.next_answered(204), plain.next_answered(204)]);
    assert_eq!(
        pick(&bodies, &["id", "event", "note"]),
        json!([[1, "raised", ""], [2, "acknowledged", "<!channel>"]])
    );
    assert_eq!(bodies[1]["alert"], home.json("alerts show 1"));
    let acknowledged = std::iter::repeat_with(|| slack.next_answered(200))
        .find(|body| body["text"].to_string().contains("acknowledged"));
    assert_says(&acknowledged.unwrap()["text"], "&lt;!channel&gt;");
}

#[test]
fn a_message_that_is_refused_does_not_hold_up_the_next_and_is_not_lost() {
    let home = home_with_walk();
    let receiver = Receiver::start(413);
    let site = coordinator_with_dashboard(&home, &receiver);
    home.json("alerts");
    regress(&home);
    home.json("alerts dismiss 1");
    assert_eq!(
        [(); 6].map(|()| receiver.next_answered(413)["id"].clone()),
        [1, 1, 1, 1, 1, 2]
    );
    receiver.status.store(200, Ordering::SeqCst);
    assert_eq!(receiver.next_answered(200)["id"], 2);
    wait_until(|| {
        site.page("/metrics")
            .contains("webhook_events_waiting{host=\"127.0.0.1\"} 0")
    });
    assert_says(
        site.page("/metrics"),
        "webhook_events_refused{host=\"127.0.0.1\"} 1",
    );
    drop(site);

    let site = coordinator_with_dashboard(&home, &receiver);
    assert_eq!(receiver.next_answered(200)["id"], 1);
    wait_until(|| {
        site.page("/metrics")
            .contains("webhook_events_refused{host=\"127.0.0.1\"} 0")
    });
}

#[test]
fn a_failing_receiver_shows_and_its_events_wait_for_the_corrected_url() {
    let home = home_with_walk();
    let moved = Receiver::start(404);
    let site = coordinator_with_dashboard(&home, &moved);
    home.json("alerts");
    regress(&home);
    wait_until(|| {
        site.page("/metrics")
            .contains("webhooks_failing{host=\"127.0.0.1\"} 1")
    });
    assert_says(
        site.page("/"),
        "The webhook at 127.0.0.1 has not received 1 event: it answered 404 Not Found.",
    );
    assert!(!site.page("/").contains("secret") && !site.page("/metrics").contains("secret"));
    drop(site);

    let corrected = Receiver::start(200);
    let site = coordinator_with_dashboard(&home, &corrected);
    assert_eq!(corrected.next_answered(200)["event"], "raised");
    wait_until(|| !site.page("/").contains("webhook"));
}

#[test]
fn events_keep_waiting_for_a_url_that_is_left_out_for_one_start() {
    let home = home_with_walk();
    let well = Receiver::start(200);
    let down = Receiver::start(503);
    let both = format!("--webhook {} --webhook {}", well.url, down.url);
    let (coordinator, _) = home.coordinator(ANY_PORT, &both);
    home.json("alerts");
    regress(&home);
    wait_until(|| home.query("SELECT max(delivered_event) FROM webhooks"));
    drop(coordinator);
    let (coordinator, _) = home.coordinator(ANY_PORT, &format!("--webhook {}", well.url));
    wait_until(|| home.query::<u32>("SELECT count(host) FROM webhooks") == 1);
    drop(coordinator);

    down.status.store(200, Ordering::SeqCst);
    let _coordinator = home.coordinator(ANY_PORT, &both);
    assert_eq!(down.next_answered(200)["event"], "raised");
}

#[test]
fn a_receiver_that_asks_for_a_pause_gets_it() {
    let home = home_with_walk();
    let receiver = Receiver::start(429);
    let mut coordinator = home.start(&format!(
        "coordinator --listen {ANY_PORT} --webhook {}",
        receiver.url
    ));
    wait_until(|| {
        home.path(DATABASE).exists()
            && home.run("runs").status == Some(0)
            && home.query("SELECT count(*) FROM webhooks")
    });
    regress(&home);
    assert!(coordinator.says("trying again in ").starts_with("7200s"));
}

#[test]
fn https_is_delivered_only_to_a_receiver_whose_certificate_is_trusted() {
    let home = home_with_walk();
    home.run("setup --host 127.0.0.1 --dir keys --db unused.db")
        .expect(0, "");
    let receiver = Receiver::with_tls(&home);
    let site = coordinator_with_dashboard(&home, &receiver);
    home.json("alerts");
    regress(&home);
    wait_until(|| site.page("/").contains("certificate"));
    assert!(receiver.bodies.try_recv().is_err());
    drop(site);

    let mut command = home.command(&format!(
        "coordinator --listen {ANY_PORT} --webhook {}",
        receiver.url
    ));
    let _coordinator = Process::start(command.env("SSL_CERT_FILE", home.path("keys/ca.crt")));
    assert_eq!(receiver.next_answered(200)["event"], "raised");
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    let ended = Home::new().run(&format!(
        "coordinator --listen {ANY_PORT} --webhook ftp://127.0.0.1/secret"
    ));
    assert!(
        !ended
            .expect(2, "starts with http:// or https://")
            .stderr
            .contains("secret")
    );
}
