//! Alerts on their way to webhooks.

use serde_json::json;

use crate::harness::*;

fn raise_an_alert(home: &Home) {
    home.succeed(TRACK_WALK);
    home.remove_padding();
    home.run(TRACK_WALK).expect(0, "Alert 1");
}

/// Waits until the coordinator answers a request. It has recorded its webhooks by then.
fn wait_until_serving(home: &Home) {
    home.json("alerts");
}

fn wait_for_metric(site: &Site, line: &str) {
    wait_until(|| site.metrics().contains(line));
}

#[test]
fn events_arrive_in_order_through_an_outage_and_a_restart() {
    let home = home_with_walk();
    let plain = WebhookReceiver::answering(503);
    let slack = WebhookReceiver::answering(200);
    let options = format!("{} --slack-webhook {}", plain.option(), slack.url);
    let coordinator = home.coordinator_with(&options);
    wait_until_serving(&home);

    raise_an_alert(&home);
    let first_attempt = plain.next_answered(503);
    let second_attempt = plain.next_answered(503);
    assert_eq!(first_attempt, second_attempt);
    let message = slack.next_answered(200);
    assert_says(&message["text"], "Warpfleet alert 1 raised: walk blocks=");

    drop(coordinator);
    home.json("alerts acknowledge 1 --note <!channel>");
    plain.answer_with(204);
    let _coordinator = home.coordinator_with(&options);

    let names = ["id", "event", "note"];
    let raised = plain.next_answered(204);
    assert_eq!(fields(&raised, &names), json!([1, "raised", ""]));
    let acknowledged = plain.next_answered(204);
    assert_eq!(
        fields(&acknowledged, &names),
        json!([2, "acknowledged", "<!channel>"])
    );
    assert_eq!(acknowledged["alert"], home.json("alerts show 1"));

    // The first message may come again, if the coordinator died before it recorded the delivery.
    let mut message = slack.next_answered(200);
    while !message["text"].to_string().contains("acknowledged") {
        message = slack.next_answered(200);
    }
    assert_says(&message["text"], "&lt;!channel&gt;");
}

#[test]
fn a_message_that_is_refused_does_not_hold_up_the_next_and_is_not_lost() {
    let home = home_with_walk();
    let receiver = WebhookReceiver::answering(413);
    let site = Site::of_coordinator_with(&home, &receiver.option());
    wait_until_serving(&home);

    raise_an_alert(&home);
    home.json("alerts dismiss 1");
    for event_id in [1, 1, 1, 1, 1, 2] {
        assert_eq!(receiver.next_answered(413)["id"], event_id);
    }

    receiver.answer_with(200);
    assert_eq!(receiver.next_answered(200)["id"], 2);
    wait_for_metric(&site, "webhook_events_waiting{host=\"127.0.0.1\"} 0");
    assert_says(
        site.metrics(),
        "webhook_events_refused{host=\"127.0.0.1\"} 1",
    );

    drop(site);
    let site = Site::of_coordinator_with(&home, &receiver.option());
    assert_eq!(receiver.next_answered(200)["id"], 1);
    wait_for_metric(&site, "webhook_events_refused{host=\"127.0.0.1\"} 0");
}

#[test]
fn a_failing_receiver_shows_and_its_events_wait_for_the_corrected_url() {
    let home = home_with_walk();
    let moved = WebhookReceiver::answering(404);
    let site = Site::of_coordinator_with(&home, &moved.option());
    wait_until_serving(&home);

    raise_an_alert(&home);
    wait_for_metric(&site, "webhooks_failing{host=\"127.0.0.1\"} 1");
    assert_says(
        site.page("/"),
        "The webhook at 127.0.0.1 has not received 1 event: it answered 404 Not Found.",
    );
    assert_lacks(site.page("/"), "secret");
    assert_lacks(site.metrics(), "secret");

    drop(site);
    let corrected = WebhookReceiver::answering(200);
    let site = Site::of_coordinator_with(&home, &corrected.option());
    assert_eq!(corrected.next_answered(200)["event"], "raised");
    wait_until(|| !site.page("/").contains("webhook"));
}

#[test]
fn events_keep_waiting_for_a_url_that_is_left_out_for_one_start() {
    let home = home_with_walk();
    let healthy = WebhookReceiver::answering(200);
    let failing = WebhookReceiver::answering(503);
    let both = format!("{} {}", healthy.option(), failing.option());
    let coordinator = home.coordinator_with(&both);
    wait_until_serving(&home);
    raise_an_alert(&home);
    wait_until(|| home.query::<i64>("SELECT max(delivered_event) FROM webhooks") != 0);
    drop(coordinator);

    let coordinator = home.coordinator_with(&healthy.option());
    wait_until(|| home.query::<u32>("SELECT count(host) FROM webhooks") == 1);
    drop(coordinator);

    failing.answer_with(200);
    let _coordinator = home.coordinator_with(&both);
    assert_eq!(failing.next_answered(200)["event"], "raised");
}

#[test]
fn a_receiver_that_asks_for_a_pause_gets_it() {
    let home = home_with_walk();
    let receiver = WebhookReceiver::answering(429);
    // The log can be read only once, so the database has to show that the coordinator is ready.
    let serve = format!("coordinator --listen {ANY_PORT} {}", receiver.option());
    let mut coordinator = home.start(&serve);
    wait_until(|| home.path(DATABASE).exists());
    wait_until(|| home.run("runs").status == Some(0));
    wait_until(|| home.count_rows("webhooks") > 0);

    raise_an_alert(&home);

    let pause = coordinator.wait_for_log("trying again in ");
    assert!(pause.starts_with("7200s"), "{pause}");
}

#[test]
fn https_is_delivered_only_to_a_receiver_whose_certificate_is_trusted() {
    let home = home_with_walk();
    home.succeed("setup --host 127.0.0.1 --dir keys --db unused.db");
    let receiver = WebhookReceiver::with_tls(&home);
    let site = Site::of_coordinator_with(&home, &receiver.option());
    wait_until_serving(&home);

    raise_an_alert(&home);
    wait_until(|| site.page("/").contains("certificate"));
    receiver.assert_nothing_received();
    drop(site);

    let serve = format!("coordinator --listen {ANY_PORT} {}", receiver.option());
    let mut trusting = home.command(&serve);
    let _coordinator = Process::start(trusting.env("SSL_CERT_FILE", home.path("keys/ca.crt")));
    assert_eq!(receiver.next_answered(200)["event"], "raised");
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    let serve = format!("coordinator --listen {ANY_PORT} --webhook ftp://127.0.0.1/secret");

    let refused = Home::new()
        .run(&serve)
        .expect(2, "starts with http:// or https://");

    assert_lacks(refused.stderr, "secret");
}
