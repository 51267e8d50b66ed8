//! Checks launches of several calls, buffers that fill variables, warm caches and output checks.

use warpfleet_model::{Buffer, Cache, Check, ElementType, Fill, ReasonCode};

use crate::harness::{Case, Kernel, kernel};

const COPY: &str = "ld.global.u32 %r0, [%from]; st.global.u32 [%to], %r0;";
/// Leaves in `out` indices that each fall into a sector of their own.
const WRITE_INDICES: &str = "mul.lo.u32 %r0, %t, 8; st.global.u32 [%to], %r0;";
/// Reads `in` at the indices in `out`.
const GATHER: &str = "
    ld.global.u32 %r1, [%to];
    mad.wide.u32 %d0, %r1, 4, %in;
    ld.global.u32 %r0, [%d0];";

/// A grid that is large enough to be sampled.
fn on_large_grid(body: &str) -> Kernel<'_> {
    kernel(body).blocks(8192).threads(256).buffer_words(1 << 21)
}

/// Each warp takes 4 transactions for its indices, and 32 for the words that they point to.
#[track_caller]
fn assert_gather_is_scattered(case: &Case) {
    let warps = 8192 * 8;
    let transactions = case.measure("h100").counters["global_load_transactions"];
    assert_eq!(transactions, (4 + 32) * warps);
}

#[test]
fn indices_from_an_earlier_call_are_all_computed() {
    let mut case = on_large_grid(GATHER).case();
    case.launch.setup = vec![case.add_module(on_large_grid(WRITE_INDICES))];
    assert_gather_is_scattered(&case);
}

#[test]
fn indices_from_the_same_call_are_computed() {
    let body = format!("{WRITE_INDICES} {GATHER}");
    assert_gather_is_scattered(&on_large_grid(&body).case());
}

#[test]
fn blocks_that_share_a_queue_are_all_executed() {
    let body = "
        again:
            atom.global.add.u32 %r0, [%out], 1;
            setp.ge.u32 %p0, %r0, 5000;
            @%p0 ret;
            ld.global.u32 %r1, [%in];
            bra again;";
    let measurement = kernel(body).blocks(50_000).measure("h100");
    assert!(!measurement.extrapolated);
    assert_eq!(measurement.counters["global_load_requests"], 5000);
}

#[test]
fn a_symbol_buffer_fills_its_variable() {
    let mut case = kernel("ld.const.u32 %r0, [c + 4]; st.global.u32 [%to], %r0;")
        .declarations(".const .u32 c[2];")
        .case();
    case.launch.buffers.push(Buffer {
        name: "c".into(),
        element: ElementType::U32,
        length: 2,
        fill: Fill::Constant(42),
        is_symbol: true,
        relocations: Default::default(),
    });
    assert_eq!(case.output().unwrap(), [42]);

    case.launch.buffers[2].length = 3;
    let reason = case.output().unwrap_err();
    assert_eq!(reason.code, ReasonCode::BadLaunch);
    insta::assert_snapshot!(reason.text, @"`c` holds 8 bytes, but is given 12");
}

/// The MiB that DRAM reads, to the nearest whole one, while `calls` calls each copy `mib` MiB.
fn dram_read_mib(mib: u32, cache: Cache, calls: usize) -> u64 {
    let mut case = kernel(COPY)
        .blocks(mib << 10)
        .threads(256)
        .buffer_words(u64::from(mib) << 18)
        .case();
    case.launch.cache = cache;
    case.launch.timed = vec![case.launch.timed[0].clone(); calls];
    let half_mib = case.measure("h100").counters["dram_read_bytes"].div_ceil(1 << 19);
    half_mib / 2
}

#[test]
fn l2_keeps_what_fits_for_a_warm_launch_and_for_the_next_call() {
    assert_eq!(dram_read_mib(4, Cache::Cold, 1), 4);
    assert_eq!(dram_read_mib(4, Cache::Warm, 1), 0);
    assert_eq!(dram_read_mib(4, Cache::Cold, 2), 4);
    assert_eq!(dram_read_mib(256, Cache::Warm, 1), 256);
    assert_eq!(dram_read_mib(256, Cache::Cold, 2), 512);
}

/// Runs a copy with a check against `reference`, and returns whether the output was verified.
fn verify_copy(blocks: u32, reference: &str) -> Result<bool, ReasonCode> {
    let mut case = kernel(COPY)
        .blocks(blocks)
        .threads(256)
        .buffer_words(256 * u64::from(blocks))
        .case();
    let reference = case.add_module(kernel(reference).blocks(blocks).threads(256));
    case.launch.check = Some(Check {
        reference: vec![reference],
        outputs: vec![0],
        expected: Vec::new(),
        tolerance: Default::default(),
    });
    match case.run("tesla-c1060") {
        Ok(measurement) => Ok(measurement.checked),
        Err(reason) => Err(reason.code),
    }
}

#[test]
fn a_check_runs_only_where_everything_is_executed() {
    let right = "st.global.u32 [%to], %i;";
    let wrong = "st.global.u32 [%to], %t;";
    assert_eq!(verify_copy(4, right), Ok(true));
    assert_eq!(verify_copy(4, wrong), Err(ReasonCode::WrongOutput));
    assert_eq!(verify_copy(60_000, wrong), Ok(false));
}
