//! Checks divergence, barriers, exchanges between lanes, functions and the memory spaces.

use crate::harness::{kernel, results};

/// Checks that each thread leaves `expected(its index)` in `%r0`.
#[track_caller]
fn check(threads: u32, body: &str, expected: impl Fn(u32) -> u32) {
    let expected: Vec<u32> = (0..threads).map(expected).collect();
    assert_eq!(results(threads, body), expected);
}

#[test]
fn lanes_reconverge_after_a_loop_and_a_block_that_is_out_of_line() {
    let body = "
            mov.u32 %r1, 0;
        again:
            and.b32 %r2, %r1, 1;
            setp.eq.u32 %p1, %r2, 1;
            @%p1 bra odd;
        back:
            add.u32 %r1, %r1, 1;
            setp.le.u32 %p0, %r1, %t;
            @%p0 bra again;
            setp.eq.u32 %p2, %t, 3;
            @%p2 bra rare;
        joined:
            activemask.b32 %r3;
            popc.b32 %r3, %r3;
            add.u32 %r0, %r0, %r3;
            bra end;
        odd:
            add.u32 %r0, %r0, 100;
            bra back;
        rare:
            add.u32 %r0, %r0, 5000;
            bra joined;
        end:";
    check(32, body, |thread| {
        let lanes_at_join = 32;
        let from_odd_iterations = thread.div_ceil(2) * 100;
        let from_rare_block = if thread == 3 { 5000 } else { 0 };
        lanes_at_join + from_odd_iterations + from_rare_block
    });
}

#[test]
fn shuffles_keep_to_their_segments() {
    // 0x1800 in the last operand but one makes segments of 8 lanes.
    check(32, "shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1;", |lane| {
        if lane % 8 < 3 { lane } else { lane - 3 }
    });
    check(32, "shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1;", |lane| {
        if lane % 8 > 4 { lane } else { lane + 3 }
    });
    check(32, "shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", |lane| {
        lane ^ 5
    });
    check(32, "shfl.sync.idx.b32 %r0, %t, 9, 0x181f, -1;", |lane| {
        lane / 8 * 8 + 1
    });
}

#[test]
fn votes_and_reductions_see_only_live_lanes() {
    let ballot = "setp.gt.u32 %p0, %t, 15; vote.sync.ballot.b32 %r0, !%p0, -1;";
    assert_eq!(results(20, ballot), [0xffff; 20]);

    let sum = "redux.sync.add.u32 %r0, %t, -1;";
    assert_eq!(results(20, sum), [190; 20]);

    let same_parity = "and.b32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, -1;";
    assert_eq!(results(4, same_parity), [0b0101, 0b1010, 0b0101, 0b1010]);
}

#[test]
fn a_barrier_orders_warps_and_counts() {
    let body = "
        mov.u32 %r1, tile;
        mad.lo.u32 %r2, %t, 4, %r1;
        st.shared.u32 [%r2], %t;
        setp.lt.u32 %p0, %t, 70;
        bar.red.popc.u32 %r4, 0, %p0;
        sub.u32 %r3, 99, %t;
        mad.lo.u32 %r2, %r3, 4, %r1;
        ld.shared.u32 %r0, [%r2];
        mad.lo.u32 %r0, %r4, 100, %r0;";
    check(100, body, |thread| 70 * 100 + (99 - thread));
}

#[test]
fn a_lane_that_holds_a_lock_gets_its_turn() {
    let body = "
        spin:
            atom.global.cas.b32 %r1, [%out], 0, 1;
            setp.ne.u32 %p0, %r1, 0;
            @%p0 bra spin;
            ld.global.u32 %r2, [%out + 4];
            add.u32 %r2, %r2, 1;
            st.global.u32 [%out + 4], %r2;
            atom.global.exch.b32 %r1, [%out], 0;";
    let case = kernel(body).blocks(2).threads(40).buffer_words(2).case();
    assert_eq!(case.output().unwrap(), [0, 80]);
}

#[test]
fn a_jump_table_picks_by_index() {
    let body = "
        table: .branchtargets a, b, a;
            brx.idx %t, table;
        a:
            add.u32 %r0, %r0, 1;
        b:
            add.u32 %r0, %r0, 10;";
    assert_eq!(results(3, body), [11, 10, 11]);
}

#[test]
fn a_function_reads_any_space_through_a_generic_address() {
    let declarations = "
        .const .u32 seven = 7;
        .func (.param .b32 result) read(.param .b64 address) {
            .reg .b64 a;
            .reg .b32 v;
            ld.param.u64 a, [address];
            ld.u32 v, [a];
            st.param.b32 [result], v;
            ret;
        }";
    let body = "
        .local .u32 mine;
        st.local.u32 [mine], 50;
        st.shared.u32 [tile], 60;
        mov.u64 %d0, %from;
        setp.eq.u32 %p0, %t, 0; @%p0 cvta.local.u64 %d0, mine;
        setp.eq.u32 %p0, %t, 1; @%p0 cvta.shared.u64 %d0, tile;
        setp.eq.u32 %p0, %t, 2; @%p0 cvta.const.u64 %d0, seven;
        {
            .param .b64 a;
            .param .b32 r;
            st.param.b64 [a], %d0;
            call (r), read, (a);
            ld.param.b32 %r0, [r];
        }
        st.global.u32 [%to], %r0;";
    let case = kernel(body)
        .declarations(declarations)
        .threads(4)
        .buffer_words(4)
        .case();
    assert_eq!(case.output().unwrap(), [50, 60, 7, 3]);
}

#[test]
fn an_asynchronous_copy_pads_with_zeros() {
    let body = "
        st.shared.u32 [tile + 12], 99;
        cp.async.cg.shared.global [tile], [%in + 16], 16, 12;
        cp.async.wait_all;
        ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [tile];
        st.global.v4.u32 [%out], {%r3, %r2, %r1, %r0};";
    let output = kernel(body).buffer_words(8).case().output().unwrap();
    assert_eq!(output[..4], [0, 6, 5, 4]);
}
