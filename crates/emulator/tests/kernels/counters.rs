//! Counts for whole launches, on every generation, from samples of their blocks.

use warpfleet_emulator::Profile;

use crate::harness::{assert_near, case};

fn on_every_profile(body: &str, counter: &str) -> Vec<u64> {
    let case = case(1, 32, 4096, body);
    Profile::built_in()
        .iter()
        .map(|profile| case.measure(profile.name()).counters[counter])
        .collect()
}

#[test]
fn each_profile_has_its_generations_rules() {
    let misaligned = on_every_profile(
        "ld.global.u32 %r0, [%from + 4];",
        "global_load_transactions",
    );
    assert_eq!(misaligned, [32, 3, 2, 5, 5, 5, 5, 5, 5, 5, 5, 5]);
    let stride_2 = on_every_profile(
        "mul.lo.u32 %r1, %t, 8; ld.shared.u32 %r0, [%r1]; mov.u32 %r2, tile;",
        "shared_load_wavefronts",
    );
    assert_eq!(stride_2, [4, 4, 2, 1, 2, 2, 2, 2, 2, 2, 2, 2]);
}

#[test]
fn aligned_neighbours_in_shared_memory_are_one_request() {
    let requests = |stride: u32, qualifier: &str| {
        let loads = [0, 4, 8, 12]
            .map(|offset| format!("ld{qualifier}.shared.u32 %r0, [%r3 + {offset}];"))
            .concat();
        let body = format!("mov.u32 %r2, tile; mad.lo.u32 %r3, %t, {stride}, %r2; {loads}");
        case(1, 32, 1, &body).measure("a100").counters["shared_load_requests"]
    };
    assert_eq!(
        [
            requests(16, ""),
            requests(24, ""),
            requests(20, ""),
            requests(16, ".volatile")
        ],
        [1, 2, 4, 4]
    );
}

#[test]
fn a_sample_finds_the_few_blocks_that_have_work() {
    let body = "setp.ge.u32 %p0, %i, 1600; @%p0 ret;
        again: ld.global.u32 %r1, [%from]; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 500; @%p0 bra again;";
    let measurement = case(60_000, 256, 1600, body).measure("h100");
    assert!(measurement.extrapolated);
    assert_eq!(measurement.counters["global_load_requests"], 50 * 500);
}

#[test]
fn a_long_loop_is_extrapolated_to_its_exact_count() {
    let body = "mov.u32 %r2, tile; again: shfl.sync.bfly.b32 %r4, %r4, 1, 31, -1; ld.shared.u32 %r3, [%r2];
        add.u32 %r0, %r0, 3; setp.lt.u32 %p0, %r0, 3000000001; @%p0 bra again; st.global.u32 [%to], %r4;";
    let measurement = case(1, 64, 64, body).measure("h100");
    assert!(measurement.extrapolated);
    assert_eq!(measurement.counters["shuffle_requests"], 2 * 1_000_000_001);
    assert_eq!(
        measurement.counters["shared_load_wavefronts"],
        2 * 1_000_000_001
    );
}

#[test]
fn dram_sees_a_shared_table_once_and_a_huge_one_at_every_read() {
    let read_bytes = |words: u64| {
        let body = format!(
            "mul.lo.u32 %r1, %i, 0x9e3779b1; again: shr.u32 %r2, %r1, 15; xor.b32 %r1, %r1, %r2;
            mad.lo.u32 %r1, %r1, 0x2545f491, 1; mul.hi.u32 %r2, %r1, {words}; mad.wide.u32 %d0, %r2, 4, %in;
            ld.global.u32 %r3, [%d0]; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 16; @%p0 bra again;"
        );
        case(4096, 256, words, &body).measure("h100").counters["dram_read_bytes"] as f64
    };
    assert_near(read_bytes(1 << 20), 4.0 * f64::from(1 << 20), 0.01);
    assert_near(read_bytes(1 << 31), 64.0 * 16.0 * f64::from(1 << 20), 0.02);
}

#[test]
fn shared_loads_are_widened_by_their_true_alignment_and_across_unrolled_iterations() {
    let requests = |start: u32, body: &str| {
        let body = format!(
            "mov.u32 %r4, tile; mad.lo.u32 %r5, %t, 64, %r4; add.u32 %r6, %r5, {start}; {body}"
        );
        case(1, 32, 1, &body).measure("h100").counters["shared_load_requests"]
    };
    let four = [-8, -4, 0, 4]
        .map(|offset| format!("ld.shared.u32 %r2, [%r6 + {offset}];"))
        .concat();
    assert_eq!([8, 12, 16].map(|start| requests(start, &four)), [1, 3, 2]);
    let walk = "again: ld.shared.u32 %r2, [%r6]; add.u32 %r6, %r6, 4; add.u32 %r0, %r0, 1;
        setp.ne.u32 %p0, %r0, 16; @%p0 bra again;";
    assert_eq!([0, 4].map(|start| requests(start, walk)), [4, 16]);
}
