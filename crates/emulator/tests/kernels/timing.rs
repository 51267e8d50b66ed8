//! Each mechanism of the model, on a kernel that it alone should limit.

use crate::harness::{assert_near, case};

/// Runs `step` so many times, in groups of eight.
fn repeated(before: &str, step: &str, times: u32) -> String {
    format!(
        "{before} again: {} add.u32 %r7, %r7, 8; setp.lt.u32 %p3, %r7, {times}; @%p3 bra again;",
        step.repeat(8)
    )
}

fn time_ns(profile: &str, blocks: u32, threads: u32, length: u64, body: &str) -> f64 {
    case(blocks, threads, length, &format!("mov.u32 %r7, 0; {body}"))
        .measure(profile)
        .time_ns
}

#[test]
fn bank_conflicts_cost_their_passes() {
    let time = |profile, stride: u32| {
        let address = format!(
            "and.b32 %r1, %t, 31; mov.u32 %r2, tile; mad.lo.u32 %r1, %r1, {}, %r2;",
            4 * stride
        );
        time_ns(
            profile,
            3696,
            256,
            1,
            &repeated(&address, "ld.volatile.shared.u32 %r0, [%r1];", 40_000),
        )
    };
    assert_near(time("h100", 32) / time("h100", 1), 32.0, 0.05);
    assert_near(time("rtx-3060", 32) / time("rtx-3060", 1), 16.0, 0.05);
}

#[test]
fn shuffles_run_at_the_cards_rate() {
    let per_clock_and_sm = |profile, sms: u32, ghz: f64, limits| {
        let body = repeated(
            "or.b32 %r2, %t, 31;",
            &format!("shfl.sync.idx.b32 %r0, %t, %t, {limits}, -1;"),
            8_000_000,
        );
        3.0 * 512.0 * 8e6 / (time_ns(profile, 3 * sms, 512, 1, &body) * ghz)
    };
    assert_near(per_clock_and_sm("rtx-3060", 28, 1.777, "31"), 16.0, 0.02);
    assert_near(per_clock_and_sm("h100", 132, 1.98, "31"), 32.0, 0.02);
    assert_near(per_clock_and_sm("h100", 132, 1.98, "%r2"), 16.0, 0.02);
}

#[test]
fn a_wide_copy_approaches_the_bandwidth() {
    let body = "mad.wide.u32 %d0, %i, 16, %in; mad.wide.u32 %d1, %i, 16, %out;
        ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%d0]; st.global.v4.u32 [%d1], {%r0, %r1, %r2, %r3};";
    assert_near(
        2.0 * f64::from(1 << 30) / time_ns("h100", 1 << 18, 256, 1 << 28, body),
        0.9 * 3352.0,
        0.05,
    );
}

#[test]
fn a_chain_of_loads_pays_each_latency_and_independent_loads_overlap() {
    let cycles = |step: &str| {
        time_ns(
            "a100",
            1,
            1,
            1 << 26,
            &repeated("mov.u32 %r0, 0;", step, 8000),
        ) * 1.41
            / 8000.0
    };
    assert_near(
        cycles("mad.wide.u32 %d0, %r0, 4, %in; ld.global.u32 %r0, [%d0 + 4096];"),
        552.0,
        0.03,
    );
    assert!(
        cycles("add.u64 %in, %in, 4096; ld.global.u32 %r0, [%in]; add.u32 %r1, %r1, %r0;")
            < 552.0 / 6.0
    );
}

#[test]
fn rows_that_fall_on_few_partitions_are_slow_only_without_a_hash() {
    let slowdown = |profile| {
        let time = |pitch: u32| {
            let step = "ld.global.u32 %r0, [%d0]; st.global.u32 [%d0], %r0; add.u64 %d0, %d0, 32;";
            time_ns(
                profile,
                16,
                256,
                1 << 24,
                &repeated(&format!("mad.wide.u32 %d0, %i, {pitch}, %out;"), step, 64),
            )
        };
        time(26 * 256) / time(25 * 256)
    };
    assert_near(slowdown("geforce-8800-gtx"), 1.6, 0.05);
    assert_near(slowdown("a100"), 1.0, 0.05);
}

#[test]
fn the_same_launch_gives_the_same_result() {
    let case = case(
        5000,
        96,
        480_000,
        "ld.global.u32 %r0, [%from]; red.global.add.f32 [%out], %r0;",
    );
    assert_eq!(case.measure("tesla-t4"), case.measure("tesla-t4"));
}
