//! What a review measures again, raises and closes.

use insta::assert_snapshot;
use warpfleet_model::{BeforeAfter, Reason, ReasonCode};

use super::fixture::{CARD, EMULATED, GPU, Night, SIBLING, Series, USUAL, summary};

const NEW_CODE: Night = Night {
    code: "new",
    ..USUAL
};
const NEW_DRIVER: Night = Night {
    driver: "590",
    ..USUAL
};

#[test]
fn a_result_within_the_noise_is_not_measured_again() {
    let mut series = Series::steady(GPU);
    series.add(NEW_CODE, 100.4);
    assert!(series.screen().suspects.is_empty());
}

#[test]
fn the_revisions_take_turns_at_going_first_and_a_sibling_comes_last() {
    let mut series = Series::steady(GPU);
    series.online.push(SIBLING);
    series.add(NEW_CODE, 120.0);
    assert_snapshot!(
        series.describe(&series.plan(&series.screen())),
        @"new@card-a old@card-a new@card-b old@card-a new@card-a new@card-b new@card-a old@card-a new@card-b"
    );
}

#[test]
fn a_spike_that_does_not_come_back_raises_nothing() {
    let mut series = Series::steady(GPU);
    series.add(USUAL, 120.0);
    assert_snapshot!(summary(&series.review(&[("old@card-a", 100.1)])), @"nothing");
}

