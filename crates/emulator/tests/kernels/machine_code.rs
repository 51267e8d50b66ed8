//! Checks that a kernel is priced from the summary of its machine code, where its module has one.

use warpfleet_model::Measurement;
use warpfleet_ptx::{Control, MachineCode, MachineKind, MachineLoop, MachineStep};

use crate::harness::{assert_near, kernel};

const ITERATIONS: u64 = 64;
const BODY: &str = "
    mov.u32 %r1, tile;
    again:
        ld.shared.u32 %r2, [%r1];
        ld.shared.u32 %r3, [%r1 + 400];
        ld.global.u32 %r4, [%from];
        fma.rn.f32 %r5, %r2, %r3, %r4;
        add.u32 %r1, %r1, 4;
        add.u32 %r0, %r0, 1;
        setp.lt.u32 %p0, %r0, 64;
        @%p0 bra again;
    ret;";

// The positions of instructions, after the prologue's nine.
const FIRST_SHARED_LOAD: u32 = 10;
const GLOBAL_LOAD: u32 = 12;
const MULTIPLY_ADD: u32 = 13;
const BRANCH: u32 = 17;

/// A stall of one cycle, with no scoreboard.
const PLAIN: u32 = 0x7f1;
const COUNTED_ON_FIRST_SCOREBOARD: u32 = 0x711;
const WAITS_FOR_FIRST_SCOREBOARD: u32 = PLAIN | 1 << 11;

fn step(from: u32, kind: MachineKind, control: u32) -> MachineStep {
    MachineStep {
        from: Some(from),
        kind,
        control: Control(control),
        starts_block: false,
        register_conflicts: 0,
    }
}

fn steps(from: u32, kind: MachineKind, count: usize) -> Vec<MachineStep> {
    vec![step(from, kind, PLAIN); count]
}

/// A loop with eight copies of the body, which has wide loads for the first shared load and none for the second.
fn unrolled() -> Vec<MachineStep> {
    [
        steps(FIRST_SHARED_LOAD, MachineKind::SharedLoad(16), 2),
        steps(GLOBAL_LOAD, MachineKind::GlobalAccess, 8),
        steps(MULTIPLY_ADD, MachineKind::Float, 8),
        steps(BRANCH, MachineKind::Other, 1),
    ]
    .concat()
}

fn measure(profile: &str, bodies: Vec<Vec<MachineStep>>) -> Measurement {
    measure_kernel(BODY, profile, bodies)
}

fn measure_kernel(ptx: &str, profile: &str, bodies: Vec<Vec<MachineStep>>) -> Measurement {
    let loops = bodies.into_iter().map(|body| MachineLoop {
        branch: Some(BRANCH),
        body,
    });
    let code = MachineCode {
        kernel: "k".into(),
        architecture: 90,
        straight: [
            steps(0, MachineKind::Other, 5),
            steps(BRANCH + 1, MachineKind::Other, 1),
        ]
        .concat(),
        loops: loops.collect(),
    };
    let comment = code.to_comment();
    kernel(ptx)
        .declarations(&comment)
        .buffer_words(1 << 20)
        .case()
        .measure(profile)
}

#[test]
fn a_loop_is_priced_from_its_version_with_the_most_copies() {
    let remainder = [
        steps(FIRST_SHARED_LOAD, MachineKind::SharedLoad(4), 1),
        steps(GLOBAL_LOAD, MachineKind::GlobalAccess, 1),
        steps(MULTIPLY_ADD, MachineKind::Integer, 40),
    ]
    .concat();
    let measured = measure("h100", vec![remainder, unrolled()]);
    assert_eq!(
        &**measured.environment.get("priced_from").unwrap(),
        "machine code"
    );
    assert_eq!(measured.counters["shared_load_requests"], ITERATIONS / 4);
    assert_eq!(measured.counters["instructions"], 6 + ITERATIONS / 8 * 19);
}

/// The cycles that each iteration takes on an H100, with one warp.
fn cycles_per_iteration(ptx: &str, mut body: Vec<MachineStep>) -> f64 {
    body.push(step(BRANCH, MachineKind::Other, PLAIN));
    let empty_ns = kernel("").measure("h100").time_ns;
    (measure_kernel(ptx, "h100", vec![body]).time_ns - empty_ns) * 1.98 / ITERATIONS as f64
}

#[test]
fn a_warp_takes_as_long_as_the_stalls_in_its_code() {
    let with_stalls_of = |cycles: u32| {
        let mut body = steps(GLOBAL_LOAD, MachineKind::GlobalAccess, 1);
        body.extend([step(MULTIPLY_ADD, MachineKind::Float, PLAIN - 1 + cycles); 100]);
        cycles_per_iteration(BODY, body)
    };
    assert_near(with_stalls_of(14) - with_stalls_of(10), 400.0, 0.03);
}

#[test]
fn loads_overlap_only_as_far_as_the_code_issues_them_together() {
    let streaming = BODY.replace("add.u32 %r1, %r1, 4;", "add.u64 %from, %from, 4096;");
    let in_rounds_of = |loads: usize| {
        let mut round = vec![
            step(
                GLOBAL_LOAD,
                MachineKind::GlobalAccess,
                COUNTED_ON_FIRST_SCOREBOARD
            );
            loads
        ];
        round.extend(vec![
            step(
                MULTIPLY_ADD,
                MachineKind::Float,
                WAITS_FOR_FIRST_SCOREBOARD
            );
            loads
        ]);
        cycles_per_iteration(&streaming, round.repeat(8 / loads))
    };
    // One read from DRAM takes 687 cycles, and the slowest of several a little longer.
    assert_near(in_rounds_of(1), 687.0, 0.05);
    assert_near(in_rounds_of(2), 1.06 * 687.0 / 2.0, 0.05);
    assert_near(in_rounds_of(8), 1.2 * 687.0 / 8.0, 0.1);
}

#[test]
fn a_block_that_calls_a_subroutine_keeps_its_estimates() {
    let instructions_with = |copies| {
        let body = [
            steps(GLOBAL_LOAD, MachineKind::GlobalAccess, copies),
            steps(MULTIPLY_ADD, MachineKind::Call, 1),
        ]
        .concat();
        measure("h100", vec![body]).counters["instructions"]
    };
    assert!(instructions_with(1) >= 4 * ITERATIONS);
    assert_eq!(instructions_with(8), instructions_with(1));
}

#[test]
fn another_architecture_keeps_the_estimates() {
    let measured = measure("a100", vec![unrolled()]);
    assert_eq!(&**measured.environment.get("priced_from").unwrap(), "PTX");
    assert_eq!(measured.counters, kernel(BODY).measure("a100").counters);
}

#[test]
fn a_summary_of_nonsense_still_gives_a_time() {
    let nonsense = [
        steps(u32::MAX, MachineKind::Float, 3000),
        steps(FIRST_SHARED_LOAD, MachineKind::SharedLoad(0), 0),
        steps(FIRST_SHARED_LOAD, MachineKind::SharedLoad(255), 3000),
        steps(FIRST_SHARED_LOAD + 1, MachineKind::SharedLoad(1), 0),
        steps(GLOBAL_LOAD, MachineKind::GlobalAccess, 0),
        (0..3000)
            .map(|bits| step(GLOBAL_LOAD, MachineKind::GlobalAccess, bits * 43))
            .collect(),
        steps(MULTIPLY_ADD, MachineKind::LocalStore(255), 3000),
    ]
    .concat();
    assert!(
        measure("h100", vec![nonsense, Vec::new()])
            .time_ns
            .is_finite()
    );
}
