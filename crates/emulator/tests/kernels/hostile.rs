//! Nonsense that parses must end in a time or a reason, never in a panic.

use std::sync::atomic::AtomicBool;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use warpfleet_emulator::{Emulator, Profile};

use crate::harness::case;

/// Each with its count of operands.
const OPCODES: &str = "add:3 sub.cc:3 madc.hi.cc:4 mul.hi:3 mul.wide:3 mad.lo:4 mul24.hi:3 div:3 rem:3 abs:2 \
    neg:2 min:3 sad:4 dp4a.s32:4 dp2a.hi.u32:4 shl:3 shr:3 shf.l.clamp:4 bfe:4 bfi:5 bfind:2 bmsk:3 szext.wrap:3 prmt:4 lop3:5 \
    vadd4.s32.u32.sat:4 vavrg2.u32.s32.add:4 clz:2 not:2 fma.rz.sat:4 sqrt.rp:2 sin.approx:2 copysign:3 testp.normal:2 mov:2 cvt.rzi.s8:2 cvt.rn.f16:2 \
    cvt.sat.u64:2 cvt.rn.bf16x2:3 setp.lt:3 setp.ne.and:4 set.ge.f16x2:3 selp:4 slct.b32:4 cvta.shared:2 ld:2 \
    ld.global:2 ld.shared.v2:2 ld.local:2 ld.param:2 ld.const:2 st:2 st.shared:2 st.local.v4:2 st.param:2 atom.add:3 \
    atom.shared.inc:3 atom.local.cas:4 red.global.max:2 cp.async.ca:3 cp.async.cg:4 shfl.sync.up:5 shfl.idx:4 \
    vote.sync.all:3 match.all.sync:3 redux.sync.dec:3 activemask:1 bar.sync:1 bar.arrive:2 bar.red.popc:3 \
    bar.warp.sync:1 call:1 call:3 bra:1 ret:0";
const TYPES: &str = "pred b8 s8 u16 s16 b32 s32 u32 s64 u64 b128 f16 f16x2 bf16 f32 f64";
const VALUES: &str = "%r0 %r1 %r2 %d0 %d1 %p0 %t %to %r0 %r1 %d0 0 1 4 16 -1 0x80000000 0x8000000000000000 1e308 \
    !%p0 _ %r0|%p0 {%r0,%r1} {%r0,%r1,%r2,%r3} {} %clock %tid.w tile mine huge in f end () (%r0) (mine)";
const ADDRESSES: &str =
    "[%to] [%from+4] [%d0] [%r0] [tile] [tile+8188] [mine] [mine-4] [in] [in+9] [0] [-1] [huge]";

fn word(list: &'static str) -> impl Strategy<Value = &'static str> {
    select(list.split(' ').collect::<Vec<_>>())
}

fn instruction() -> impl Strategy<Value = String> {
    let operand = || prop_oneof![3 => word("%r0 %r1 %d0 %t"), 2 => word(VALUES)];
    let operands = prop::array::uniform5(operand());
    let parts = (
        select(&["", "", "@%p0", "@!%p0"][..]),
        word(OPCODES),
        word(TYPES),
        operands,
        word(ADDRESSES),
    );
    parts.prop_map(|(guard, opcode, element, mut operands, address)| {
        let (opcode, count) = opcode.split_once(':').expect("each has a count");
        match opcode.split('.').next() {
            Some("ld" | "atom") => operands[1] = address,
            Some("st" | "red") => operands[0] = address,
            Some("cp") => operands[..3].copy_from_slice(&["[tile]", address, "16"]),
            _ => {}
        }
        format!(
            "{guard} {opcode}.{element} {};",
            operands[..count.parse().expect("it is a number")].join(", ")
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_instructions_give_a_time_or_a_reason(
        instructions in prop::collection::vec(instruction(), 1..3),
        profile in select(Profile::built_in()),
    ) {
        let declarations = ".shared .b64 huge[0x7fffffffffffffff]; .func (.reg .b32 y) f(.reg .b32 x) { ret; }";
        let body = format!(
            ".local .align 16 .b8 mine[16]; setp.gt.u32 %p0, %t, 9; mul.lo.u32 %r1, %t, 0x9e3779b1;
            mul.wide.s32 %d0, %r1, 0x7fffffff; {} end:",
            instructions.concat()
        );
        let mut case = case(1, 1, 64, "");
        case.launch.timed = vec![case.call(declarations, 2, 24, &body)];
        let emulator = Emulator::default();
        let outcome = emulator.run(&case.launch, &case.blobs, &profile, &AtomicBool::new(false));
        if let Ok(measurement) = &outcome {
            prop_assert!(measurement.time_ns.is_finite() && measurement.time_ns > 0.0);
        }
        let explained = emulator.explain(&case.launch, &case.blobs, &profile, &AtomicBool::new(false));
        prop_assert_eq!(explained.map(|found| found.time_ns).ok(), outcome.as_ref().map(|found| found.time_ns).ok());
        // Computing only what steers must hide no fault.
        prop_assert_eq!(emulator.execute_in_full(&case.launch, &case.blobs, &profile).is_ok(), outcome.is_ok());
    }
}
