//! Each fault is reported with its file, its line, its cause and the likely fix.

use insta::assert_snapshot;

use crate::fixtures::{Folder, SCALE, SCALE_PTX, npy, scale_with};

/// Gives the error in the benchmark `SCALE`, once a part of it has been replaced.
#[track_caller]
fn benchmark_error(old: &str, new: &str) -> String {
    Folder::new()
        .with("b.toml", scale_with(old, new))
        .with("three.npy", npy(&[0.0; 3]))
        .error("b.toml", "")
}

/// Gives the error in a matrix that has these keys at its top, and one `[[benchmark]]`.
fn matrix_error(top: &str, entry: &str) -> String {
    Folder::new()
        .with("m.toml", format!("{top}\n[[benchmark]]\n{entry}"))
        .with("twin.toml", SCALE)
        .error("m.toml", "")
}

/// Gives the error in `scale.toml`, once one file of its folder has these contents.
fn file_error(name: &str, contents: impl AsRef<[u8]>) -> String {
    Folder::new().with(name, contents).error("scale.toml", "")
}

#[test]
fn in_the_keys_that_name_the_kernel() {
    assert_snapshot!(
        benchmark_error("kernel =", "kernal ="),
        @r#"
    b.toml:3: unknown key `kernal`; did you mean `kernel`?
      known: name, description, guessed, axes, let, where, require, variants, buffers, constants, check, cache, precision, budget, sustain, time_limit, show, slowdown_across, threshold, earlier_axes, tuning, source, kernel, grid, block, shared_bytes, carve_out, registers, cooperative, cluster, args, constexprs, num_warps, num_stages, num_ctas, maxnreg, calls, repeat, index, swap and 15 more
    "#
    );
    assert_snapshot!(
        benchmark_error("kernel = \"scale\"\n", ""),
        @"b.toml:1: the key `kernel` is missing"
    );
    assert_snapshot!(
        benchmark_error("kernel = \"scale\"", "kernel = \"scael\""),
        @r"
        b.toml:3: unknown kernel `scael`; did you mean `scale`?
          known: scale, takes_struct
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("scale.ptx", "scale2.ptx"),
        @r"
        b.toml:2: there is no file scale2.ptx; did you mean `scale.ptx`?
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("scale.ptx", "scale.txt"),
        @r"
        b.toml:2: a source is a .cu, .py, .ptx or .cubin file, not `scale.txt`
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
}

#[test]
fn in_the_keys_of_the_launch() {
    assert_snapshot!(
        benchmark_error("block = [32]", "block = [32"),
        @"b.toml:6: not valid TOML: missing comma between array elements, expected `,`"
    );
    assert_snapshot!(
        benchmark_error("block = [32]", "block = [1, 2, 3, 4]"),
        @"b.toml:5: `block` must be one to three numbers or expressions"
    );
    assert_snapshot!(
        benchmark_error("block = [32]", "block = [0]"),
        @r"
        b.toml:5: a block's side must be from 1 to 4294967295, but `0` is 0
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("block = [32]", "block = [32]\ncluster = [3]"),
        @r"
        b.toml:6: 1 blocks do not divide into clusters of 3
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("block = [32]", "block = [32]\ndefines = { A = 1 }"),
        @"b.toml:6: `defines` has no meaning without a .cu source"
    );
    assert_snapshot!(
        benchmark_error("block = [32]", "block = [32]\nprecision = 0.5"),
        @r#"b.toml:6: `precision` must be a percentage in quotes, such as "0.5%""#
    );
    assert_snapshot!(
        benchmark_error("block = [32]", "block = [32]\nshow = ['gbps']"),
        @r"
        b.toml:6: unknown metric `gbps`; did you mean `gb_per_s`?
          known: time, slowdown, gb_per_s, percent_of_peak_bandwidth, giga_operations_per_s, tflop_per_s, percent_of_peak_arithmetic, results_per_clock_and_sm, ns_per_operation, instructions_issued, conflicts_per_shared_instruction_percent, replay_percent, instructions, global_load_requests, global_store_requests, global_load_transactions, global_store_transactions, shared_load_requests, shared_store_requests, shared_load_wavefronts, shared_store_wavefronts, shared_bank_conflicts, local_load_requests, local_store_requests, constant_load_requests, shuffle_requests, atomic_requests, dram_read_bytes, dram_write_bytes, registers, shared_bytes, local_bytes, spilled_bytes, occupancy, blocks_per_sm, blocks_per_cluster
        "
    );
    assert_snapshot!(
        benchmark_error(
            "block = [32]",
            "block = [32]\nconstants = [{ name = 'weight', type = 'f32', value = 1 }]"
        ),
        @r"
        b.toml:6: unknown __constant__ or __device__ variable `weight`; did you mean `weights`?
          known: weights
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error(
            "block = [32]",
            "block = [32]\nconstants = [{ name = 'weights', type = 'f64', value = [1, 2] }]"
        ),
        @r"
        b.toml:6: `weights` holds 8 bytes, not 16
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
}

#[test]
fn in_an_expression() {
    assert_snapshot!(
        benchmark_error("ceil_div(n, 32)", "64 / (n - 40) + 5"),
        @r"
        b.toml:4: division by zero in `64 / (n - 40) + 5`
          in the cell scale n=40 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("ceil_div(n, 32)", "n << 62"),
        @r"
        b.toml:4: overflow in `n << 62`
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("ceil_div(n, 32)", "n << 32"),
        @r"
        b.toml:4: overflow: a grid's side must be from 1 to 4294967295, but `n << 32` is 17179869184
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("ceil_div(n, 32)", "N"),
        @r"
        b.toml:4: unknown axis or name `N`; did you mean `n`?
          known: n, compute_capability, sm_version, sm_count, clock_mhz, memory_bytes, l2_bytes, pitch_alignment, max_threads_per_block, max_threads_per_sm, max_shared_bytes_per_block
        "
    );
}

#[test]
fn in_a_fill() {
    assert_snapshot!(
        benchmark_error("\"index\"", "\"randon\""),
        @"b.toml:8: unknown fill `randon`; did you mean `random`?"
    );
    assert_snapshot!(
        benchmark_error("\"index\"", "\"1 / (i - 1)\""),
        @r"
        b.toml:8: division by zero in `1 / (i - 1)` at i = 1
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("\"index\"", "\"index\", min = 0"),
        @r#"b.toml:8: `min` has no meaning unless the fill is "random""#
    );
    assert_snapshot!(
        benchmark_error("\"index\"", "\"random\", min = 2"),
        @r"
        b.toml:8: no value lies between `min` and `max`
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("\"index\"", "\"three.npy\""),
        @r"
        b.toml:8: three.npy holds 3 elements, but the buffer's length is 4
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
}

#[test]
fn in_an_argument() {
    assert_snapshot!(
        benchmark_error("value = 2", "value = 2, length = 2"),
        @"b.toml:9: `length` has no meaning beside `value`: a scalar has `value`, a buffer `length`"
    );
    assert_snapshot!(
        benchmark_error("\"f32\", value = 2", "\"f31\", value = 2"),
        @r"
        b.toml:9: unknown type `f31`; did you mean `f32`?
          known: i8, i16, i32, i64, u8, u16, u32, u64, e4m3, e5m2, f16, bf16, f32, f64
        "
    );
    assert_snapshot!(
        benchmark_error("\"f32\", value = 2", "\"i32\", value = 2"),
        @r"
        b.toml:9: `factor` is i32, but parameter 3 of `scale` is f32
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("\"f32\", value = 2", "\"f32\", length = 2"),
        @r"
        b.toml:9: `factor` is a pointer of 8 bytes, but parameter 3 of `scale` is f32
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("value = 2", "value = 1e39"),
        @r"
        b.toml:9: overflow: 1e39 does not fit in f32 in `1e39`
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("value = \"n\"", "value = \"n << 30\""),
        @r"
        b.toml:10: overflow: 4294967296 does not fit in i32 in `n << 30`
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("value = \"n\"", "value = \"n / 8.0\""),
        @r"
        b.toml:10: 0.5 is not a whole number in `n / 8.0`
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("  { name = \"factor\", type = \"f32\", value = 2 },\n", ""),
        @r"
        b.toml:6: the kernel `scale` has 4 parameters (a pointer or i64, a pointer or i64, f32, i32 or u32), but `args` gives 3
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        benchmark_error("name = \"in\"", "name = \"out\""),
        @r#"b.toml:8: `out` is described twice; to pass it again, write "out""#
    );
}

#[test]
fn in_an_axis() {
    assert_snapshot!(
        benchmark_error("[4, 40]", "[]"),
        @"b.toml:14: the axis `n` is empty: give it a value"
    );
    assert_snapshot!(
        benchmark_error("[4, 40]", "{ from = 9, to = 1 }"),
        @"b.toml:14: the axis `n` is empty: give it a value"
    );
    assert_snapshot!(
        benchmark_error("[4, 40]", "{ from = 1, to = 'sm_count' }"),
        @"b.toml:14: an axis is the same on every target, so a range cannot read the device"
    );
    assert_snapshot!(
        benchmark_error("[4, 40]", "{ from = 1, to = 1e18 }"),
        @"b.toml:14: `n` has 1000000000000000000 values; a matrix may have 1000000 cells at most"
    );
    assert_snapshot!(
        benchmark_error("[4, 40]", "[4]\nsm_count = [1]"),
        @"b.toml:15: `sm_count` already has a meaning in expressions: choose another name"
    );
    assert_snapshot!(
        benchmark_error("[4, 40]", "[4]\n'a,b' = [[1, 2], [3]]"),
        @"b.toml:15: each row of `a,b` needs 2 values, but one has 1"
    );
}

#[test]
fn in_a_check() {
    assert_snapshot!(
        benchmark_error("[4, 40]", "[4]\n[check]\nrelative = 0.1"),
        @"b.toml:15: a check needs a reference `kernel`, or `expected` files"
    );
    assert_snapshot!(
        benchmark_error("[4, 40]", "[4]\n[check]\nkernel = 'scale'\noutputs = ['output']"),
        @r"
        b.toml:17: unknown buffer `output`; did you mean `out`?
          known: out, in
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
}

#[test]
fn in_the_targets_of_a_matrix() {
    assert_snapshot!(
        matrix_error("target = ['gpu:*']", "use = 'pitch'"),
        @r"
        m.toml:1: unknown key `target`; did you mean `targets`?
          known: name, project, targets, each_device, benchmark
        "
    );
    assert_snapshot!(
        matrix_error("targets = ['emulated:a1000']", "use = 'pitch'"),
        @r"
        m.toml:1: unknown target `emulated:a1000`; did you mean `emulated:a100`?
          known: emulated:geforce-8800-gtx, emulated:tesla-c1060, emulated:gtx-480, emulated:tesla-k20, emulated:gtx-980, emulated:tesla-p100, emulated:tesla-v100, emulated:tesla-t4, emulated:a100, gpu:a100, emulated:rtx-3060, emulated:l4, emulated:l40s, emulated:rtx-4090, emulated:h100, emulated:h200, emulated:b200, emulated:rtx-5090
        "
    );
    assert_snapshot!(
        matrix_error("targets = ['h100']", "use = 'pitch'"),
        @r"
        m.toml:1: unknown target `h100`; did you mean `emulated:h100`?
          known: emulated:geforce-8800-gtx, emulated:tesla-c1060, emulated:gtx-480, emulated:tesla-k20, emulated:gtx-980, emulated:tesla-p100, emulated:tesla-v100, emulated:tesla-t4, emulated:a100, gpu:a100, emulated:rtx-3060, emulated:l4, emulated:l40s, emulated:rtx-4090, emulated:h100, emulated:h200, emulated:b200, emulated:rtx-5090
        "
    );
    assert_snapshot!(
        matrix_error("targets = ['gpu:a100', 'gpu:b*']", "use = 'pitch'"),
        @r"
        m.toml:1: unknown target `gpu:b*`; did you mean `gpu:a100`?
          known: emulated:geforce-8800-gtx, emulated:tesla-c1060, emulated:gtx-480, emulated:tesla-k20, emulated:gtx-980, emulated:tesla-p100, emulated:tesla-v100, emulated:tesla-t4, emulated:a100, gpu:a100, emulated:rtx-3060, emulated:l4, emulated:l40s, emulated:rtx-4090, emulated:h100, emulated:h200, emulated:b200, emulated:rtx-5090
        "
    );
    assert_snapshot!(
        matrix_error("targets = []", "use = 'pitch'"),
        @"m.toml:1: `targets` is empty; leave it out to take every target"
    );
}

#[test]
fn in_an_entry_of_a_matrix() {
    assert_snapshot!(
        matrix_error("", "use = 'bank-conflict'"),
        @r"
        m.toml:3: unknown benchmark `bank-conflict`; did you mean `bank-conflicts`?
          known: pitch, bank-conflicts, shuffle, uniform-work, gather, matmul, stream, latency
        "
    );
    assert_snapshot!(
        matrix_error("", "use = 'pitch'\naxes = { block = [1] }"),
        @r"
        m.toml:4: unknown axis `block`; did you mean `blocks`?
          known: direction, pitch, element_bytes, blocks, rows, columns
        "
    );
    assert_snapshot!(
        matrix_error("", "use = 'pitch'\naxes = { blocks = [] }"),
        @"m.toml:4: the axis `blocks` is empty: give it a value"
    );
    assert_snapshot!(
        matrix_error("", "use = 'pitch'\naxes = { direction = ['colums'] }"),
        @r"
        m.toml:4: unknown direction `colums`; did you mean `columns`?
          known: columns, rows
        "
    );
    assert_snapshot!(
        matrix_error("", "use = 'pitch'\naxes = { pitch = [1000] }"),
        @r"
        m.toml:3: `pitch` requires that the pitch is at least the number of columns
          in the cell pitch direction=rows pitch=1000 element_bytes=32 blocks=8 rows=1611 columns=1613 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        matrix_error("", "use = 'pitch'\nwhere = 'blocks > 1000'"),
        @"m.toml:4: `where` leaves no cell of `pitch`"
    );
    assert_snapshot!(
        matrix_error("", "use = 'pitch'\nwhere = 'direction'"),
        @r"
        m.toml:4: 'rows' is text, not a number in `direction`
          in the cell pitch direction=rows pitch=unpadded element_bytes=32 blocks=8 rows=1611 columns=1613 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        matrix_error("", "use = 'm.toml'"),
        @"m.toml:1: this is a matrix, but `use` needs a benchmark file"
    );
    assert_snapshot!(
        matrix_error("", "use = 'scale.toml'\n[[benchmark]]\nuse = 'twin.toml'"),
        @"m.toml:5: twin.toml and scale.toml are both called `scale`, so their results would mix"
    );
    assert_snapshot!(
        matrix_error(
            "",
            "use = 'pitch'\naxes = { rows = { from = 1, to = 999999 }, columns = { from = 1, to = 999999 } }"
        ),
        @"m.toml:3: the matrix has at least 215999568000216 cells, and the limit is 1000000: shorten an axis or name fewer targets"
    );
}

#[test]
fn on_the_command_line() {
    let folder = Folder::new();
    assert_snapshot!(
        folder.error("pich", ""),
        @r"
        unknown benchmark `pich`; did you mean `pitch`?
          known: pitch, bank-conflicts, shuffle, uniform-work, gather, matmul, stream, latency
        "
    );
    assert_snapshot!(
        folder.error("pitch", "row=1"),
        @r"
        --axis: unknown axis `row`; did you mean `rows`?
          known: direction, pitch, element_bytes, blocks, rows, columns
        "
    );
    assert_snapshot!(
        folder.error("pitch", "rows="),
        @"--axis: the axis `rows` is empty: give it a value"
    );
    assert_snapshot!(
        folder.error("pitch", "rows=1 rows=2"),
        @"--axis: the axis `rows` is given twice"
    );
    assert_snapshot!(
        folder.error("pitch", "emulated:v100"),
        @r"
        --target: unknown target `emulated:v100`; did you mean `emulated:tesla-v100`?
          known: emulated:geforce-8800-gtx, emulated:tesla-c1060, emulated:gtx-480, emulated:tesla-k20, emulated:gtx-980, emulated:tesla-p100, emulated:tesla-v100, emulated:tesla-t4, emulated:a100, gpu:a100, emulated:rtx-3060, emulated:l4, emulated:l40s, emulated:rtx-4090, emulated:h100, emulated:h200, emulated:b200, emulated:rtx-5090
        "
    );
    assert_snapshot!(
        folder.error("scale.ptx", ""),
        @"scale.ptx: this is a kernel's source; `warpfleet init` writes a benchmark file for it"
    );
}

#[test]
fn in_a_module() {
    assert_snapshot!(
        file_error("scale.ptx", SCALE_PTX.replace("mul.f32", "mull.f32")),
        @r"
        scale.ptx:27: unknown instruction `mull`; did you mean `mul`?
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
    assert_snapshot!(
        file_error("scale.ptx", &SCALE_PTX[..400]),
        @r"
        scale.ptx:18: undeclared register `%r`; `%r<4>` declares only the numbers below 4
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );

    let folder = Folder::new()
        .with("b.toml", scale_with("scale.ptx", "k.cubin"))
        .with("k.cubin", SCALE_PTX);
    assert_snapshot!(
        folder.error("b.toml", ""),
        @r"
        b.toml:2: cannot use k.cubin: it is not a cubin (Unsupported ELF header)
          in the cell scale n=4 on emulated:geforce-8800-gtx
        "
    );
}

#[test]
fn in_the_bytes_of_a_file() {
    assert_snapshot!(
        file_error("scale.toml", b"name = 'a'\n# caf\xe9\n"),
        @"scale.toml:2: this is not UTF-8 text; save the file as UTF-8"
    );
    assert_snapshot!(
        file_error("scale.toml", "#".repeat(2 << 20)),
        @"scale.toml is larger than the limit of 1 MiB"
    );
    assert_snapshot!(
        file_error("scale.toml", format!("name = {}", "[".repeat(100_000))),
        @"scale.toml:1: not valid TOML: cannot recurse further; max recursion depth met"
    );
    assert_snapshot!(
        file_error("scale.toml", ""),
        @"scale.toml:1: the file is empty, or holds only comments"
    );
}
