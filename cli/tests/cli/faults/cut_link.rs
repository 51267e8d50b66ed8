//! A connection that stays open, but carries nothing any more.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::harness::*;

/// A TCP relay. The connections that are open when it is cut go silent, and later ones work.
#[derive(Default)]
struct Relay {
    is_cut: AtomicBool,
    /// How many ends of the silenced connections have closed.
    ends_closed_after_cut: AtomicUsize,
}

impl Relay {
    /// Starts to relay connections to an address, and returns the relay's own URL.
    fn listen(self: Arc<Self>, destination: String) -> String {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());

        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&destination).unwrap();
                let predates_cut = !self.is_cut();
                self.clone().forward(&client, &server, predates_cut);
                self.clone().forward(&server, &client, predates_cut);
            }
        });
        url
    }

    /// Copies one direction of a connection, in a thread of its own.
    fn forward(self: Arc<Self>, from: &TcpStream, to: &TcpStream, predates_cut: bool) {
        let mut from = from.try_clone().unwrap();
        let mut to = to.try_clone().unwrap();
        to.set_nodelay(true).unwrap();

        std::thread::spawn(move || {
            let is_silenced = || predates_cut && self.is_cut();
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = from.read(&mut bytes) {
                if !is_silenced() {
                    _ = to.write_all(&bytes[..count]);
                }
            }
            if is_silenced() {
                self.ends_closed_after_cut.fetch_add(1, Ordering::SeqCst);
            }
        });
    }

    fn cut(&self) {
        self.is_cut.store(true, Ordering::SeqCst);
    }

    fn is_cut(&self) -> bool {
        self.is_cut.load(Ordering::SeqCst)
    }
}

#[test]
fn both_ends_notice_a_cut_link_and_the_run_completes() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let relay = Arc::new(Relay::default());
    let relay_url = relay.clone().listen(coordinator.address());
    let _agent = home.agent(&relay_url, "far", "--emulate a100");
    let submit = home.start(&format!("submit {MEDIUM} --wait --format json"));
    home.wait_for_a_result();

    relay.cut();

    assert_complete(&submit.end().success().json(), 24);
    wait_until(|| relay.ends_closed_after_cut.load(Ordering::SeqCst) == 2);
}
