//! The first benchmark file that `warpfleet init` writes for a kernel.

use insta::assert_snapshot;
use warpfleet_submitter::starter;

use crate::fixtures::{Folder, emulate};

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

    let keys: Vec<_> = starter
        .text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    assert_snapshot!(keys.join("\n"), @r#"
    name = "app::blur"
    source = "k.cu"
    kernel = "app::blur<{T}, {TILE}>"
    grid = ["ceil_div(n, threads)", "ceil_div(n, threads)"]
    block = ["threads", "threads"]
    shared_bytes = "8 * threads * threads"
    args = [
      { name = "out", type = "{T}", length = "n * n", fill = "random" },
      { name = "indices", type = "u32", length = "n * n", fill = "random", min = 0, max = "n - 1" },
      { name = "colours", type = "f32", length = "4 * n * n", fill = "random" },
      { name = "grid", fields = [
        { name = "rows", type = "i32", value = "n" },
        { name = "cols", type = "i32", value = "n" },
        { name = "weights", type = "f64", length = "n * n", fill = "random" },
        { name = "origin", type = "f32", value = [1, 1] },
      ] },
      { name = "numPixels", type = "u64", value = "n" },
      { name = "wraps", type = "u8", value = 1 },
    ]
    [axes]
    n = [512, 2048]
    threads = [16]
    T = ["float"]
    TILE = [16]
    "#);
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
}
