//! Checks each mechanism of the timing model, on a kernel that only this mechanism should limit.

use crate::harness::{assert_near, kernel, profile};

/// A body that runs `setup` once and then `step` `times` times, in a loop that is unrolled by
/// eight.
fn repeated(setup: &str, step: &str, times: u32) -> String {
    format!(
        "   mov.u32 %r7, 0;
            {setup}
        again:
            {}
            add.u32 %r7, %r7, 8;
            setp.lt.u32 %p3, %r7, {times};
            @%p3 bra again;",
        step.repeat(8)
    )
}

fn shared_loads_ns(profile: &str, stride_words: u32) -> f64 {
    let stride_bytes = 4 * stride_words;
    let address = format!(
        "and.b32 %r1, %t, 31;
        mov.u32 %r2, tile;
        mad.lo.u32 %r1, %r1, {stride_bytes}, %r2;"
    );
    let body = repeated(&address, "ld.volatile.shared.u32 %r0, [%r1];", 40_000);
    let measurement = kernel(&body).blocks(3696).threads(256).measure(profile);
    measurement.time_ns
}

#[test]
fn bank_conflicts_cost_their_passes() {
    let slowdown = |profile| shared_loads_ns(profile, 32) / shared_loads_ns(profile, 1);
    assert_near(slowdown("h100"), 32.0, 0.05);
    assert_near(slowdown("rtx-3060"), 16.0, 0.05);
}

struct Card {
    profile: &'static str,
    sm_count: u32,
    clock_ghz: f64,
}

const H100: Card = Card {
    profile: "h100",
    sm_count: 132,
    clock_ghz: 1.98,
};
const RTX_3060: Card = Card {
    profile: "rtx-3060",
    sm_count: 28,
    clock_ghz: 1.777,
};

/// The results per clock and SM of shuffles whose width is the operand `width`.
fn shuffle_rate(card: Card, width: &str) -> f64 {
    let shuffle = format!("shfl.sync.idx.b32 %r0, %t, %t, {width}, -1;");
    let body = repeated("or.b32 %r2, %t, 31;", &shuffle, 8_000_000);
    let measurement = kernel(&body)
        .blocks(3 * card.sm_count)
        .threads(512)
        .measure(card.profile);
    let results_per_sm = 3.0 * 512.0 * 8e6;
    results_per_sm / (measurement.time_ns * card.clock_ghz)
}

#[test]
fn shuffles_run_at_the_cards_rate() {
    assert_near(shuffle_rate(RTX_3060, "31"), 16.0, 0.02);
    assert_near(shuffle_rate(H100, "31"), 32.0, 0.02);
    assert_near(shuffle_rate(H100, "%r2"), 16.0, 0.02);
}

#[test]
fn a_wide_copy_approaches_the_bandwidth() {
    let body = "
        mad.wide.u32 %d0, %i, 16, %in;
        mad.wide.u32 %d1, %i, 16, %out;
        ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%d0];
        st.global.v4.u32 [%d1], {%r0, %r1, %r2, %r3};";
    let measurement = kernel(body)
        .blocks(1 << 18)
        .threads(256)
        .buffer_words(1 << 28)
        .measure("h100");
    let moved_bytes = 2.0 * f64::from(1 << 30);
    let peak_gb_per_s = 3352.0;
    assert_near(moved_bytes / measurement.time_ns, 0.9 * peak_gb_per_s, 0.05);
}

/// The cycles that one thread of an A100 takes for each `step`.
fn a100_cycles_per_step(step: &str) -> f64 {
    let body = repeated("mov.u32 %r0, 0;", step, 8000);
    let time_ns = kernel(&body).buffer_words(1 << 26).measure("a100").time_ns;
    let clock_ghz = 1.41;
    time_ns * clock_ghz / 8000.0
}

#[test]
fn a_chain_of_loads_pays_each_latency_and_independent_loads_overlap() {
    let dram_latency = 552.0;
    let dependent = "mad.wide.u32 %d0, %r0, 4, %in; ld.global.u32 %r0, [%d0 + 4096];";
    assert_near(a100_cycles_per_step(dependent), dram_latency, 0.03);

    let independent = "add.u64 %in, %in, 4096; ld.global.u32 %r0, [%in]; add.u32 %r1, %r1, %r0;";
    assert!(a100_cycles_per_step(independent) < dram_latency / 6.0);
}