#[test]
fn a_kernel_that_is_slower_than_its_previous_revision_is_blamed_on_the_code() {
    let mut series = Series::steady(GPU);
    series.add(NEW_CODE, 120.0);
    let conclusion = series.review(&[("new@card-a", 120.0), ("old@card-a", 100.0)]);
    assert_snapshot!(summary(&conclusion), @r"
    regression on `commit new`: Cause: the code, in the commits old..new.
    - Measured again: 120 µs against 100 µs (+20%).
    - Beside the previous revision: 120 µs against 100 µs (+20%).
    ");
    assert_eq!(conclusion.regressions[0].levels[0].card, None);
}

#[test]
fn new_code_is_not_blamed_for_a_driver_that_slows_the_old_code_too() {
    let mut series = Series::steady(GPU);
    series.add(
        Night {
            code: "new",
            ..NEW_DRIVER
        },
        120.0,
    );
    let conclusion = series.review(&[("new@card-a", 120.0), ("old@card-a", 120.0)]);
    assert_snapshot!(summary(&conclusion), @r"
    regression on `driver 590`: Cause: the environment; the driver went from 580 to 590.
    - Measured again: 120 µs against 100 µs (+20%).
    - Beside the previous revision: 120 µs against 120 µs (0.0%).
    - Driver: 580 → 590.
    ");
}

#[test]
fn code_and_driver_each_get_an_alert_for_their_own_part() {
    let mut series = Series::steady(GPU);
    series.add(
        Night {
            code: "new",
            ..NEW_DRIVER
        },
        132.0,
    );
    let conclusion = series.review(&[("new@card-a", 132.0), ("old@card-a", 110.0)]);
    let parts: Vec<_> = conclusion
        .regressions
        .iter()
        .map(|regression| {
            let change = regression.alert.cells[0]
                .times_ns
                .unwrap()
                .relative_change();
            format!("{}: {change:.2}", regression.alert.topic)
        })
        .collect();
    assert_eq!(parts, ["commit new: 0.20", "driver 590: 0.10"]);
}

#[test]
fn a_card_is_blamed_if_its_sibling_is_as_fast_as_ever() {
    let mut series = Series::steady(GPU);
    series.online.push(SIBLING);
    series.add(USUAL, 120.0);
    let conclusion = series.review(&[("old@card-a", 120.0), ("old@card-b", 100.0)]);
    assert_snapshot!(summary(&conclusion), @r"
    regression on `card card-a`: Cause: this one GPU, card-a.
    - Measured again: 120 µs against 100 µs (+20%).
    - On card-b, another of its model: 100 µs.
    ");
    assert_eq!(
        conclusion.regressions[0].levels[0].card.as_deref(),
        Some(CARD)
    );
}

#[test]
fn a_large_jump_on_a_card_that_is_away_is_reported_as_unconfirmed() {
    let mut series = Series::steady(GPU);
    series.online.clear();
    series.add(NEW_CODE, 120.0);
    let conclusion = series.review(&[]);
    assert_snapshot!(summary(&conclusion), @r"
    regression on `commit new`: Cause: the code, in the commits old..new.
    - It could not be measured again: its agent is away.
    ");
    assert!(!conclusion.regressions[0].alert.cells[0].is_confirmed);
}

#[test]
fn a_level_that_has_its_alert_raises_no_second_one_and_its_end_closes_the_first() {
    let mut series = Series::steady(GPU);
    series.add(NEW_CODE, 120.0);
    series.alert_on_last_night(Some(BeforeAfter {
        before: 100.0,
        after: 120.0,
    }));
    series.add(NEW_CODE, 120.1);
    assert_snapshot!(summary(&series.review(&[])), @"nothing");

    series.add(
        Night {
            code: "fixed",
            ..USUAL
        },
        100.0,
    );
    assert_snapshot!(summary(&series.review(&[("fixed@card-a", 120.0)])), @"nothing");
    assert_snapshot!(summary(&series.review(&[("fixed@card-a", 100.0)])), @"alert cell 1 has recovered");
}

#[test]
fn small_emulated_steps_add_up() {
    let mut series = Series::steady(EMULATED);
    series.add(
        Night {
            code: "first",
            ..USUAL
        },
        100.6,
    );
    assert_snapshot!(summary(&series.review(&[])), @"nothing");

    series.add(
        Night {
            code: "second",
            ..USUAL
        },
        101.2,
    );
    assert_snapshot!(summary(&series.review(&[])), @"regression on `commit second`: Cause: the code, in the commits old..second.");
}

#[test]
fn a_new_emulator_is_no_regression_but_does_not_hide_one() {
    let mut same_code = Series::steady(EMULATED);
    same_code.add(
        Night {
            source: "version 2",
            ..USUAL
        },
        150.0,
    );
    assert!(same_code.screen().suspects.is_empty());

    let mut new_code = Series::steady(EMULATED);
    new_code.add(
        Night {
            source: "version 2",
            ..NEW_CODE
        },
        90.0,
    );
    let conclusion = new_code.review(&[("new@emulated:h100", 90.0), ("old@emulated:h100", 75.0)]);
    assert_snapshot!(summary(&conclusion), @r"
    regression on `commit new`: Cause: the code, in the commits old..new.
    - Beside the previous revision: 90.0 µs against 75.0 µs (+20%).
    ");
}

#[test]
fn going_back_to_the_last_good_launch_is_a_recovery_even_on_a_new_emulator() {
    let mut series = Series::steady(EMULATED);
    series.add(NEW_CODE, 120.0);
    series.alert_on_last_night(Some(BeforeAfter {
        before: 100.0,
        after: 120.0,
    }));
    series.add(
        Night {
            source: "version 2",
            ..USUAL
        },
        125.0,
    );
    let conclusion = series.review(&[("old@emulated:h100", 125.0), ("new@emulated:h100", 150.0)]);
    assert_snapshot!(summary(&conclusion), @"alert cell 1 has recovered");
}

#[test]
fn a_cell_that_fails_raises_one_alert_until_it_has_a_time_again() {
    let failure = Reason::new(ReasonCode::IllegalAddress, "a store is out of bounds");
    let mut series = Series::steady(GPU);
    series.add_outcome(NEW_CODE, Err(failure.clone()));
    assert_snapshot!(summary(&series.review(&[])), @r"
    failing on `illegal_address in run 21`: It newly fails: illegal address.
    - a store is out of bounds
    ");

    series.alert_on_last_night(None);
    series.add_outcome(NEW_CODE, Err(failure));
    assert_snapshot!(summary(&series.review(&[])), @"nothing");

    series.add(USUAL, 100.0);
    assert_snapshot!(summary(&series.review(&[])), @"alert cell 1 has a time again");
}
