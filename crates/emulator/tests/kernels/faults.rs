//! Kernels that cannot run, or go wrong, end with a reason that names the place.

use std::sync::atomic::AtomicBool;

use warpfleet_emulator::Emulator;
use warpfleet_model::ReasonCode::{self, *};

use crate::harness::{case, profile};

#[track_caller]
fn ends(profile: &str, body: &str, code: ReasonCode, words: &str) {
    let reason = case(1, 64, 64, body).run(profile).expect_err(body);
    assert!(
        reason.code == code && reason.text.contains(words),
        "{reason:?}"
    );
}

#[test]
fn bad_addresses() {
    let past_the_end = "out of bounds at byte 256 of `in`, which has 256 bytes: `ld.global.u32` at PTX line 6, thread [63, 0, 0]";
    ends(
        "h100",
        "ld.global.u32 %r0, [%from + 4];",
        IllegalAddress,
        past_the_end,
    );
    ends(
        "h100",
        "st.global.u32 [%to - 4], 0;",
        IllegalAddress,
        "byte -4 of `out`",
    );
    ends(
        "h100",
        "ld.global.u64 %d0, [%from];",
        IllegalAddress,
        "misaligned at byte 4",
    );
    ends(
        "h100",
        "ld.shared.u32 %r0, [tile + 8192];",
        IllegalAddress,
        "byte 8192 of shared memory",
    );
    ends(
        "h100",
        "mov.u64 %d0, 0; ld.u32 %r0, [%d0];",
        IllegalAddress,
        "in no buffer",
    );
}

#[test]
fn kernels_that_never_end() {
    ends(
        "h100",
        "setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 0; @!%p0 bar.sync 1;",
        Deadlock,
        "`bar.sync` at PTX line 6",
    );
    ends(
        "h100",
        "again: add.u32 %r0, %r0, 1; bra again;",
        TimeLimit,
        "an endless loop",
    );
    ends(
        "h100",
        "again: ld.volatile.shared.u32 %r0, [tile]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;",
        TimeLimit,
        "endless",
    );
    ends(
        "h100",
        "setp.eq.u32 %p0, %t, 40; @%p0 trap;",
        KernelTrap,
        "thread [40, 0, 0]",
    );
}

#[test]
fn missing_instructions_skip_only_where_they_can_be_reached() {
    let shuffle = "shfl.sync.idx.b32 %r0, %t, 0, 31, -1;";
    ends(
        "gtx-480",
        shuffle,
        UnsupportedByDevice,
        "`shfl.sync.idx.b32` at PTX line 6 needs compute capability 3.0",
    );
    ends(
        "geforce-8800-gtx",
        "add.f64 %d0, %d0, %d0;",
        UnsupportedByDevice,
        "1.3",
    );
    ends(
        "h100",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [tile];",
        UnsupportedByEmulator,
        "`ldmatrix.",
    );
    assert_eq!(
        case(1, 32, 1, &format!("ret; {shuffle}"))
            .measure("gtx-480")
            .counters["shuffle_requests"],
        0
    );
}

#[test]
fn too_much_shared_memory_is_a_skip() {
    ends(
        "tesla-c1060",
        ".shared .b8 more[9000]; mov.u32 %r0, tile; mov.u32 %r1, more;",
        TooMuchSharedMemory,
        "17192",
    );
}

#[test]
fn a_cancelled_launch_ends() {
    let case = case(1, 32, 1, "");
    let reason = Emulator::default()
        .run(
            &case.launch,
            &case.blobs,
            &profile("h100"),
            &AtomicBool::new(true),
        )
        .unwrap_err();
    assert!(reason.text.contains("cancelled"));
}
