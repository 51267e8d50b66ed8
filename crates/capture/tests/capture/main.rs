//! Captures a program through the real injected library, on a pretend driver.
#![allow(clippy::unwrap_used)]

mod harness;

use std::fs;

use insta::assert_snapshot;
use warpfleet_model::ReasonCode;

use crate::harness::{Capture, KERNELS, Options};

#[test]
#[ignore = "needs a C++ compiler, NVRTC, and nvcc with CUPTI's headers in WARPFLEET_TEST_NVCC"]
fn each_kernel_is_written_with_a_check_or_is_named_with_the_cause() {
    let capture = Capture::of(Options::all());

    assert_eq!(capture.status, Some(7));
    assert_snapshot!(capture.summary(), @r#"
    in_one_allocation 40% x1: checked
    walk 20% x1: checked
    in_place 15% x6: checked
    nudge 8% x1: checked
    first_writer 6% x1: checked
    second_writer 5% x1: checked
    up_to_end 2% x1: checked
    with_loss 2% x1: checked
    from_host 1% x1: it is given the host's memory, and its replay fails
    idle 1% x1: not all that it writes is checked, since the launch changed nothing in memory
    clear 0% x1: checked
    "#);
    assert!(!capture.home.path().join("capture/from_host.toml").exists());
    assert_snapshot!(capture.file("in_one_allocation"), @r#"
    # Captured from program on emulated:a100. The files under data/ hold that program's data.
    name = "in_one_allocation"
    source = ["code/HASH.cubin", "code/HASH.ptx"]
    kernel = "in_one_allocation"
    grid = [2]
    block = [64]
    shared_bytes = 64
    carve_out = 25
    args = [
      { name = "arg0", fields = [
        { name = "at0", type = "i32", value = [128, 0] },
        { name = "at8", buffer = "memory1", offset = 1024 },
        { name = "at16", buffer = "memory1", offset = 64 },
      ] },
    ]
    buffers = [
      { name = "memory1", type = "u8", length = 1600, fill = "data/HASH-u8.npy" },
    ]
    constants = [
      { name = "factors", type = "u8", length = 16, fill = "data/HASH-u8.npy" },
    ]

    [[check.expected.memory1]]
    file = "data/HASH-f32.npy"
    offset = 64
    type = "f32" # guessed from the values
    absolute = 9.75e-4
    relative = 1e-4
    "#);
    assert!(capture.file("in_place").contains("refill = true"));
    assert!(capture.file("walk").contains("pointers = ["));
    assert!(!capture.file("second_writer").contains("refill"));
    // Its first output had the same values before the launch.
    assert_eq!(
        capture
            .file("with_loss")
            .matches("[[check.expected")
            .count(),
        2
    );
}

#[test]
#[ignore = "needs a C++ compiler, NVRTC, and nvcc with CUPTI's headers in WARPFLEET_TEST_NVCC"]
fn the_most_costly_kernels_are_taken_up_to_a_share() {
    let capture = Capture::of(Options {
        share: 0.5,
        ..Options::all()
    });
    assert_snapshot!(capture.summary(), @r#"
    in_one_allocation 40% x1: checked
    walk 20% x1: checked
    "#);
}

#[test]
#[ignore = "needs a C++ compiler, NVRTC, and nvcc with CUPTI's headers in WARPFLEET_TEST_NVCC"]
fn a_launch_is_chosen_by_name_and_occurrence() {
    let mut options = Options::kernel("IN_PL*");
    options.selection.occurrence = Some(4);
    let capture = Capture::of(options);

    assert_snapshot!(capture.summary(), @"in_place 15% x6: checked");
    assert!(capture.file("in_place").contains("value = 3.25"));
}

#[test]
#[ignore = "needs a C++ compiler, NVRTC, and nvcc with CUPTI's headers in WARPFLEET_TEST_NVCC"]
fn a_run_of_launches_is_one_benchmark() {
    let run = |launches| {
        let mut options = Options::kernel("in_place");
        options.selection.occurrence = Some(5);
        options.selection.run_launches = Some(launches);
        Capture::of(options)
    };

    let capture = run(4);
    assert_snapshot!(capture.summary(), @"in_place-and-3-more 19% x4: checked");
    assert_eq!(
        capture
            .file("in_place-and-3-more")
            .matches("[[calls]]")
            .count(),
        4
    );
    assert_snapshot!(run(100).summary(), @"in_place-and-99-more 30% x100: the program ended after 10 of the 100 launches");
}

#[test]
#[ignore = "needs a C++ compiler, NVRTC, and nvcc with CUPTI's headers in WARPFLEET_TEST_NVCC"]
fn the_files_stay_below_their_limit() {
    assert_snapshot!(Capture::of(Options { max_bytes: 1000, ..Options::kernel("in_one*") }).summary(), @"in_one_allocation 40% x1: it reaches more memory than the limit of 1000 B; raise --max-size");

    let capture = Capture::of(Options {
        max_bytes: 5000,
        ..Options::kernel("in_one*")
    });
    assert_snapshot!(capture.summary(), @"in_one_allocation 40% x1: the files would pass the limit of 4.9 KiB; choose fewer kernels, or raise --max-size");
    assert!(
        !capture
            .home
            .path()
            .join("capture/in_one_allocation.toml")
            .exists()
    );
}

/// `second_writer` changed nothing in the program, and `nudge` less than the usual tolerance.
#[test]
#[ignore = "needs a C++ compiler, NVRTC, and nvcc with CUPTI's headers in WARPFLEET_TEST_NVCC"]
fn a_benchmark_follows_its_source_and_notices_a_kernel_that_no_longer_works() {
    let capture = Capture::of(Options {
        source: Some(KERNELS.into()),
        ..Options::all()
    });
    assert!(capture.file("walk").contains("source = \"../kernels.cu\""));
    let edit = |text: String| fs::write(capture.home.path().join("kernels.cu"), text).unwrap();

    edit(KERNELS.replace("in[OWN] / 3", "in[OWN] * 0.333333f"));
    assert!(capture.run("second_writer").unwrap().checked);

    edit(
        KERNELS
            .replace(") { ", ") { return; ")
            .replace("node->visits++", "0"),
    );
    for name in [
        "in_one_allocation",
        "in_place",
        "nudge",
        "second_writer",
        "up_to_end",
        "walk",
    ] {
        assert_eq!(
            capture.run(name).unwrap_err().code,
            ReasonCode::WrongOutput,
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs a C++ compiler, NVRTC, and nvcc with CUPTI's headers in WARPFLEET_TEST_NVCC"]
fn a_source_with_another_kernel_than_the_programs_is_not_followed() {
    let source = KERNELS.replace("0.5f + step", "0.5f - step");
    let capture = Capture::of(Options {
        source: Some(source),
        ..Options::kernel("in_place")
    });

    assert_snapshot!(capture.summary(), @"in_place 15% x6: it keeps the program's code, and does not follow its source: its benchmark fails: wrong output in 64 of 64 elements: arg0[0] is 0.5, expected 1.0");
    assert!(capture.run("in_place").unwrap().checked);
}
