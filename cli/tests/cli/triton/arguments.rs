//! How arguments reach a kernel, and what Triton specialises it for.

use super::*;

const STORE_N: &str = "
def k(out, n):
    tl.store(out + tl.arange(0, 128), n, mask=tl.arange(0, 128) < n)
";

/// Numbers the cells by their code, so that two cells have the same number if they have the same code.
fn code_numbers(home: &Home) -> Vec<usize> {
    let hashes = kernel_hashes(&home.json(RUN));
    let first_with = |hash| hashes.iter().position(|own| own == hash).unwrap();
    hashes.iter().map(first_with).collect()
}

#[test]
#[ignore = "needs Triton"]
fn integers_and_pointers_are_specialised_as_by_the_jit() {
    let lines = "num_warps = 1
        args = [
          { name = 'out', type = 'f32', length = 200, offset = 'offset' },
          { name = 'n', type = 'i32', value = 'n' },
        ]
        axes = { 'n,offset' = [[16, 0], [32, 4], [17, 0], [18, 0], [1, 0], [16, 1]] }";

    let plain = home_with(&format!("@triton.jit{STORE_N}"), lines);
    assert_eq!(code_numbers(&plain), [0, 0, 2, 2, 4, 5]);

    let decorator = "@triton.jit(do_not_specialize=['n'], do_not_specialize_on_alignment=['out'])";
    let unspecialised = home_with(&format!("{decorator}{STORE_N}"), lines);
    assert_eq!(code_numbers(&unspecialised), [0; 6]);
}

#[test]
#[ignore = "needs Triton"]
fn every_kind_of_argument_arrives() {
    let python = "
@triton.jit
def k(out, one, absent, wide: tl.int64, large, flag, BETWEEN: tl.constexpr, pair, half: tl.float16, mask, left_out=7):
    tl.static_assert(absent is None and wide.dtype == tl.int64 and flag.dtype == tl.int1)
    tl.static_assert(mask.dtype.element_ty == tl.int1)
    tl.store(out, one)
    tl.store(out + 1, wide)
    tl.store(out + 2, large >> 32)
    tl.store(out + 3, flag)
    tl.store(out + 4, tl.load(pair[0]) * pair[1])
    tl.store(out + 5, half)
    tl.store(out + 6, left_out + BETWEEN)
";
    let arguments = "
        { name = 'one', type = 'i32', value = 1 },
        { name = 'absent', value = 'null' },
        { name = 'wide', type = 'i32', value = -5 },
        { name = 'large', type = 'i64', value = '3 << 32' },
        { name = 'flag', type = 'bool', value = true },
        { name = 'pair', fields = [
          { name = 'x', type = 'bfloat16', length = 8, fill = 'index', offset = 3 },
          { name = 'factor', type = 'f32', value = 0.5 },
        ] },
        { name = 'half', type = 'f16', value = 0.25 },
        { name = 'mask', type = 'bool', length = 1, fill = 1 },";
    let values = ["1", "-5", "3", "1", "1.5", "0.25", "17"];
    let lines = expecting(&values, arguments, "constexprs = { BETWEEN = 10 }");

    assert_checked(&home_with(python, &lines).json(RUN));
}

#[test]
#[ignore = "needs Triton"]
fn a_constexpr_may_be_any_python_value() {
    let python = "
@triton.jit
def double(x):
    return 2 * x

@triton.jit
def k(out, TEXT: tl.constexpr, NOTHING: tl.constexpr, TYPE: tl.constexpr, SHAPE: tl.constexpr, LOW: tl.constexpr,
      FUNCTION: tl.constexpr, MODE: tl.constexpr, num_stages: tl.constexpr):
    tl.static_assert(TEXT == 'double' and NOTHING is None and TYPE == tl.bfloat16 and MODE == 'fast')
    tl.static_assert(LOW == float('-inf'))
    tl.store(out, FUNCTION(SHAPE[0] + SHAPE[1]))
    tl.store(out + 1, num_stages)
";
    let keys = r#"num_stages = 2
        axes = { n = [3], T = ["bfloat16"], mode = ["fast"] }
        [constexprs]
        TEXT = "'double'"
        NOTHING = "None"
        TYPE = "tl.{T}"
        SHAPE = ["n", 4]
        LOW = -inf
        FUNCTION = { python = "double" }
        MODE = "mode""#;

    assert_checked(&home_with(python, &expecting(&["14", "2"], "", keys)).json(RUN));
}

