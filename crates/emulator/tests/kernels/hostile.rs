//! Checks that nonsense that parses as PTX ends in a time or a reason, and never in a panic.

use std::sync::atomic::AtomicBool;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use warpfleet_emulator::{Emulator, Profile};

use crate::harness::kernel;

/// Each opcode is followed by a colon and the number of its operands.
const OPCODES: &str = "
    add:3 sub.cc:3 madc.hi.cc:4 mul.hi:3 mul.wide:3 mad.lo:4 mul24.hi:3 div:3 rem:3 abs:2 neg:2
    min:3 sad:4 dp4a.s32:4 dp2a.hi.u32:4
    shl:3 shr:3 shf.l.clamp:4 bfe:4 bfi:5 bfind:2 bmsk:3 szext.wrap:3 prmt:4 lop3:5
    vadd4.s32.u32.sat:4 vavrg2.u32.s32.add:4 clz:2 not:2
    fma.rz.sat:4 sqrt.rp:2 sin.approx:2 copysign:3 testp.normal:2
    mov:2 cvt.rzi.s8:2 cvt.rn.f16:2 cvt.sat.u64:2 cvt.rn.bf16x2:3
    setp.lt:3 setp.ne.and:4 set.ge.f16x2:3 selp:4 slct.b32:4
    cvta.shared:2 ld:2 ld.global:2 ld.shared.v2:2 ld.local:2 ld.param:2 ld.const:2
    st:2 st.shared:2 st.local.v4:2 st.param:2
    atom.add:3 atom.shared.inc:3 atom.local.cas:4 red.global.max:2 cp.async.ca:3 cp.async.cg:4
    shfl.sync.up:5 shfl.idx:4 vote.sync.all:3 match.all.sync:3 redux.sync.dec:3 activemask:1
    bar.sync:1 bar.arrive:2 bar.red.popc:3 bar.warp.sync:1
    call:1 call:3 bra:1 ret:0";
const GUARDS: &[&str] = &["", "", "@%p0", "@!%p0"];
const TYPES: &str = "pred b8 s8 u16 s16 b32 s32 u32 s64 u64 b128 f16 f16x2 bf16 f32 f64";
const USUAL_OPERANDS: &str = "%r0 %r1 %d0 %t";
const ANY_OPERANDS: &str = "
    %r0 %r1 %r2 %d0 %d1 %p0 %t %to %r0 %r1 %d0
    0 1 4 16 -1 0x80000000 0x8000000000000000 1e308
    !%p0 _ %r0|%p0 {%r0,%r1} {%r0,%r1,%r2,%r3} {} %clock %tid.w
    tile mine huge in f end () (%r0) (mine)";
const ADDRESSES: &str = "
    [%to] [%from+4] [%d0] [%r0] [tile] [tile+8188] [mine] [mine-4] [in] [in+9] [0] [-1] [huge]";

const DECLARATIONS: &str = "
    .shared .b64 huge[0x7fffffffffffffff];
    .func (.reg .b32 y) f(.reg .b32 x) { ret; }";
/// Gives the registers values that differ from lane to lane.
const SETUP: &str = "
    .local .align 16 .b8 mine[16];
    setp.gt.u32 %p0, %t, 9;
    mul.lo.u32 %r1, %t, 0x9e3779b1;
    mul.wide.s32 %d0, %r1, 0x7fffffff;";

fn one_of(words: &'static str) -> impl Strategy<Value = &'static str> {
    select(words.split_whitespace().collect::<Vec<_>>())
}

fn operand() -> impl Strategy<Value = &'static str> {
    prop_oneof![3 => one_of(USUAL_OPERANDS), 2 => one_of(ANY_OPERANDS)]
}

prop_compose! {
    fn instruction()(
        guard in select(GUARDS),
        opcode in one_of(OPCODES),
        element in one_of(TYPES),
        mut operands in prop::array::uniform5(operand()),
        address in one_of(ADDRESSES),
    ) -> String {
        let (opcode, count) = opcode.split_once(':').expect("each opcode has a count");
        let count: usize = count.parse().expect("each count is a number");
        match opcode.split('.').next() {
            Some("ld" | "atom") => operands[1] = address,
            Some("st" | "red") => operands[0] = address,
            Some("cp") => operands[..3].copy_from_slice(&["[tile]", address, "16"]),
            _ => {}
        }
        format!("{guard} {opcode}.{element} {};", operands[..count].join(", "))
    }
}

fn check(instructions: &[String], profile: &Profile) -> Result<(), TestCaseError> {
    let body = format!("{SETUP} {} end:", instructions.concat());
    let case = kernel(&body)
        .declarations(DECLARATIONS)
        .blocks(2)
        .threads(24)
        .buffer_words(64)
        .case();
    let emulator = Emulator::default();
    let cancelled = AtomicBool::new(false);

    let outcome = emulator.run(&case.launch, &case.blobs, profile, &cancelled);
    let time_ns = outcome.ok().map(|measurement| measurement.time_ns);
    if let Some(time_ns) = time_ns {
        prop_assert!(time_ns.is_finite() && time_ns > 0.0);
    }

    let explained = emulator.explain(&case.launch, &case.blobs, profile, &cancelled);
    let explained_ns = explained.ok().map(|explanation| explanation.time_ns);
    prop_assert_eq!(explained_ns, time_ns);

    // Computing only the values that steer must hide no fault.
    let in_full = emulator.execute_in_full(&case.launch, &case.blobs, profile);
    prop_assert_eq!(in_full.is_ok(), time_ns.is_some());
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_instructions_give_a_time_or_a_reason(
        instructions in prop::collection::vec(instruction(), 1..3),
        profile in select(Profile::built_in()),
    ) {
        check(&instructions, &profile)?;
    }
}
