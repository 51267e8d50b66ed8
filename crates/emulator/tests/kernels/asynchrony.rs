//! Checks `mbarrier`s, bulk copies and clusters: what they deliver, and how their misuse is reported.

use warpfleet_model::{Argument, ElementType, Reason, ReasonCode, TensorMap};

use crate::harness::{Case, assert_near, kernel};
use warpfleet_emulator::FindingKind;

/// The first thread, for which `%p1` holds, makes a barrier that one arrival completes.
const BARRIER: &str = ".shared .align 8 .b64 full; .shared .align 128 .b8 box[1024]; setp.eq.u32 %p1, %t, 0; \
    @%p1 mbarrier.init.shared.b64 [full], 1; fence.proxy.async; bar.sync 0;";
const COPY: &str = "@%p1 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%in], 256, [full];";
const WAIT: &str = "wait: mbarrier.try_wait.parity.shared.b64 %p2, [full], 0; @!%p2 bra wait;";
const READ: &str = "mov.u32 %r2, box; mad.lo.u32 %r2, %t, 4, %r2; ld.shared.u32 %r0, [%r2]; st.global.u32 [%to], %r0;";

fn expect(bytes: u32) -> String {
    format!("@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [full], {bytes};")
}

fn case(steps: &str) -> Case {
    let body = format!("{BARRIER} {steps}");
    kernel(&body)
        .declarations(".file 1 \"k.cu\"")
        .threads(64)
        .buffer_words(64)
        .case()
}

#[test]
fn a_bulk_copy_is_there_after_its_wait() {
    let case = case(&format!("{} {COPY} {WAIT} {READ}", expect(256)));
    assert_eq!(case.output().unwrap(), (0..64).collect::<Vec<_>>());
    assert_eq!(case.explain("h100").calls[0].races, []);
}

#[test]
fn reading_before_the_wait_is_a_race_and_sees_the_old_data() {
    let case = case(&format!(
        "{}\n.loc 1 7 1\n{COPY} bar.sync 0;\n.loc 1 9 1\n{READ} {WAIT}",
        expect(256)
    ));
    assert_ne!(case.output().unwrap()[5], 5);

    let races = case.explain("h100").calls.remove(0).races;
    let lines: Vec<_> = races[0].places.iter().map(|place| place.line).collect();
    assert_eq!(lines, [Some(7), Some(9)]);
}

#[test]
fn a_wait_that_cannot_end_is_a_deadlock_with_its_line_and_its_cause() {
    for (steps, cause) in [
        (
            format!("{} {COPY}", expect(512)),
            "it expects 256 more bytes than were copied",
        ),
        (COPY.to_owned(), "it lacks 1 of 1 arrivals"),
    ] {
        let reason = case(&format!(
            "{steps}\n.loc 1 21 1\n{WAIT}\n.loc 1 22 1\n{READ}"
        ))
        .run("h100")
        .unwrap_err();
        assert_eq!(reason.code, ReasonCode::Deadlock);
        assert!(
            reason.text.contains("k.cu:21") && reason.text.contains(cause),
            "{reason}"
        );
    }
}

/// Loads the box of 8 by 8 words at `coordinates` from a matrix of that size.
fn load_box(coordinates: &str, swizzle_bytes: u32) -> Result<Vec<u32>, Reason> {
    let load = format!(
        "{{ .reg .b32 %short; mov.b32 %short, map; cvt.u64.u32 %d0, %short; }} cvta.param.u64 %d0, %d0;
        @%p1 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%d0, {{{coordinates}}}], [full];"
    );
    let body = format!("{BARRIER} {} {load} {WAIT} {READ}", expect(256))
        .replace("align 128", "align 1024");
    let mut case = kernel(&body)
        .further_parameters(", .param .align 64 .b8 map[128]")
        .threads(64)
        .buffer_words(64)
        .case();
    case.launch.timed[0]
        .arguments
        .push(Argument::tensor_map(TensorMap {
            at_byte: 0,
            buffer: 1,
            offset_bytes: 0,
            element: ElementType::U32,
            shape: vec![8, 8],
            strides: vec![32],
            box_shape: vec![8, 8],
            element_strides: vec![1, 1],
            swizzle_bytes,
            fills_with_nan: false,
            l2_promotion_bytes: 0,
        }));
    case.output()
}

#[test]
fn a_box_is_filled_with_zeros_outside_the_tensor_and_swizzled_as_its_map_says() {
    let at_corner = load_box("4, 7", 0).unwrap();
    assert_eq!(at_corner[..4], [60, 61, 62, 63]);
    assert_eq!(at_corner[4..], [0; 60]);

    let swizzled = load_box("0, 0", 32).unwrap();
    assert_eq!(
        swizzled[24..40],
        [
            24, 25, 26, 27, 28, 29, 30, 31, 36, 37, 38, 39, 32, 33, 34, 35
        ]
    );
}

#[test]
fn a_box_that_starts_between_two_16_byte_parts_faults_as_on_a_gpu() {
    let reason = load_box("3, 0", 0).unwrap_err();
    assert!(
        reason.text.contains("this one starts at byte 12"),
        "{reason}"
    );
}

