//! What a review measures again, raises and closes.

use insta::assert_snapshot;
use warpfleet_model::{AlertCause, AlertState, Reason, ReasonCode};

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
        series.first_trials(),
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
    assert!(!conclusion.regressions[0].steps[0].is_of_card);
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
    let step = &conclusion.regressions[0].steps[0];
    assert!(step.is_of_card);
    assert_eq!(step.source, CARD);
}

#[test]
fn a_large_jump_on_a_card_that_is_away_is_reported_as_unconfirmed() {
    let mut series = Series::steady(GPU);
    series.online.clear();
    series.add(NEW_CODE, 120.0);
    let conclusion = series.review(&[]);
    assert_snapshot!(summary(&conclusion), @r"
    regression on `unconfirmed in run 21`: The cause is unknown, but the code changed in the commits old..new.
    - It could not be measured again: its agent is away.
    ");
    assert!(!conclusion.regressions[0].alert.cells[0].is_confirmed);
}

#[test]
fn a_level_that_has_its_alert_raises_no_second_one_and_its_end_closes_the_first() {
    let mut series = Series::steady(GPU);
    series.add(NEW_CODE, 120.0);
    series.alert_on_last_night(100.0);
    series.add(NEW_CODE, 120.1);
    assert_snapshot!(summary(&series.review(&[])), @"nothing");

    series.add(
        Night {
            code: "fixed",
            ..USUAL
        },
        100.0,
    );
    assert_snapshot!(summary(&series.review(&[("fixed@card-a", 120.0), ("new@card-a", 120.0), ("old@card-a", 100.0)])), @"nothing");
    assert_snapshot!(summary(&series.review(&[("fixed@card-a", 100.0), ("new@card-a", 120.0), ("old@card-a", 100.0)])), @r"
    a step of -17% by code
    alert cell 1 has recovered
    ");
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
    assert_snapshot!(summary(&same_code.review(&[])), @"a step of +50% by upgrade");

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
    a step of -25% by upgrade
    ");
}

#[test]
fn going_back_to_the_last_good_launch_is_a_recovery_even_on_a_new_emulator() {
    let mut series = Series::steady(EMULATED);
    series.add(NEW_CODE, 120.0);
    series.alert_on_last_night(100.0);
    series.add(
        Night {
            source: "version 2",
            ..USUAL
        },
        125.0,
    );
    let conclusion = series.review(&[("old@emulated:h100", 125.0), ("new@emulated:h100", 150.0)]);
    assert_snapshot!(summary(&conclusion), @r"
    a step of +25% by upgrade
    a step of -17% by code
    alert cell 1 has recovered
    ");
}

#[test]
fn a_cell_that_fails_raises_one_alert_until_it_has_a_time_again() {
    let failure = Reason::new(ReasonCode::IllegalAddress, "a store is out of bounds");
    let mut series = Series::steady(GPU);
    series.add_outcome(NEW_CODE, Err(failure.clone()));
    assert_snapshot!(summary(&series.review(&[])), @r"
    failing on `illegal_address in run 21`: It newly fails: illegal address. The code changed in the commits old..new.
    - a store is out of bounds
    ");

    series.alert_on_last_night(100.0);
    series.add_outcome(NEW_CODE, Err(failure));
    assert_snapshot!(summary(&series.review(&[])), @"nothing");

    series.add(USUAL, 100.0);
    assert_snapshot!(summary(&series.review(&[])), @"alert cell 1 has recovered");
}

#[test]
fn a_kernel_that_traps_alerts_although_its_agent_was_away_before() {
    let mut series = Series::steady(GPU);
    series.add_outcome(
        USUAL,
        Err(Reason::new(ReasonCode::TargetAway, "no agent came")),
    );
    series.alert_on_last_night(100.0).alert.state = AlertState::Dismissed;
    series.add_outcome(
        NEW_CODE,
        Err(Reason::new(ReasonCode::KernelTrap, "it trapped")),
    );
    assert_snapshot!(summary(&series.review(&[])), @r"
    failing on `kernel_trap in run 22`: It newly fails: kernel trap. The code changed in the commits old..new.
    - it trapped
    alert cell 1 has recovered
    ");
}

fn code(code: &'static str) -> Night {
    Night { code, ..USUAL }
}

#[test]
fn neither_a_lucky_first_result_nor_two_fast_nights_are_a_level() {
    let mut lucky_first = Series::new(GPU);
    lucky_first.add(USUAL, 50.0);
    lucky_first.add(NEW_CODE, 100.0);
    let times_us = [("new@card-a", 100.0), ("old@card-a", 100.0)];
    assert_snapshot!(summary(&lucky_first.review(&times_us)), @"nothing");

    for fast_nights in [2, 4] {
        let mut series = Series::steady(GPU);
        for _ in 0..fast_nights {
            series.add(USUAL, 80.0);
        }
        series.add(NEW_CODE, 100.0);
        assert_eq!(summary(&series.review(&times_us)), "nothing");
    }
}

#[test]
fn a_series_second_result_can_still_show_slower_code() {
    let mut series = Series::new(GPU);
    series.add(USUAL, 100.0);
    series.add(NEW_CODE, 110.0);
    assert_snapshot!(summary(&series.review(&[("new@card-a", 110.0), ("old@card-a", 100.0)])), @r"
    regression on `commit new`: Cause: the code, in the commits old..new.
    - Beside the previous revision: 110 µs against 100 µs (+10%).
    ");
}

#[test]
fn a_faster_card_driver_or_timer_does_not_hide_slower_code() {
    let new_card = Night {
        source: SIBLING,
        ..NEW_CODE
    };
    let new_driver = Night {
        driver: "590",
        ..NEW_CODE
    };
    let new_timer = Night {
        timer: "own",
        ..NEW_CODE
    };
    for night in [new_card, new_driver, new_timer] {
        let mut series = Series::steady(GPU);
        series.online = vec![night.source];
        series.add(night, 100.0);
        let conclusion = series.review(&[
            ("new@card-a", 100.0),
            ("old@card-a", 96.0),
            ("new@card-b", 100.0),
            ("old@card-b", 96.0),
        ]);
        assert_eq!(conclusion.regressions.len(), 1);
        assert_eq!(conclusion.regressions[0].alert.topic, "commit new");
    }
}

#[test]
fn a_new_timer_alone_is_a_step_but_no_alert() {
    let mut series = Series::steady(GPU);
    series.add(
        Night {
            timer: "own",
            ..USUAL
        },
        130.0,
    );
    assert_snapshot!(summary(&series.review(&[])), @"a step of +30% by upgrade");
}

#[test]
fn a_faster_driver_does_not_close_an_alert_about_the_code() {
    let mut series = Series::steady(GPU);
    series.add(NEW_CODE, 120.0);
    series.alert_on_last_night(100.0);
    series.add(
        Night {
            code: "later",
            ..NEW_DRIVER
        },
        100.0,
    );
    let times_us = [
        ("later@card-a", 100.0),
        ("new@card-a", 100.0),
        ("old@card-a", 83.3),
    ];
    assert_snapshot!(summary(&series.review(&times_us)), @"nothing");
}

#[test]
fn a_partial_fix_lowers_the_figure_and_keeps_the_alert() {
    let mut series = Series::steady(GPU);
    series.add(NEW_CODE, 120.0);
    series.alert_on_last_night(100.0);
    series.add(code("better"), 108.0);
    let times_us = [
        ("better@card-a", 108.0),
        ("new@card-a", 120.0),
        ("old@card-a", 100.0),
    ];
    assert_snapshot!(summary(&series.review(&times_us)), @r"
    a step of -10% by code
    alert cell 1 is down to 108 µs
    ");
}

#[test]
fn the_fix_of_an_older_slowdown_does_not_close_a_newer_one_of_the_same_size() {
    let mut series = Series::steady(GPU);
    series.add(code("first"), 110.0);
    series.alert_on_last_night(100.0);
    series.add(code("second"), 121.0);
    series.alert_on_last_night(110.0);
    series.add(code("fixed"), 110.0);
    let times_us = [
        ("fixed@card-a", 110.0),
        ("second@card-a", 121.0),
        ("first@card-a", 110.0),
        ("old@card-a", 100.0),
    ];
    assert!(series.review(&times_us).recovered_cells.is_empty());
}

#[test]
fn an_unconfirmed_alert_is_confirmed_or_withdrawn_once_its_card_is_back() {
    let mut series = Series::steady(GPU);
    series.add(NEW_CODE, 120.0);
    let cell = series.alert_on_last_night(100.0);
    cell.is_confirmed = false;
    cell.is_of_launch = false;
    cell.alert.cause = Some(AlertCause::Unknown);
    series.add(NEW_CODE, 120.0);

    assert_snapshot!(summary(&series.review(&[("new@card-a", 120.0), ("old@card-a", 100.0)])), @r"
    regression on `commit new`: Cause: the code, in the commits old..new.
    - Measured again: 120 µs against 100 µs (+20%).
    - Beside the previous revision: 120 µs against 100 µs (+20%).
    ");
    assert_snapshot!(summary(&series.review(&[("new@card-a", 100.0), ("old@card-a", 100.0)])), @"alert cell 1 was a false alarm");
    series.online.clear();
    assert_snapshot!(summary(&series.review(&[])), @r"
    regression on `commit new`: Cause: the code, in the commits old..new.
    - It could not be measured again: its agent is away.
    ");
}

#[test]
fn a_new_card_that_slows_the_old_code_too_clears_the_code_and_does_not_blame_its_driver() {
    let mut series = Series::steady(GPU);
    series.online = vec![SIBLING];
    series.add(
        Night {
            source: SIBLING,
            driver: "590",
            ..NEW_CODE
        },
        110.0,
    );
    assert_snapshot!(summary(&series.review(&[("new@card-b", 110.0), ("old@card-b", 110.0)])), @r"
    regression on `run 21`: The cause is unknown, but it came with the new card card-b.
    - Measured again: 110 µs against 100 µs (+10%).
    - Beside the previous revision: 110 µs against 110 µs (0.0%).
    - Driver: 580 → 590.
    ");
}
