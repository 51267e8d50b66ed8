//! Which configuration of a tuning axis stands for its series.

use warpfleet_model::{Axes, Presentation, ResultId, ResultStatus};
use warpfleet_store::results::{Cursor, RankedResult, UnassignedResult};

use crate::tracking::review::decide::{Placement, TuningWinners};

fn axes(n: i64, tile: i64) -> Axes {
    Axes::from_json(&format!(r#"{{"n": {n}, "tile": {tile}}}"#)).unwrap()
}

/// For `n=1`, the tile 32 has beaten the tile 16. For any other `n`, no tile has a time.
fn winners() -> TuningWinners {
    let mut winners = TuningWinners::new(vec![Presentation {
        name: "matmul".into(),
        description: String::new(),
        show: Vec::new(),
        slowdown_across: Vec::new(),
        threshold: 0.01,
        earlier_axes: Axes::default(),
        tuning: vec!["tile".into()],
        declared_axes: None,
        program: None,
    }]);
    for tile in [16, 32] {
        winners.replace_with(RankedResult {
            id: ResultId(tile),
            benchmark: "matmul".into(),
            axes: axes(1, tile),
            method: "cold".into(),
            target_position: 0,
        });
    }
    winners
}

fn place(n: i64, tile: i64, status: ResultStatus) -> String {
    let result = UnassignedResult {
        id: ResultId(tile),
        cursor: Cursor::default(),
        declared_as: "matmul".into(),
        benchmark: "matmul".into(),
        axes: axes(n, tile),
        method: "cold".into(),
        target_position: 0,
        target: "gpu:h100".into(),
        status,
        threshold: 0.01,
    };
    match winners().place(&result) {
        None => "in no series".into(),
        Some(Placement {
            axes,
            is_point: false,
            ..
        }) => format!("in {axes}, without a point"),
        Some(Placement { axes, best, .. }) => format!("a point of {axes}, with {}", best.unwrap()),
    }
}

#[test]
fn only_the_fastest_configuration_becomes_a_point() {
    assert_eq!(
        place(1, 32, ResultStatus::Ok),
        "a point of n=1, with tile=32"
    );
    assert_eq!(place(1, 16, ResultStatus::Ok), "in n=1, without a point");
}

#[test]
fn a_skipped_configuration_is_a_loss_only_if_no_other_one_runs() {
    assert_eq!(place(1, 64, ResultStatus::Skipped), "in no series");
    assert_eq!(
        place(2, 64, ResultStatus::Skipped),
        "in n=2, without a point"
    );
}

#[test]
fn a_failed_configuration_has_a_series_of_its_own() {
    assert_eq!(
        place(1, 64, ResultStatus::Failed),
        "in n=1 tile=64, without a point"
    );
}