#[test]
fn the_blocks_of_a_cluster_reach_each_others_shared_memory() {
    let body = "mov.u32 %r2, tile; st.shared.u32 [%r2], %i;
        barrier.cluster.arrive; barrier.cluster.wait;
        mov.u32 %r3, %cluster_ctarank; xor.b32 %r3, %r3, 1;
        mapa.shared::cluster.u32 %r2, %r2, %r3; ld.shared::cluster.u32 %r0, [%r2]; st.global.u32 [%to], %r0;
        barrier.cluster.arrive; barrier.cluster.wait;";
    let mut case = kernel(body).blocks(4).buffer_words(4).case();
    case.launch.timed[0].grouping.cluster = Some([2, 1, 1]);

    assert_eq!(case.output().unwrap(), [1, 0, 3, 2]);
    assert_eq!(
        case.run("a100").unwrap_err().code,
        ReasonCode::UnsupportedByDevice
    );
}

#[test]
fn giving_registers_back_never_waits_but_taking_too_many_is_a_deadlock() {
    let with_steps = |first: &str, others: &str| {
        let body = format!(
            "setp.lt.u32 %p1, %t, 128; @%p1 bra first; {others} bra end; first: {first} end: bar.sync 0;"
        );
        kernel(&body).threads(384).case().run("h100")
    };
    let set =
        |direction: &str, count: u32| format!("setmaxnreg.{direction}.sync.aligned.u32 {count};");

    let briefly_many = set("inc", 256) + "bar.sync 1;" + &set("dec", 24);
    let few_then_many = set("dec", 136) + &set("dec", 120) + "bar.sync 1;" + &set("inc", 240);
    assert!(with_steps(&briefly_many, &few_then_many).is_ok());
    assert_eq!(
        with_steps(&set("inc", 232), &set("inc", 232))
            .unwrap_err()
            .code,
        ReasonCode::Deadlock
    );
}

#[test]
fn a_warp_whose_lanes_all_store_one_tile_stores_it_once() {
    let time_with = |guard: &str| {
        let store =
            format!("{guard} cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 8192;");
        let body = format!(
            "setp.eq.u32 %p1, %t, 0; {store} cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        );
        kernel(&body)
            .threads(32)
            .buffer_words(2048)
            .measure("h100")
            .time_ns
    };
    assert_near(time_with(""), time_with("@%p1"), 0.02);
}

/// An H200 takes 7 cycles for such a copy if its four lines meet no bank twice, and 27 if each does so eight times.
#[test]
fn a_copy_through_l1_writes_each_of_its_lines_on_its_own() {
    let body = "and.b32 %r1, %t, 7; bfe.u32 %r2, %t, 3, 2; mov.u32 %r3, tile;
        mad.lo.u32 %r3, %r1, 128, %r3; mad.lo.u32 %r3, %r2, 4, %r3;
        mad.lo.u32 %r4, %r2, 32, %r1; mad.wide.u32 %d1, %r4, 4, %in;
    again:
        cp.async.ca.shared.global [%r3], [%d1], 4; cp.async.commit_group; cp.async.wait_group 32;
        add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 1000; @%p0 bra again;";
    let call = kernel(body)
        .threads(256)
        .buffer_words(128)
        .case()
        .explain("h100")
        .calls
        .remove(0);

    assert_near(call.time_ns * 1.98 / 8000.0, 27.0, 0.25);
    assert!(
        call.findings
            .iter()
            .any(|finding| finding.kind == FindingKind::BankConflict)
    );
}

#[test]
fn polling_shared_memory_through_a_generic_address_does_not_tie_blocks_together() {
    let is_sampled = |pointer: &str| {
        let body = format!(
            "mov.u64 %d0, tile; cvta.shared.u64 %d2, %d0; {pointer}
            atom.add.u32 %r1, [%d1], 1; setp.eq.u32 %p0, %r1, 77777; @%p0 st.global.u32 [%out], %r1;"
        );
        kernel(&body)
            .blocks(50_000)
            .threads(32)
            .buffer_words(64)
            .measure("h100")
            .extrapolated
    };
    assert!(is_sampled("add.u64 %d1, %d2, 16;"));
    // The distance to global memory is no offset within shared memory.
    assert!(!is_sampled("sub.u64 %d3, %in, %d2; add.u64 %d1, %d2, %d3;"));
}

#[test]
fn the_one_lane_that_drives_bulk_copies_is_no_divergence() {
    let is_divergent = |copy: &str| {
        let body = format!(
            "setp.ne.u32 %p1, %t, 0; mov.u32 %r1, %i; @%p1 bra end;
            again: {} add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 200; @%p0 bra again;
            st.global.u32 [%out], %r1; {copy} end: ret;",
            "mad.lo.u32 %r1, %r1, %r1, %t;".repeat(16)
        );
        let case = kernel(&body)
            .blocks(4224)
            .threads(32)
            .buffer_words(4)
            .case();
        let findings = case.explain("h100").calls.remove(0).findings;
        findings
            .iter()
            .any(|finding| finding.kind == FindingKind::Divergence)
    };
    assert!(is_divergent(""));
    assert!(!is_divergent(
        "cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 16;"
    ));
}
