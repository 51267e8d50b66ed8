//! Divergence, barriers, exchanges between lanes, functions and the memory spaces.

use crate::harness::{case, results};

fn each(threads: u32, value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..threads).map(value).collect()
}

#[test]
fn lanes_reconverge_after_a_loop_and_a_block_that_is_out_of_line() {
    let body = "mov.u32 %r1, 0;
        again: and.b32 %r2, %r1, 1; setp.eq.u32 %p1, %r2, 1; @%p1 bra odd;
        back: add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t; @%p0 bra again;
        setp.eq.u32 %p2, %t, 3; @%p2 bra rare;
        joined: activemask.b32 %r3; popc.b32 %r3, %r3; add.u32 %r0, %r0, %r3; bra end;
        odd: add.u32 %r0, %r0, 100; bra back;
        rare: add.u32 %r0, %r0, 5000; bra joined;
        end:";
    assert_eq!(
        results(32, body),
        each(32, |t| 32
            + t.div_ceil(2) * 100
            + if t == 3 { 5000 } else { 0 })
    );
}

#[test]
fn shuffles_keep_to_their_segments() {
    let shuffle = |mode, operands| {
        results(
            32,
            &format!("shfl.sync.{mode}.b32 %r0, %t, {operands}, -1;"),
        )
    };
    assert_eq!(
        shuffle("up", "3, 0x1800"),
        each(32, |t| if t % 8 < 3 { t } else { t - 3 })
    );
    assert_eq!(
        shuffle("down", "3, 0x181f"),
        each(32, |t| if t % 8 > 4 { t } else { t + 3 })
    );
    assert_eq!(shuffle("bfly", "5, 31"), each(32, |t| t ^ 5));
    assert_eq!(shuffle("idx", "9, 0x181f"), each(32, |t| t / 8 * 8 + 1));
}

#[test]
fn votes_and_reductions_see_only_live_lanes() {
    assert_eq!(
        results(
            20,
            "setp.gt.u32 %p0, %t, 15; vote.sync.ballot.b32 %r0, !%p0, -1;"
        ),
        [0xffff; 20]
    );
    assert_eq!(results(20, "redux.sync.add.u32 %r0, %t, -1;"), [190; 20]);
    assert_eq!(
        results(4, "and.b32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, -1;"),
        [5, 10, 5, 10]
    );
}

#[test]
fn a_barrier_orders_warps_and_counts() {
    let body = "mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %t;
        setp.lt.u32 %p0, %t, 70; bar.red.popc.u32 %r4, 0, %p0;
        sub.u32 %r3, 99, %t; mad.lo.u32 %r2, %r3, 4, %r1; ld.shared.u32 %r0, [%r2]; mad.lo.u32 %r0, %r4, 100, %r0;";
    assert_eq!(results(100, body), each(100, |t| 7099 - t));
}

#[test]
fn a_lane_that_holds_a_lock_gets_its_turn() {
    let body =
        "spin: atom.global.cas.b32 %r1, [%out], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra spin;
        ld.global.u32 %r2, [%out + 4]; add.u32 %r2, %r2, 1; st.global.u32 [%out + 4], %r2;
        atom.global.exch.b32 %r1, [%out], 0;";
    assert_eq!(case(2, 40, 2, body).output().unwrap(), [0, 80]);
}

#[test]
fn a_jump_table_picks_by_index() {
    let body = "table: .branchtargets a, b, a; brx.idx %t, table; a: add.u32 %r0, %r0, 1; b: add.u32 %r0, %r0, 10;";
    assert_eq!(results(3, body), [11, 10, 11]);
}

#[test]
fn a_function_reads_any_space_through_a_generic_address() {
    let function = ".const .u32 seven = 7; .func (.param .b32 result) read(.param .b64 address) { .reg .b64 a; \
        .reg .b32 v; ld.param.u64 a, [address]; ld.u32 v, [a]; st.param.b32 [result], v; ret; }";
    let body = ".local .u32 mine; st.local.u32 [mine], 50; st.shared.u32 [tile], 60; mov.u64 %d0, %from;
        setp.eq.u32 %p0, %t, 0; @%p0 cvta.local.u64 %d0, mine;
        setp.eq.u32 %p0, %t, 1; @%p0 cvta.shared.u64 %d0, tile;
        setp.eq.u32 %p0, %t, 2; @%p0 cvta.const.u64 %d0, seven;
        { .param .b64 a; .param .b32 r; st.param.b64 [a], %d0; call (r), read, (a); ld.param.b32 %r0, [r]; }
        st.global.u32 [%to], %r0;";
    let mut case = case(1, 4, 4, "");
    case.launch.timed = vec![case.call(function, 1, 4, body)];
    assert_eq!(case.output().unwrap(), [50, 60, 7, 3]);
}

#[test]
fn an_asynchronous_copy_pads_with_zeros() {
    let body = "st.shared.u32 [tile + 12], 99; cp.async.cg.shared.global [tile], [%in + 16], 16, 12; cp.async.wait_all;
        ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [tile]; st.global.v4.u32 [%out], {%r3, %r2, %r1, %r0};";
    assert_eq!(case(1, 1, 8, body).output().unwrap()[..4], [0, 6, 5, 4]);
}
