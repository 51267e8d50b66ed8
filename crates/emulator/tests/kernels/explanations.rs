//! Explanations name the line, the cause and the cure, and flag races and unused shared memory.

use warpfleet_emulator::{CallExplanation, FindingKind};

use crate::harness::{Case, case};

fn explained(profile: &str, blocks: u32, threads: u32, body: &str) -> CallExplanation {
    let mut case = case(1, 1, 1 << 26, "");
    case.launch.timed = vec![case.call(".file 1 \"k.cu\"", blocks, threads, body)];
    case.explain(profile).expect("it runs").calls.remove(0)
}

/// Runs `step` a thousand times on a full device.
fn kinds(profile: &str, before: &str, step: &str) -> Vec<FindingKind> {
    let body = format!(
        "{before} again: {step} add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 1000; @%p0 bra again;"
    );
    explained(profile, 1056, 256, &body)
        .findings
        .into_iter()
        .map(|finding| finding.kind)
        .collect()
}

#[test]
fn a_bank_conflict_has_its_line_its_share_and_its_cure() {
    let body = "and.b32 %r1, %t, 31; mov.u32 %r2, tile; mad.lo.u32 %r1, %r1, 128, %r2;
        .loc 1 13 1
        again: ld.volatile.shared.u32 %r3, [%r2];
        .loc 1 14 1
        ld.volatile.shared.u32 %r3, [%r1]; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 4000; @%p0 bra again;";
    let call = explained("h100", 1056, 256, body);
    let [finding] = &call.findings[..] else {
        panic!("{:?}", call.findings)
    };
    assert_eq!(
        (finding.place.file.as_deref(), finding.place.line),
        (Some("k.cu"), Some(14))
    );
    assert_eq!(finding.what, "shared load of `tile`");
    assert_eq!(
        finding.cause,
        "32-way bank conflict: lanes are 128 bytes apart"
    );
    assert_eq!(finding.cure, "pad each row by one word");
    assert!(
        (0.94..0.98).contains(&finding.share_of_time),
        "{}",
        finding.share_of_time
    );
    assert_eq!(call.resources[0].resource, "load/store unit");
}

#[test]
fn each_fault_gets_its_own_kind_of_finding() {
    let strided = "mad.wide.u32 %d0, %i, 512, %in;";
    assert_eq!(
        kinds("h100", strided, "ld.global.u32 %r1, [%d0];")[0],
        FindingKind::Uncoalesced
    );
    assert_eq!(
        kinds("h100", "", "red.global.add.f32 [%out], %t;")[0],
        FindingKind::AtomicContention
    );
    let doubles = "cvt.rn.f64.u32 %d0, %t;";
    assert_eq!(
        kinds("tesla-t4", doubles, "fma.rn.f64 %d0, %d0, %d0, %d0;"),
        [FindingKind::Arithmetic]
    );
    let own = ".local .b32 mine[2]; and.b32 %r1, %t, 4; mov.u32 %r2, mine; add.u32 %r1, %r1, %r2;";
    assert_eq!(
        kinds("h100", own, "st.local.u32 [%r1], %t;"),
        [FindingKind::LocalMemory]
    );
    let few = "and.b32 %r1, %t, 7; setp.ne.u32 %p1, %r1, 0; @%p1 ret;";
    assert!(
        kinds("h100", few, &"mul.lo.u32 %r1, %r1, %t;".repeat(8))
            .contains(&FindingKind::Divergence)
    );
    assert_eq!(
        kinds("h100", "", &"mul.lo.u32 %r1, %r1, %r1;".repeat(8)),
        [FindingKind::RepeatedWork]
    );
}

#[test]
fn a_lone_chain_of_loads_is_limited_by_latency() {
    let body = "again: mad.wide.u32 %d0, %r0, 4, %in; ld.global.u32 %r0, [%d0 + 4096];
        setp.lt.u32 %p0, %r0, 1000000; @%p0 bra again;";
    let call = explained("a100", 1, 1, body);
    assert_eq!(
        (call.resources[0].resource, call.findings[0].kind),
        ("latency", FindingKind::Latency)
    );
    assert!(
        call.occupancy
            .summary
            .contains("107 of the 108 SMs stay idle"),
        "{}",
        call.occupancy.summary
    );
}

