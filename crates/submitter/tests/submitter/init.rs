//! The first benchmark file that `warpfleet init` writes for a kernel.

use insta::assert_snapshot;
use warpfleet_submitter::{Draft, starter};

use crate::fixtures::{Folder, H100, cells, emulate};

const SOURCE: &str = r#"
// __global__ void commented_out(int x) {}
#define BROKEN __global__ void in_a_macro() {
typedef double real;
struct Grid { int rows, cols; const real* weights; float2 origin; };
__global__ void declared_only(int);

namespace app {
template <typename T, int TILE = 16>
static __global__ void __launch_bounds__(256, (2))
blur(T* __restrict__ out, const unsigned int *const indices, const float4 colours[], Grid grid, size_t numPixels, bool wraps) {
  extern __shared__ char room[];
  const int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  room[threadIdx.x] = 1;
  if (x < grid.cols && y < grid.rows) out[y * grid.cols + x] = colours[indices[x]].w * grid.weights[y];
}
}

extern "C" __global__ void empty(void) {}
"#;

#[test]
fn parameters_become_arguments() {
    let folder = Folder::new().with("k.cu", SOURCE);
    let starter = starter(&folder.path("k.cu"), "k.cu", None).unwrap();
    assert_eq!(starter.kernel, "app::blur");
    assert_eq!(starter.other_kernels, ["empty"]);

    assert_snapshot!(keys(&starter.text), @r#"
    name = "app::blur"
    source = "k.cu"
    kernel = "app::blur<{T}, 16>"
    guessed.T = "no launch gives the template this type"
    guessed.block = "the kernel only sets a limit to its threads"
    guessed.contents = "what these buffers hold may steer the kernel: indices"
    guessed.grid = "no launch of the kernel was found"
    guessed.lengths = "nothing tells the lengths of these buffers: out, indices, colours, weights"
    guessed.n = "it stands for the size of the work"
    guessed.origin = "no launch gives this argument, so it is 1"
    guessed.shared_bytes = "no launch of the kernel was found"
    guessed.sizes = "these are taken for sizes: rows, cols, numPixels"
    guessed.wraps = "no launch gives this argument, so it is 1"
    grid = ["ceil_div(n, threads)", "ceil_div(n, threads)"]
    block = ["threads", "threads"]
    shared_bytes = "8 * (threads * threads)"
    args = [
      { name = "out", type = "{T}", length = "n * n", fill = "random" },
      { name = "indices", type = "u32", length = "n * n", fill = "random", min = 0, max = "n - 1" },
      { name = "colours", type = "f32x4", length = "n * n", fill = "random" },
      { name = "grid", fields = [
        { name = "rows", type = "i32", value = "n" },
        { name = "cols", type = "i32", value = "n" },
        { name = "weights", type = "f64", length = "n * n", fill = "random" },
        { name = "origin", type = "f32x2", value = 1 },
      ] },
      { name = "numPixels", type = "u64", value = "n" },
      { name = "wraps", type = "u8", value = 1 },
    ]
    [axes]
    T = ["float"]
    n = [512, 2048]
    threads = [16]
    "#);
}

fn keys(benchmark_file: &str) -> String {
    let lines = benchmark_file.lines();
    let keys: Vec<_> = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    keys.join("\n")
}

const PROGRAM: &str = r#"
#define USE_DOUBLE
#include "kernels.cuh"
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define CHECK(call) do { if (call) exit(1); } while (0)

template <int ROWS>
void launch(real* out, const real* in, int rows, int columns, int threads) {
  dim3 block(threads, ROWS), grid;
  grid.x = CEIL_DIV(rows, ROWS);
  if (threads > 512) sum_rows<ROWS, true><<<1, block>>>(out, in, nullptr, columns, 0);
  else sum_rows<ROWS, false> << <grid, block, threads * ROWS * sizeof(real) >> >(out, in, NULL, columns, 1.f / 4);
}

int main(int argc, char** argv) {
  int B = 8, T = 16, C = 768;
  // EDIT
  const int thread_counts[] = {32, 64, 128};
  real *out, *in;
  size_t bytes = B * T * C * sizeof(real);
  CHECK(cudaMalloc((void**)&in, bytes));
  CHECK(cudaMalloc(&out, sizeof(real) * B * T));
  for (int j = 0; j < 3; j++) launch<2>(out, in, B * T, C, thread_counts[j]);
}"#;
const KERNELS: &str = r#"
#pragma once
#ifdef USE_DOUBLE
typedef double real;
#else
typedef float real;
#endif
template <int ROWS, bool IS_WIDE>
__global__ void sum_rows(real* out, const real* in, const int* skipped, int C, float scale) {
  extern __shared__ real sums[];
  const int row = blockIdx.x * ROWS + threadIdx.y;
  sums[threadIdx.y * blockDim.x + threadIdx.x] = in[row * C + threadIdx.x];
  __syncthreads();
  out[row] = scale * sums[threadIdx.y * blockDim.x];
}"#;

fn program(edit: &str) -> Folder {
    Folder::new()
        .with("src/main.cu", PROGRAM.replace("// EDIT", edit))
        .with("include/kernels.cuh", KERNELS)
}

#[test]
fn a_launch_is_followed_back_to_main() {
    let starter = starter(&program("").path("src/main.cu"), "src/main.cu", None).unwrap();
    assert_snapshot!(keys(&starter.text), @r#"
    name = "sum_rows"
    source = "src/main.cu"
    kernel = "sum_rows<{ROWS}, false>"
    include = ["include"]
    grid = ["(B * T + ROWS - 1) / ROWS"]
    block = ["threads", "ROWS"]
    shared_bytes = "threads * ROWS * 8"
    args = [
      { name = "out", type = "f64", length = "B * T", fill = "random" },
      { name = "in", type = "f64", length = "B * T * C", fill = "random" },
      { name = "skipped", value = "null" },
      { name = "C", type = "i32", value = "C" },
      { name = "scale", type = "f32", value = 0.25 },
    ]
    [axes]
    B = [8]
    C = [768]
    ROWS = [2]
    T = [16]
    threads = [64]
    "#);
}

#[test]
fn a_value_that_the_program_may_change_is_a_guess() {
    let edits = [
        "if (argc > 1) C = atoi(argv[1]);",
        "C = atoi(argv[1]);",
        "scanf(\"%d\", &C);",
        "std::cin >> C;",
        "C *= argc;",
        "int other = 4; std::swap(C, other);",
    ];
    for edit in edits {
        let starter = starter(&program(edit).path("src/main.cu"), "", None).unwrap();
        assert_eq!(starter.guesses, ["C"], "{edit}");
    }
}

/// `run` launches a kernel with the size that it is given.
fn starter_for_main(statements: &str) -> (Vec<String>, String) {
    let source = format!(
        "__global__ void k(int n) {{}}\n\
         int size(float) {{ return 1024; }}\nint size(int a) {{ return a * 1024; }}\n\
         void run(int n) {{ k<<<n, 256>>>(n); }}\nint main(int argc) {{ {statements} }}"
    );
    let starter = starter(&Folder::new().with("k.cu", source).path("k.cu"), "", None).unwrap();
    (starter.guesses, starter.text)
}

#[test]
fn one_value_among_several_is_a_guess() {
    let cases = [
        ("run(1); run(4096);", "n"),
        ("int m = 2; run(m); m = 4096; run(m);", "n"),
        ("run(1); k<<<64, 256>>>(64);", "launch"),
        (
            "int sides[] = {8, 8}; sides[0] = 64; run(sides[0]);",
            "sides",
        ),
        ("int sides[] = {8, 8}; read(sides); run(sides[0]);", "sides"),
        ("int sizes[] = {2, 4, 8}; run(sizes[argc]);", "sizes"),
        (
            "int sizes[] = {2, 4, 8}; for (int i = 0; i < 1; i++) run(sizes[i]);",
            "sizes",
        ),
        ("run(size(4));", "size"),
    ];
    for (statements, guess) in cases {
        assert_eq!(starter_for_main(statements).0, [guess], "{statements}");
    }
}

#[test]
fn a_value_that_is_certain_is_no_guess() {
    let cases = [
        "run(8); run( 8 );",
        "int sizes[] = {2, 4, 8}; int last = 2; run(sizes[last]);",
        "int sizes[] = {8}; run(sizes[0]); sizes[0] = 2;",
    ];
    for statements in cases {
        let (guesses, text) = starter_for_main(statements);
        assert!(guesses.is_empty() && text.contains("n = [8]"), "{text}");
    }
}

#[test]
fn guesses_mark_the_results_until_their_lines_are_deleted() {
    let folder = Folder::new();
    let text = starter(&folder.path("scale.ptx"), "scale.ptx", None)
        .unwrap()
        .text;
    let folder = folder.with("b.toml", &text);
    let prepared = folder.prepare("b.toml", H100);
    let guesses = "block, grid, lengths, n, sizes, types, value_3";
    assert_eq!(cells(&prepared)[0].provenance["guessed"], guesses);
    let plan = &prepared.cells.plan;
    assert_eq!(
        plan.benchmarks()[0].description,
        format!("GUESSED LAUNCH ({guesses}).")
    );
    assert!(plan.guess_warnings()[0].contains("b.toml:7: the times of `scale` rest on guesses"));

    let prepared = folder
        .with("b.toml", text.replace("guessed.", "# "))
        .prepare("b.toml", H100);
    assert!(prepared.cells.plan.guess_warnings().is_empty());
    assert!(!cells(&prepared)[0].provenance.contains_key("guessed"));
}

const TRITON_PTX: &str = "
.version 8.7
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 global_smem[];
.visible .entry fill(
  .param .u64 .ptr .global .align 1 fill_param_0,
  .param .u64 fill_param_1,
  .param .u64 .ptr .global .align 1 fill_param_2,
  .param .u64 .ptr .global .align 1 fill_param_3
)
.reqntid 256
{
  .reg .b64 %rd<3>;
  ld.param.b64 %rd1, [fill_param_0];
  ld.param.b64 %rd2, [fill_param_1];
  st.shared.b64 [global_smem + 2040], %rd2;
  st.global.b64 [%rd1], %rd2;
  ret;
}";

fn triton_cache() -> Folder {
    let metadata = r#"{"name": "fill", "num_warps": 8, "shared": 2048, "global_scratch_size": 128, "profile_scratch_size": 0}"#;
    let ir =
        "tt.func public @fill(%out_ptr: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %count: i64) {
        %id = tt.get_program_id x : i32
        %first = arith.muli %id, %c4096_i32 : i32";
    Folder::new()
        .with("fill.ptx", TRITON_PTX)
        .with("fill.json", metadata)
        .with("fill.ttir", ir)
}

#[test]
fn tritons_cache_gives_the_block_the_shared_memory_and_the_hidden_parameters() {
    let starter = starter(&triton_cache().path("fill.ptx"), "fill.ptx", None).unwrap();
    assert_snapshot!(keys(&starter.text), @r#"
    name = "fill"
    source = "fill.ptx"
    kernel = "fill"
    guessed.grid = "Triton's cache does not hold it, so it follows from the kernel's tiles"
    guessed.lengths = "nothing tells the lengths of these buffers: out_ptr"
    guessed.n = "it stands for the size of the work"
    guessed.sizes = "these are taken for sizes: count"
    grid = ["ceil_div(n, 4096)"]
    block = [256]
    shared_bytes = 2048
    args = [
      { name = "out_ptr", type = "bf16", length = "n", fill = "random" },
      { name = "count", type = "i64", value = "n" },
      { name = "global_scratch", type = "u8", length = "ceil_div(n, 4096) * 128", fill = "zero" },
      { name = "profile_scratch", value = "null" },
    ]
    [axes]
    n = [1048576, 16777216]
    "#);
    check_that_starter_runs(triton_cache(), "fill.ptx", "fill", "emulated:a100 n=8192");

    let without_cache = Folder::new().with("fill.ptx", TRITON_PTX);
    check_that_starter_runs(without_cache, "fill.ptx", "fill", "emulated:a100 n=8192");
}

#[test]
fn launch_bounds_limit_the_guessed_block() {
    let source =
        "constexpr int WARPS = 2;\n__global__ __launch_bounds__(32 * WARPS, 4) void k(float* x) {}";
    let starter = starter(&Folder::new().with("k.cu", source).path("k.cu"), "", None).unwrap();
    assert!(starter.text.contains("threads = [64]"), "{}", starter.text);
}

#[test]
fn a_source_that_is_cut_short_or_endless_causes_no_panic() {
    let whole = [KERNELS, PROGRAM].concat();
    let mut sources: Vec<_> = (0..whole.len())
        .step_by(23)
        .map(|end| whole[..end].to_owned())
        .collect();
    sources.push(
        "#include \"k.cu\"\n#define A A B\n#define B(x) B(A)\nA(A)\n#if 1 / 0\n#else\n#else".into(),
    );
    sources.push("int f(int n) { return f(n); }\n__global__ void k(int n) {}\nint main() { k<<<f(1), 0>>>(f(2)); }".into());
    for source in sources {
        let folder = Folder::new().with("k.cu", &source);
        if let Ok(starter) = starter(&folder.path("k.cu"), "k.cu", None) {
            let folder = folder.with("b.toml", starter.text);
            assert!(
                Draft::load(folder.request("b.toml", H100)).is_ok(),
                "{source}"
            );
        }
    }
}

#[test]
fn a_misspelt_kernel_gets_a_suggestion() {
    let folder = Folder::new();
    let error = starter(&folder.path("scale.ptx"), "", Some("scael"))
        .err()
        .unwrap();
    assert_snapshot!(
        error.message,
        @r"
        unknown kernel `scael`; did you mean `scale`?
          known: scale, takes_struct
        "
    );
}

#[track_caller]
fn check_that_starter_runs(folder: Folder, source: &str, kernel: &str, options: &str) {
    let starter = starter(&folder.path(source), source, Some(kernel)).unwrap();
    let prepared = folder
        .with("b.toml", starter.text)
        .prepare("b.toml", options);
    for outcome in emulate(&prepared) {
        assert!(outcome.is_ok(), "{outcome:?}");
    }
}

#[test]
fn a_file_for_ptx_runs_as_it_is() {
    check_that_starter_runs(Folder::new(), "scale.ptx", "scale", "emulated:a100");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_file_for_a_source_runs_as_it_is() {
    for kernel in ["blur", "empty"] {
        let folder = Folder::new().with("k.cu", SOURCE);
        check_that_starter_runs(folder, "k.cu", kernel, "emulated:a100 n=512");
    }
    check_that_starter_runs(program(""), "src/main.cu", "sum_rows", "emulated:a100");
}
