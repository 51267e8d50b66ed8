//! Alerts on their way out.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, mpsc};

use axum::http::StatusCode;
use serde_json::json;

use crate::pretend_gpu::{home_with_walk, unpadded};
use crate::*;

struct Receiver {
    url: String,
    status: Arc<AtomicU16>,
    /// Each with the status that it was answered with.
    bodies: mpsc::Receiver<(u16, Value)>,
    _runtime: tokio::runtime::Runtime,
}

impl Receiver {
    fn start(first_status: u16) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(ANY_PORT)).unwrap();
        let (url, status) =
            (format!("http://{}/secret", listener.local_addr().unwrap()), Arc::new(AtomicU16::new(first_status)));
        let ((sender, bodies), shared) = (mpsc::channel(), status.clone());
        let receive = async move |body: String| {
            let status = shared.load(Ordering::SeqCst);
            _ = sender.send((status, serde_json::from_str(&body).unwrap()));
            StatusCode::from_u16(status).unwrap()
        };
        runtime.spawn(
            axum::serve(listener, axum::Router::new().route("/secret", axum::routing::post(receive))).into_future(),
        );
        Self { url, status, bodies, _runtime: runtime }
    }

    fn next_answered(&self, status: u16) -> Value {
        let mut bodies = std::iter::repeat_with(|| self.bodies.recv_timeout(Duration::from_secs(120)).unwrap());
        bodies.find(|(answer, _)| *answer == status).unwrap().1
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
    assert_says(&slack.next_answered(200)["text"], "Warpfleet alert 1 raised: walk blocks=");
    drop(coordinator);

    home.json("alerts acknowledge 1 --note <!channel>");
    plain.status.store(204, Ordering::SeqCst);
    let _coordinator = home.coordinator(ANY_PORT, &options);
    let bodies = json!([plain.next_answered(204), plain.next_answered(204)]);
    assert_eq!(pick(&bodies, &["id", "event", "note"]), json!([[1, "raised", ""], [2, "acknowledged", "<!channel>"]]));
    assert_eq!(bodies[1]["alert"], home.json("alerts show 1"));
    let acknowledged = std::iter::repeat_with(|| slack.next_answered(200))
        .find(|body| body["text"].to_string().contains("acknowledged"));
    assert_says(&acknowledged.unwrap()["text"], "&lt;!channel&gt;");
}

#[test]
fn a_message_that_is_refused_does_not_hold_up_the_next() {
    let (home, receiver) = (home_with_walk(), Receiver::start(413));
    let _coordinator = home.coordinator(ANY_PORT, &format!("--webhook {}", receiver.url));
    home.json("alerts");
    regress(&home);
    home.json("alerts dismiss 1");
    assert_eq!([(); 6].map(|()| receiver.next_answered(413)["id"].clone()), [1, 1, 1, 1, 1, 2]);
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    let ended = Home::new().run(&format!("coordinator --listen {ANY_PORT} --webhook ftp://127.0.0.1/secret"));
    assert!(!ended.expect(2, "starts with http:// or https://").stderr.contains("secret"));
}