/// The time in which each thread updates its own row of a matrix.
fn row_updates_ns(profile: &str, pitch_bytes: u32) -> f64 {
    let row_start = format!("mad.wide.u32 %d0, %i, {pitch_bytes}, %out;");
    let step = "ld.global.u32 %r0, [%d0]; st.global.u32 [%d0], %r0; add.u64 %d0, %d0, 32;";
    let body = repeated(&row_start, step, 64);
    let measurement = kernel(&body)
        .blocks(16)
        .threads(256)
        .buffer_words(1 << 24)
        .measure(profile);
    measurement.time_ns
}

#[test]
fn rows_that_fall_on_few_partitions_are_slow_only_without_a_hash() {
    let slowdown = |profile| row_updates_ns(profile, 26 * 256) / row_updates_ns(profile, 25 * 256);
    assert_near(slowdown("geforce-8800-gtx"), 1.6, 0.05);
    assert_near(slowdown("a100"), 1.0, 0.05);
}

#[test]
fn the_same_launch_gives_the_same_result() {
    let case = kernel("ld.global.u32 %r0, [%from]; red.global.add.f32 [%out], %r0;")
        .blocks(5000)
        .threads(96)
        .buffer_words(480_000)
        .case();
    assert_eq!(case.measure("tesla-t4"), case.measure("tesla-t4"));
}

/// The results per clock and SM of independent instructions on a full device.
fn results_per_clock(profile_name: &str, instruction: &str) -> f64 {
    let device = profile(profile_name).device().clone();
    let body = repeated("", &instruction.repeat(16), 2000);
    let measured = kernel(&body)
        .blocks(8 * device.sm_count)
        .threads(256)
        .measure(profile_name);
    let cycles = measured.time_ns * f64::from(device.clock_mhz) / 1000.0;
    16.0 * 2000.0 * 8.0 * 256.0 / cycles
}

#[test]
fn conversions_and_halves_run_at_the_rates_of_the_programming_guide() {
    let to_double = "cvt.f64.f32 %d0, %t;";
    assert_near(results_per_clock("gtx-980", to_double), 4.0, 0.1);
    assert_near(
        results_per_clock("gtx-980", "cvt.rzi.s32.f32 %r1, %t;"),
        32.0,
        0.1,
    );
    assert_near(results_per_clock("tesla-t4", to_double), 2.0, 0.1);

    // The A100 has twice the rate for pairs of halves that it has for floats, so that issue limits them.
    let floats = results_per_clock("a100", "fma.rn.f32 %r1, %t, %t, %t;");
    let halves = results_per_clock("a100", "fma.rn.f16x2 %r1, %t, %t, %t;");
    let bfloats = results_per_clock("a100", "fma.rn.bf16x2 %r1, %t, %t, %t;");
    assert_near(floats, 64.0, 0.1);
    assert_near(halves / floats, 2.0, 0.15);
    assert_near(bfloats / floats, 1.0, 0.01);
}

#[test]
fn blocks_that_start_together_cannot_overlap_one_loop_with_the_next() {
    let load = "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%d0]; add.u64 %d0, %d0, 4325376;";
    let arithmetic = "fma.rn.f32 %r4, %r4, %r5, %r5;".repeat(330);
    let time_ns = |first: &str, second: &str| {
        let body = format!(
            "mad.wide.u32 %d0, %i, 16, %in; {} {}",
            repeated("", first, 64),
            repeated("", second, 64).replace("again", "once_more")
        );
        let launch = kernel(&body)
            .blocks(1056)
            .threads(256)
            .buffer_words(1 << 27);
        launch.measure("h100").time_ns
    };
    let loads_ns = time_ns(load, "");
    let arithmetic_ns = time_ns("", &arithmetic);

    assert_near(time_ns(load, &arithmetic), loads_ns + arithmetic_ns, 0.1);
    assert!(time_ns(&format!("{load} {arithmetic}"), "") < 0.85 * (loads_ns + arithmetic_ns));
}
