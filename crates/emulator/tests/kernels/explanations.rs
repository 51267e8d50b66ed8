//! Checks that an explanation names the line, the cause and the cure of what makes a kernel slow.

use insta::assert_snapshot;
use warpfleet_emulator::{CallExplanation, FindingKind};

use crate::harness::{Kernel, kernel};

fn explain(profile: &str, kernel: Kernel) -> CallExplanation {
    let case = kernel
        .declarations(".file 1 \"k.cu\"")
        .buffer_words(1 << 26)
        .case();
    case.explain(profile).calls.remove(0)
}

fn on_full_device(body: &str) -> Kernel<'_> {
    kernel(body).blocks(1056).threads(256)
}

/// The findings about a kernel that runs `setup` once and then `step` a thousand times.
fn findings_of_loop(profile: &str, setup: &str, step: &str) -> String {
    let body = format!(
        "   {setup}
        again:
            {step}
            add.u32 %r0, %r0, 1;
            setp.lt.u32 %p0, %r0, 1000;
            @%p0 bra again;"
    );
    findings(&explain(profile, on_full_device(&body)))
}

fn findings(call: &CallExplanation) -> String {
    let mut text = String::new();
    for finding in &call.findings {
        text += &format!("{:?} in {}\n", finding.kind, finding.what);
        text += &format!("  cause: {}\n", finding.cause);
        text += &format!("  cure: {}\n", finding.cure);
    }
    text
}

