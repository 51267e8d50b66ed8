//! The bodies that the coordinator posts to plain and Slack webhooks.

use std::sync::mpsc;

use axum::Router;
use axum::routing::post;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::harness::fleet::Fleet;
use crate::harness::session::Session;
use crate::harness::{ANY_PORT, PATIENCE, start_runtime};

#[test]
fn events_of_an_alert() {
    let session = Session::new();
    let plain = Receiver::start();
    let slack = Receiver::start();
    let options = format!("--webhook {} --slack-webhook {}", plain.url, slack.url);
    let fleet = Fleet::start(&session, &options);
    let _gpu = fleet.add_gpu("test-gpu", 1);

    // A body shows the alert as it is when it is sent, so each step waits for its event.
    let run_and_receive = |command: &str| {
        session.prepare(command);
        session.record(&format!("# Webhook after {command}"), &plain.next_body());
        session.record("# Slack", &slack.next_body());
    };

    let night = "submit walk.toml --axis blocks=200 --track --wait";
    session.commit("Pad the tile");
    for _ in 0..3 {
        session.prepare(night);
    }
    session.remove_padding();
    session.commit("Remove the padding");
    run_and_receive(night);
    run_and_receive("alerts acknowledge 1 --note '<!channel> & me'");
    session.restore_padding();
    session.commit("Restore the padding");
    run_and_receive(night);
    session.check("webhooks");
}

/// An HTTP server on loopback that accepts every event.
struct Receiver {
    url: String,
    bodies: mpsc::Receiver<String>,
    /// Dropping the runtime ends the server.
    _runtime: Runtime,
}

impl Receiver {
    fn start() -> Self {
        let runtime = start_runtime();
        let listener = runtime.block_on(TcpListener::bind(ANY_PORT)).unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());

        let (sender, bodies) = mpsc::channel();
        let receive = async move |body: String| sender.send(body).unwrap();
        let router = Router::new().route("/hook", post(receive));
        runtime.spawn(axum::serve(listener, router).into_future());

        Self {
            url,
            bodies,
            _runtime: runtime,
        }
    }

    fn next_body(&self) -> String {
        self.bodies.recv_timeout(PATIENCE).unwrap()
    }
}
