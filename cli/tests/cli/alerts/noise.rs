//! On a measured card, real changes raise alerts and noise does not.

use serde_json::{Value, json};

use crate::harness::*;

/// A fleet of one card, which has had some quiet nights of `walk.toml`.
struct OneCard {
    card: PretendGpu,
    coordinator: Coordinator,
    home: Home,
}

impl OneCard {
    #[track_caller]
    fn after_quiet_nights(nights: usize) -> Self {
        let fleet = Self::start("");
        fleet.home.assert_no_alert_after(nights, "walk.toml");
        fleet
    }

    fn start(coordinator_options: &str) -> Self {
        let home = home_with_walk();
        let coordinator = home.coordinator_with(coordinator_options);
        let card = PretendGpu::start(&coordinator.url, "Real", 1);
        Self {
            card,
            coordinator,
            home,
        }
    }
}

fn is_every_target_offline(fleet: &Value) -> bool {
    items(&fleet["targets"])
        .iter()
        .all(|target| target["online"] == false)
}

/// Lets a card serve some quiet nights alone, and waits until it has left.
#[track_caller]
fn serve_quiet_nights(home: &Home, card: PretendGpu, nights: usize) {
    home.assert_no_alert_after(nights, "walk.toml");
    drop(card);
    home.poll("targets", is_every_target_offline);
}

#[test]
fn cells_that_move_between_unequal_cards_cause_nothing_and_hide_no_slower_kernel() {
    let home = home_with_walk();
    let coordinator = home.coordinator_with("--lease-timeout 2s");
    let url = &coordinator.url;

    serve_quiet_nights(&home, PretendGpu::start(url, "Real", 1), 12);
    let slower_card = PretendGpu::start(url, "Real", 2);
    slower_card.state().slowdown = 1.02;
    serve_quiet_nights(&home, slower_card, 12);
    serve_quiet_nights(&home, PretendGpu::start(url, "Real", 1), 4);
    assert_eq!(home.json("changes"), json!({"changes": []}));

    let _third_card = PretendGpu::start(url, "Real", 3);
    home.remove_padding();
    assert_eq!(home.only_alert_after(1, "walk.toml")["cause"], "code");
}

#[test]
fn a_spike_is_measured_again_and_forgotten_but_fallen_clocks_are_not() {
    let OneCard { home, card, .. } = &OneCard::after_quiet_nights(3);

    // The spikes hit the night's two results, and one of the confirmation's three rounds.
    card.state().spikes = vec![1.3; 4];
    home.assert_no_alert_after(1, "walk.toml");
    let newest_run = &home.json("runs")["runs"][0];
    assert_eq!(newest_run["name"], "confirmation of run 4");
    assert_eq!(home.json("results")["run"], 4);
    home.assert_no_alert_after(8, "walk.toml");

    card.state().slowdown = 1.05;
    card.set_fact("sm_clock_mhz", "1330");
    let alert = home.only_alert_after(1, "walk.toml");
    assert_says(
        &alert["summary"],
        "the SM clock went from 1400 to 1330 MHz.",
    );
}

#[test]
fn a_step_that_drowns_in_the_noise_of_one_night_is_found_by_its_second() {
    let OneCard { home, card, .. } = &OneCard::start("");
    card.state().noise = 0.026;
    let good = home.commit();
    home.assert_no_alert_after(40, "walk.toml");

    // The noise ends, so that no night can give the step away by chance.
    card.state().noise = 0.0;
    home.remove_padding();
    let bad = home.commit();
    home.alerts_after(1, "walk.toml");

    home.commit();
    let alert = home.only_alert_after(1, "walk.toml");
    assert_eq!(alert["cause"], "code");
    assert_eq!(alert["commit_before"], good);
    assert_eq!(alert["commit_after"], bad);
    assert_eq!(alert["cell_count"], 2);
}

#[test]
fn what_cannot_be_measured_again_says_so() {
    let OneCard { home, card, .. } = &OneCard::start("--confirmation-budget 0");
    home.assert_no_alert_after(3, "walk.toml");

    card.state().slowdown = 1.2;

    let alert = home.only_alert_after(1, "walk.toml");
    assert_says(&alert["summary"], "The cause is unknown. Not confirmed");
    insta::assert_snapshot!(
        alert["evidence"],
        @r#"["It could not be measured again: the budget ran out."]"#
    );
    assert_eq!(alert["confirmed"], false);
}

#[test]
fn a_measured_drift_is_one_alert_that_shows_its_whole_size() {
    let OneCard { home, card, .. } = &OneCard::start("");
    let one_cell = "walk.toml --axis blocks=200";
    home.assert_no_alert_after(15, one_cell);

    for night in 1..=30 {
        card.state().slowdown = 1.0 + 0.008 * f64::from(night);
        home.alerts_after(1, one_cell);
    }

    let cell = &home.only_alert_after(8, one_cell)["cells"][0];
    let growth = number(&cell["after_ns"]) / number(&cell["before_ns"]);
    assert_within(growth, 1.21..1.25);
}

#[test]
fn two_fast_nights_are_no_level_unless_the_code_made_them_so() {
    let OneCard { home, card, .. } = &OneCard::start("");
    home.remove_padding();
    home.assert_no_alert_after(12, "walk.toml");
    card.state().slowdown = 0.5;
    home.assert_no_alert_after(2, "walk.toml");
    card.state().slowdown = 1.0;
    home.assert_no_alert_after(3, "walk.toml");

    home.restore_padding();
    home.assert_no_alert_after(2, "walk.toml");
    home.remove_padding();
    assert_eq!(home.only_alert_after(1, "walk.toml")["cause"], "code");
}

#[test]
fn a_neighbour_on_the_gpu_alerts_only_once_it_has_stayed() {
    let OneCard { home, card, .. } = &OneCard::after_quiet_nights(8);

    card.state().slowdown = 1.5;
    card.state().disturbance = Some("another process used the GPU".into());

    home.assert_no_alert_after(2, "walk.toml");
    let alert = home.only_alert_after(1, "walk.toml");
    assert_says(
        &alert["evidence"],
        "disturbed: another process used the GPU",
    );
}

#[test]
fn a_review_that_a_restart_cut_short_waits_for_the_card() {
    let OneCard {
        home,
        coordinator,
        card,
    } = OneCard::after_quiet_nights(3);
    card.state().spikes = vec![1.3; 2];
    home.assert_no_alert_after(1, "walk.toml");

    drop(coordinator);
    drop(card);
    home.sql("UPDATE runs SET awaits_review = 1 WHERE id = 4");
    let coordinator = home.coordinator();
    let _card = PretendGpu::start(&coordinator.url, "Real", 1);

    home.assert_no_alert_after(1, "walk.toml");
    assert_eq!(home.json("alerts --all"), json!({"alerts": []}));
}

#[test]
fn a_small_step_alerts_only_if_something_explains_it() {
    let OneCard { home, card, .. } = &OneCard::after_quiet_nights(12);

    card.state().slowdown = 1.013;
    home.assert_no_alert_after(12, "walk.toml");
    assert_eq!(items(&home.json("changes")["changes"]).len(), 2);

    card.state().slowdown = 1.013 * 1.013;
    card.set_fact("driver", "560.28");
    let alert = home.only_alert_after(1, "walk.toml");
    assert_eq!(alert["cause"], "environment");
}