#[test]
fn a_bank_conflict_has_its_line_its_share_and_its_cure() {
    let body = "
            and.b32 %r1, %t, 31;
            mov.u32 %r2, tile;
            mad.lo.u32 %r1, %r1, 128, %r2;
        .loc 1 13 1
        again:
            ld.volatile.shared.u32 %r3, [%r2];
        .loc 1 14 1
            ld.volatile.shared.u32 %r3, [%r1];
            add.u32 %r0, %r0, 1;
            setp.lt.u32 %p0, %r0, 4000;
            @%p0 bra again;";
    let call = explain("h100", on_full_device(body));
    assert_snapshot!(findings(&call), @r"
    BankConflict in shared load of `tile`
      cause: 32-way bank conflict: lanes are 128 bytes apart
      cure: pad each row by one word
    ");

    let finding = &call.findings[0];
    assert_eq!(finding.place.file.as_deref(), Some("k.cu"));
    assert_eq!(finding.place.line, Some(14));
    assert!((0.94..0.98).contains(&finding.share_of_time), "{finding:?}");
    assert_eq!(call.resources[0].resource, "load/store unit");
}

const LANE_IN_ROW: &str =
    "and.b32 %r1, %t, 31; mov.u32 %r2, tile; mad.lo.u32 %r1, %r1, ROW_BYTES, %r2;";

fn in_a_loop(setup: &str, step: &str) -> String {
    format!(
        "{setup} again: {step} add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 1000; @%p0 bra again;"
    )
}

/// Checks that the first finding's gain is what the cured kernel really gains in the emulator.
#[track_caller]
fn check_gain(profile: &str, kind: FindingKind, before: &str, after: &str) {
    let [before, after] = [before, after].map(|body| explain(profile, on_full_device(body)));
    let finding = &before.findings[0];
    assert_eq!(finding.kind, kind);
    let real_gain = 1.0 - after.time_ns / before.time_ns;
    assert!(
        real_gain > 0.3
            && finding
                .gain
                .is_some_and(|gain| (gain - real_gain).abs() < 0.05),
        "{real_gain} {finding:?}"
    );
}

#[test]
fn a_gain_is_what_the_cure_gains() {
    let column = |row_bytes| {
        in_a_loop(
            &LANE_IN_ROW.replace("ROW_BYTES", row_bytes),
            "ld.volatile.shared.u32 %r3, [%r1];",
        )
    };
    check_gain(
        "h100",
        FindingKind::BankConflict,
        &column("128"),
        &column("132"),
    );

    let store =
        |stride: u32| format!("mad.wide.u32 %d0, %i, {stride}, %out; st.global.u32 [%d0], 1;");
    check_gain(
        "tesla-v100",
        FindingKind::Uncoalesced,
        &store(64),
        &store(4),
    );

    let in_doubles = "cvt.f64.f32 %d0, %t; mul.rn.f64 %d0, %d0, 1.5; cvt.rn.f32.f64 %r1, %d0;";
    let in_floats = "mul.rn.f32 %r1, %t, 1.5;";
    check_gain(
        "gtx-980",
        FindingKind::Arithmetic,
        &in_a_loop("", in_doubles),
        &in_a_loop("", in_floats),
    );
}

#[test]
fn two_accesses_on_one_line_are_not_averaged() {
    let both = ".loc 1 7 1\nld.volatile.shared.u32 %r3, [%r2]; ld.volatile.shared.u32 %r4, [%r1];";
    assert_snapshot!(findings_of_loop("h100", &LANE_IN_ROW.replace("ROW_BYTES", "128"), both), @r"
    BankConflict in shared load of `tile`
      cause: 32-way bank conflict: lanes are 128 bytes apart
      cure: pad each row by one word
    ");
}

#[test]
fn atomics_on_partial_sums_are_not_told_to_sum_first() {
    let step = "shfl.sync.bfly.b32 %r1, %t, 1, 31, -1; red.global.add.f32 [%out], %r1;";
    assert_snapshot!(findings_of_loop("h100", "", step), @r"
    AtomicContention in global atomic on `out`
      cause: atomics on the same few lines go one after another
      cure: these are partial results already, so make them fewer: give each block more of the input
    ");
}

#[test]
fn a_stray_double_is_named() {
    let step = "cvt.f64.f32 %d0, %t; mul.rn.f64 %d0, %d0, 1.0001; cvt.rn.f32.f64 %r1, %d0;";
    assert_snapshot!(findings_of_loop("gtx-980", "", step), @r"
    Arithmetic in arithmetic
      cause: the rate of the conversion pipe
      cure: floats are converted to doubles here; write literals with an `f`, and call the functions for floats
    ");
}

#[test]
fn a_small_grid_has_the_occupancy_that_it_reaches() {
    let call = explain(
        "h100",
        kernel("st.global.u32 [%to], 1;").blocks(264).threads(256),
    );
    assert_eq!(call.occupancy.filled_fraction, 0.25);
    assert!(
        call.occupancy
            .summary
            .starts_with("Occupancy is 25%, because the grid is too small")
    );
}

#[test]
fn notes_are_only_for_the_kernels_that_they_concern() {
    let notes = |body| explain("h100", on_full_device(body)).notes.concat();
    assert!(
        notes("ld.volatile.shared.u32 %r1, [tile];")
            .contains("neither reads nor writes global memory")
    );
    assert_eq!(
        notes("ld.volatile.shared.u32 %r1, [tile]; st.global.u32 [%to], %r1;"),
        ""
    );
}

#[test]
fn a_strided_load_is_uncoalesced() {
    let strided = "mad.wide.u32 %d0, %i, 512, %in;";
    let findings = findings_of_loop("h100", strided, "ld.global.u32 %r1, [%d0];");
    assert_snapshot!(findings, @r"
    Uncoalesced in global load of `in`
      cause: uncoalesced: lanes are 512 bytes apart, so a request takes 32 transactions and uses 12% of their bytes, and DRAM opens a page for every 64 bytes
      cure: let neighbouring lanes take neighbouring elements, or pass a tile through shared memory
    ");
}

#[test]
fn atomics_on_one_word_contend() {
    let findings = findings_of_loop("h100", "", "red.global.add.f32 [%out], %t;");
    assert_snapshot!(findings, @r"
    AtomicContention in global atomic on `out`
      cause: atomics on the same few lines go one after another
      cure: add within the block first, in shared memory or with shuffles
    ");
}

#[test]
fn doubles_are_costly_on_a_card_with_few_double_units() {
    let to_double = "cvt.rn.f64.u32 %d0, %t;";
    let findings = findings_of_loop("tesla-t4", to_double, "fma.rn.f64 %d0, %d0, %d0, %d0;");
    assert_snapshot!(findings, @r"
    Arithmetic in arithmetic
      cause: the rate of the double pipe
      cure: use floats where they suffice
    ");
}

#[test]
fn an_array_with_a_variable_index_is_in_local_memory() {
    let address = "
        .local .b32 mine[2];
        and.b32 %r1, %t, 4;
        mov.u32 %r2, mine;
        add.u32 %r1, %r1, %r2;";
    let findings = findings_of_loop("h100", address, "st.local.u32 [%r1], %t;");
    assert_snapshot!(findings, @r"
    LocalMemory in local store
      cause: an array that is indexed by a variable lives in local memory, which is as far away as global memory
      cure: index it by constants, as in an unrolled loop, or move it to shared memory
    ");
}

#[test]
fn a_loop_in_few_lanes_is_divergence() {
    let keep_every_eighth = "and.b32 %r1, %t, 7; setp.ne.u32 %p1, %r1, 0; @%p1 ret;";
    let step = "mul.lo.u32 %r1, %r1, %t;".repeat(8);
    let findings = findings_of_loop("h100", keep_every_eighth, &step);
    assert_snapshot!(findings, @r"
    Divergence in branches
      cause: divergence: on average 4 of a warp's 32 lanes are active
      cure: give neighbouring threads the same branch and similar amounts of work
    ");
}

#[test]
fn the_same_arithmetic_in_every_warp_is_repeated_work() {
    let findings = findings_of_loop("h100", "", &"mul.lo.u32 %r1, %r1, %r1;".repeat(8));
    assert_snapshot!(findings, @r"
    RepeatedWork in work common to the block
      cause: each of a block's 8 warps computes the same value
      cure: let one thread or one warp compute it, which cost the same, and store it once
    ");
}

#[test]
fn a_lone_chain_of_loads_is_limited_by_latency() {
    let body = "
        again:
            mad.wide.u32 %d0, %r0, 4, %in;
            ld.global.u32 %r0, [%d0 + 4096];
            setp.lt.u32 %p0, %r0, 1000000;
            @%p0 bra again;";
    let call = explain("a100", kernel(body));
    assert_eq!(call.resources[0].resource, "latency");
    assert_eq!(call.findings[0].kind, FindingKind::Latency);
    assert_snapshot!(call.occupancy.summary, @"Occupancy is under 0.1%, because the grid is too small to fill the card. A larger grid would reach 50%, capped by blocks: an SM holds 32 blocks of 1 thread. 107 of the 108 SMs stay idle.");
}

#[test]
fn the_calls_add_up_to_the_time_of_a_run() {
    let mut case = kernel("ld.global.u32 %r0, [%from]; st.global.u32 [%to], %r0;")
        .blocks(500)
        .threads(128)
        .buffer_words(64_000)
        .case();
    case.launch.timed.push(case.launch.timed[0].clone());

    let explanation = case.explain("tesla-c1060");
    assert_eq!(explanation.time_ns, case.measure("tesla-c1060").time_ns);
    assert_eq!(
        explanation.time_ns,
        explanation.calls[0].time_ns + explanation.calls[1].time_ns
    );
}

#[test]
fn the_profile_says_how_far_it_can_be_trusted() {
    let case = kernel("").case();
    assert_snapshot!(case.explain("tesla-c1060").accuracy, @"The times of the `tesla-c1060` profile were never held against measurements; trust its counts and trends more. This launch was priced from its PTX.");
    assert!(!case.explain("h100").accuracy.contains("never"));
}