#[test]
#[ignore = "needs Triton"]
fn each_round_of_a_loop_gets_the_code_for_its_arguments() {
    let python = "
@triton.jit
def k(out, step):
    tl.store(out + step, 10 * step)
";
    let step = "{ name = 'step', type = 'i32', value = 'step' }";
    let keys = "calls = [{ repeat = 3, index = 'step' }]";

    assert_checked(&home_with(python, &expecting(&["0", "10", "20"], step, keys)).json(RUN));
}

const SUM_OF_ROW: &str = "
    rows = tl.sum(source.load([16, 0]), axis=1)
    tl.store(out + tl.arange(0, 8), rows, mask=tl.arange(0, 8) < 2)
";
const MATRIX: &str = "{ name = 'x', type = 'f32', length = '64 * 128', fill = 'i / 128' }";

#[test]
#[ignore = "needs Triton"]
fn a_tensor_map_is_a_descriptor_with_or_without_the_accelerator() {
    let python = format!("@triton.jit\ndef k(out, source):{SUM_OF_ROW}");
    // A row of the block is four times as long as a swizzled box can be.
    let map = format!(
        "{{ name = 'source', tensor_map = {{ buffer = {MATRIX}, shape = [100, 64], strides = [512], box = [128, 8] }} }}"
    );
    let home = home_with(&python, &expecting(&["1600", "1700"], &map, ""));

    assert_checked(&home.json(&format!("{RUN} --target emulated:a100")));
}

#[test]
#[ignore = "needs Triton"]
fn a_kernel_that_makes_a_descriptor_gets_scratch_memory() {
    let make = "source = tl.make_tensor_descriptor(x, [64, 100], [128, 1], [8, 128])";
    let python = format!("@triton.jit\ndef k(out, x):\n    {make}{SUM_OF_ROW}");
    let home = home_with(&python, &expecting(&["1600", "1700"], MATRIX, ""));

    assert_checked(&home.json(RUN));
}

#[test]
#[ignore = "needs Triton"]
fn a_target_that_triton_cannot_compile_for_is_skipped() {
    let python = "@triton.jit\ndef k(out):\n    tl.store(out, tl.program_id(0).to(tl.float32).to(tl.float8e4nv).to(tl.float32))";
    let home = home_with(
        python,
        "args = [{ name = 'out', type = 'f32', length = 1 }]",
    );

    let run = home.json(&format!(
        "{RUN} --target emulated:a100 --target emulated:tesla-p100"
    ));

    assert_eq!(column(&run, "status"), ["skipped", "skipped", "ok"]);
    let reasons = column(&run, "reason");
    assert_says(&reasons[0], "Triton needs compute capability 7.0");
    assert_says(&reasons[1], "k.py:5: ");
    assert_says(&reasons[1], "fp8e4nv not supported in this architecture");
}

#[test]
#[ignore = "needs Triton and NVRTC"]
fn variants_in_triton_and_in_cuda_share_a_file() {
    let python = "@triton.jit\ndef k(out, VALUE: tl.constexpr):\n    tl.store(out, VALUE)";
    let keys = "constexprs = { VALUE = 5 }
        variants.triton = { num_warps = 1 }
        variants.cuda = { source = 'k.cu', block = 1 }";
    let home = home_with(python, &expecting(&["5"], "", keys))
        .with("k.cu", "__global__ void k(double* out) { *out = 5; }");

    assert_checked(&home.json(RUN));
}
