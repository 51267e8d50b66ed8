//! Launches of several calls, symbols, warm caches and checks.

use warpfleet_model::{Buffer, Cache, Check, ElementType, Fill, ReasonCode};

use crate::harness::case;

const COPY: &str = "ld.global.u32 %r0, [%from]; st.global.u32 [%to], %r0;";
const GATHER_BY_OUT: &str =
    "ld.global.u32 %r1, [%to]; mad.wide.u32 %d0, %r1, 4, %in; ld.global.u32 %r0, [%d0];";
const SCATTERED_INDEX: &str = "mul.lo.u32 %r0, %t, 8; st.global.u32 [%to], %r0;";

#[test]
fn indices_from_an_earlier_call_are_all_computed() {
    let mut case = case(8192, 256, 1 << 21, GATHER_BY_OUT);
    case.launch.setup = vec![case.call("", 8192, 256, SCATTERED_INDEX)];
    assert_eq!(
        case.measure("h100").counters["global_load_transactions"],
        (4 + 32) * 8192 * 8
    );
}

#[test]
fn indices_from_the_same_call_are_computed() {
    let case = case(
        8192,
        256,
        1 << 21,
        &format!("{SCATTERED_INDEX} {GATHER_BY_OUT}"),
    );
    assert_eq!(
        case.measure("h100").counters["global_load_transactions"],
        (4 + 32) * 8192 * 8
    );
}

#[test]
fn blocks_that_share_a_queue_are_all_executed() {
    let body = "again: atom.global.add.u32 %r0, [%out], 1; setp.ge.u32 %p0, %r0, 5000; @%p0 ret;
        ld.global.u32 %r1, [%in]; bra again;";
    let measurement = case(50_000, 1, 1, body).measure("h100");
    assert_eq!(
        (
            measurement.extrapolated,
            measurement.counters["global_load_requests"]
        ),
        (false, 5000)
    );
}

#[test]
fn a_symbol_buffer_fills_its_variable() {
    let mut case = case(1, 1, 1, "");
    case.launch.timed = vec![case.call(
        ".const .u32 c[2];",
        1,
        1,
        "ld.const.u32 %r0, [c + 4]; st.global.u32 [%to], %r0;",
    )];
    let fill = Fill::Constant(42);
    case.launch.buffers.push(Buffer {
        name: "c".into(),
        element: ElementType::U32,
        length: 2,
        fill,
        is_symbol: true,
    });
    assert_eq!(case.output().unwrap(), [42]);
    case.launch.buffers[2].length = 3;
    assert_eq!(case.output().unwrap_err().code, ReasonCode::BadLaunch);
}

#[test]
fn l2_keeps_what_fits_for_a_warm_launch_and_for_the_next_call() {
    let read_mib = |mib: u32, cache, calls| {
        let mut case = case(mib << 10, 256, u64::from(mib) << 18, COPY);
        (case.launch.cache, case.launch.timed) = (cache, vec![case.launch.timed[0].clone(); calls]);
        case.measure("h100").counters["dram_read_bytes"].div_ceil(1 << 19) / 2
    };
    assert_eq!(
        [
            read_mib(4, Cache::Cold, 1),
            read_mib(4, Cache::Warm, 1),
            read_mib(4, Cache::Cold, 2)
        ],
        [4, 0, 4]
    );
    assert_eq!(
        [read_mib(256, Cache::Warm, 1), read_mib(256, Cache::Cold, 2)],
        [256, 512]
    );
}

#[test]
fn a_check_runs_only_where_everything_is_executed() {
    let checked = |blocks: u32, reference: &str| {
        let mut case = case(blocks, 256, 256 * u64::from(blocks), COPY);
        let reference = vec![case.call("", blocks, 256, reference)];
        case.launch.check = Some(Check {
            reference,
            outputs: vec![0],
            expected: vec![],
            tolerance: Default::default(),
        });
        case.run("tesla-c1060")
            .map(|measurement| measurement.checked)
            .map_err(|reason| reason.code)
    };
    assert_eq!(checked(4, "st.global.u32 [%to], %i;"), Ok(true));
    assert_eq!(
        checked(4, "st.global.u32 [%to], %t;"),
        Err(ReasonCode::WrongOutput)
    );
    assert_eq!(checked(60_000, "st.global.u32 [%to], %t;"), Ok(false));
}