#[test]
fn the_calls_add_up_to_the_time_of_a_run_and_the_profile_says_how_far_it_is_trusted() {
    let mut case: Case = case(
        500,
        128,
        64_000,
        "ld.global.u32 %r0, [%from]; st.global.u32 [%to], %r0;",
    );
    case.launch.timed.push(case.launch.timed[0].clone());
    let explanation = case.explain("tesla-c1060").unwrap();
    assert_eq!(explanation.time_ns, case.measure("tesla-c1060").time_ns);
    assert_eq!(
        explanation.time_ns,
        explanation.calls[0].time_ns + explanation.calls[1].time_ns
    );
    assert!(
        explanation
            .accuracy
            .contains("never held against measurements")
    );
    assert!(!case.explain("h100").unwrap().accuracy.contains("never"));
}

/// `%r1` is the thread's own word, and `%r2` that of the thread `distance` away.
fn races(profile: &str, distance: u32, body: &str) -> Vec<String> {
    let words = format!(
        "mov.u32 %r3, tile; mad.lo.u32 %r1, %t, 4, %r3; xor.b32 %r2, %t, {distance}; mad.lo.u32 %r2, %r2, 4, %r3;"
    );
    let call = explained(profile, 40, 128, &format!("{words} {body}"));
    call.races
        .into_iter()
        .map(|race| format!("{}; {}", race.cause, race.cure))
        .collect()
}

#[test]
fn a_missing_barrier_is_a_race() {
    let (write, read, sync) = (
        "st.shared.u32 [%r1], %t;",
        "ld.shared.u32 %r0, [%r2];",
        "bar.sync 0;",
    );
    assert_eq!(
        races("h100", 32, &[write, read].concat()),
        [
            "thread 0 writes byte 0 of `tile` and thread 32 reads it, in no fixed order; \
          put `__syncthreads()` between them"
        ]
    );
    assert_eq!(races("h100", 32, &[write, sync, read].concat()), [""; 0]);
    assert_eq!(
        races("h100", 32, &[write, sync, read, write].concat()).len(),
        1
    );
    assert_eq!(
        races("h100", 32, &[write, sync, read, sync, write].concat()),
        [""; 0]
    );
    assert_eq!(races("h100", 0, &[write, read, write].concat()), [""; 0]);
}

#[test]
fn lanes_of_one_warp_race_only_where_they_can_drift_apart() {
    let unsynchronised = "st.shared.u32 [%r1], %t; ld.shared.u32 %r0, [%r2];";
    assert!(races("h100", 1, unsynchronised)[0].contains("__syncwarp"));
    assert_eq!(races("gtx-480", 1, unsynchronised), [""; 0]);
    assert_eq!(
        races(
            "h100",
            1,
            "st.shared.u32 [%r1], %t; bar.warp.sync -1; ld.shared.u32 %r0, [%r2];"
        ),
        [""; 0]
    );
}

#[test]
fn what_is_meant_to_be_unordered_is_no_race() {
    for body in [
        "red.shared.add.u32 [tile], %t;",
        "st.shared.u32 [tile], 1;",
        "add.u32 %r4, %r3, %t; st.shared.u8 [%r4], %t;",
        "st.shared.u32 [%r1], %t; setp.ge.u32 %p0, %t, 32; @%p0 ret; bar.sync 0; ld.shared.u32 %r0, [%r2];",
        "setp.lt.u32 %p0, %t, 32; @%p0 st.shared.u32 [%r1], %t; @%p0 bar.arrive 1, 128; @%p0 ret;
         bar.sync 1, 128; ld.shared.u32 %r0, [tile];",
    ] {
        assert_eq!(races("h100", 32, body), [""; 0], "{body}");
    }
    assert!(races("h100", 0, "st.shared.u32 [tile], %t;")[0].contains("only one thread"));
}

#[test]
fn shared_memory_that_is_never_read_is_flagged() {
    let unused = |dynamic_bytes, body: &str| {
        let mut case = case(1, 1, 1, body);
        case.launch.timed[0].dynamic_shared_bytes = dynamic_bytes;
        let unused = case.explain("a100").unwrap().calls.remove(0).unused_shared;
        Vec::from_iter(
            unused
                .into_iter()
                .map(|found| format!("{} {} {}", found.variable, found.bytes, found.cause)),
        )
    };
    assert_eq!(unused(0, ""), ["tile 8192 declared but never used"]);
    assert_eq!(
        unused(0, "st.shared.u32 [tile], 1;"),
        ["tile 8192 written but never read"]
    );
    assert_eq!(unused(0, "ld.shared.u32 %r0, [tile + 8188];"), [""; 0]);
    assert_eq!(
        unused(64, "ld.shared.u32 %r0, [tile];"),
        ["dynamic shared memory 64 declared but never used"]
    );
}
