//! The emulator is as accurate as its page says, and computes what a GPU did.

use warpfleet_validation::accuracy::{Accuracy, Errors, REQUESTS, TRANSACTIONS, WAVEFRONTS};
use warpfleet_validation::cells::Set;
use warpfleet_validation::outputs;

#[test]
#[ignore = "needs NVRTC 12.9"]
fn the_documented_tables_are_current_and_the_held_out_kernels_within_their_aims() {
    let accuracy = Accuracy::find().unwrap();
    for table in accuracy.tables().unwrap() {
        assert!(
            include_str!("../../../../docs/emulator.md").contains(&table),
            "docs/emulator.md should now have:\n{table}"
        );
    }
    let (_, held_out) = accuracy
        .sets
        .iter()
        .find(|(set, _)| *set == Set::HeldOut)
        .unwrap();
    for (figures, aim) in [
        (&["time_ns"][..], 0.15),
        (&REQUESTS, 0.02),
        (&TRANSACTIONS, 0.02),
        (&WAVEFRONTS, 0.1),
    ] {
        assert!(Errors::of(held_out, figures).mean <= aim, "{figures:?}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn outputs_are_those_of_a_gpu() {
    let (compared, differences) = outputs::compare().unwrap();
    assert!(compared > 100 && differences.is_empty(), "{differences:#?}");
}
