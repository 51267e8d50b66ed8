//! From a kernel file as people keep it to a result, with each compiler present or missing.

use std::ffi::OsStr;

use crate::harness::*;

const WITH_HOST_CODE: &str = r#"#include <stdio.h>
#include <vector>
#include "factor.h"

template <typename T>
__global__ void scale(T* data, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) data[i] *= FACTOR;
}

void report(const std::vector<float>& values) { printf("%zu\n", values.size()); }

template <typename T>
void launch(T* data) {
  int n = 4096;
  scale<<<(n + 127) / 128, 128>>>(data, n);
}

int main() {}
"#;

/// Only nvcc has this trait, from the C++ library's own header.
const NEEDS_NVCC: &str = "if (i < n && std::is_lvalue_reference<T&>::value)";

const TILED_BENCHMARK: &str = "name = 'k'
source = 'k.cu'
kernel = 'k'
grid = [1]
block = [1]
include = ['inc']
defines = { TILE = 'tile' }
axes = { tile = [8, 16] }";

fn home_with_host_code() -> Home {
    let home = Home::new()
        .with("scale.cu", WITH_HOST_CODE)
        .with("factor.h", "#define FACTOR 2");
    home.run("init scale.cu").expect(0, "Wrote scale.toml");
    home
}

fn run_with_variable(home: &Home, name: &str, value: impl AsRef<OsStr>) -> Ended {
    let run = "run scale.toml --target emulated:a100 --axis T=double --axis n=1000 --format json";
    run_to_end(home.command(run).env(name, value))
}

fn home_with_header(header: &str) -> Home {
    Home::new()
        .with("k.toml", TILED_BENCHMARK)
        .with("k.cu", "#include \"k.h\"\n__global__ void k() {}")
        .with("inc/k.h", header)
}

#[test]
fn init_overwrites_nothing_and_a_missing_nvrtc_comes_with_advice() {
    let home = home_with_host_code();

    home.run("init scale.cu")
        .expect(2, "scale.toml exists already");
    run_with_variable(&home, "WARPFLEET_NVRTC", home.folder())
        .expect(2, "pip install nvidia-cuda-nvrtc-cu12");
}

#[test]
#[ignore = "needs NVRTC"]
fn host_code_needs_no_nvcc_and_guesses_are_not_quiet() {
    let home = home_with_host_code();
    let warning = "rest on guesses: T, lengths";

    for command in ["check", "explain", "run"] {
        let mut command = home.command(&format!("{command} scale.toml --target emulated:a100"));
        run_to_end(command.env("WARPFLEET_NVCC", "none")).expect(0, warning);
    }
    let table = home.run("results 1").success().stdout;
    assert!(
        table.starts_with("scale: GUESSED LAUNCH (T, lengths)."),
        "{table}"
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn a_kernel_that_uses_the_host_s_library_gets_nvrtc_s_error() {
    let home = home_with_host_code().with(
        "scale.cu",
        &WITH_HOST_CODE.replace("if (i < n)", NEEDS_NVCC),
    );
    let nvrtc_error = "scale.cu:8: namespace \"std\" has no member \"is_lvalue_reference\"";

    run_with_variable(&home, "WARPFLEET_NVCC", "none")
        .expect(2, nvrtc_error)
        .expect(2, "without the host's headers: <vector>");
    // An nvcc that does not work hides nothing.
    run_with_variable(&home, "WARPFLEET_NVCC", "/bin/false")
        .expect(2, nvrtc_error)
        .expect(2, "fails too");
}

#[test]
#[ignore = "needs NVRTC"]
fn an_error_names_a_cell_that_has_it() {
    let home = home_with_header("#if TILE == 16\n#error no\n#endif");

    home.run("run k.toml --target emulated:a100")
        .expect(2, "in the cell k tile=16");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_header_in_the_current_folder_is_not_taken_for_the_revision_s() {
    let home = home_with_header("");
    home.commit();

    let mut compare = home.command("compare ../k.toml --against HEAD --target emulated:a100");
    run_to_end(compare.current_dir(home.path("inc"))).success();
}

#[test]
#[ignore = "needs WARPFLEET_TEST_NVCC, the path of an nvcc"]
fn nvcc_compiles_what_nvrtc_cannot() {
    let home = home_with_host_code().with(
        "scale.cu",
        &WITH_HOST_CODE.replace("if (i < n)", NEEDS_NVCC),
    );
    let nvcc = std::env::var_os("WARPFLEET_TEST_NVCC").unwrap();

    let run = run_with_variable(&home, "WARPFLEET_NVCC", nvcc)
        .success()
        .json();

    let result = &results(&run)[0];
    let compiler = string(&result["environment"]["compiler"]);
    assert!(compiler.starts_with("nvcc 1"), "{result}");
    assert_eq!(
        result["counters"]["global_load_transactions"],
        1000 * 8 / 32
    );
}

#[test]
#[ignore = "needs WARPFLEET_TEST_NVCC, the path of an nvcc"]
fn a_benchmark_can_ask_for_nvcc() {
    let benchmark = format!("compiler = 'nvcc'\n{TILED_BENCHMARK}");
    let home = home_with_header("").with("k.toml", &benchmark);
    let run_with = |nvcc: &OsStr| {
        let mut run = home.command("run k.toml --target emulated:a100 --axis tile=8 --format json");
        run_to_end(run.env("WARPFLEET_NVCC", nvcc))
    };

    run_with("none".as_ref()).expect(2, "`compiler` asks for nvcc");
    let nvcc = std::env::var_os("WARPFLEET_TEST_NVCC").unwrap();
    let run = run_with(&nvcc).success().json();
    assert!(string(&results(&run)[0]["environment"]["compiler"]).starts_with("nvcc 1"));
}

#[test]
#[ignore = "needs WARPFLEET_NVRTC_11_8, an NVRTC with no headers beside it"]
fn a_missing_header_of_cudas_comes_with_advice() {
    let home = home_with_host_code().with("scale.cu", "\n#include <cuda_fp16.h>");
    let bare_nvrtc = std::env::var_os("WARPFLEET_NVRTC_11_8").unwrap();
    let mut check = home.command("check scale.toml --target emulated:a100");
    check
        .env("WARPFLEET_NVRTC", bare_nvrtc)
        .env("WARPFLEET_NVCC", "none");

    let advice = "scale.cu:2: CUDA's header <cuda_fp16.h> is not installed. To get it:\n";
    run_to_end(&mut check)
        .expect(2, advice)
        .expect(2, "pip install 'nvidia-cuda-runtime-cu11==11.8.*'");
}

/// Runs `scale.toml` on a thousand elements, and returns how many of them the kernel has loaded.
fn loaded_elements(home: &Home, variables: &[(&str, &OsStr)]) -> f64 {
    let mut command = home.command(
        "run scale.toml --target emulated:a100 --axis T=double --axis n=1000 --format json",
    );
    let run = run_to_end(command.envs(variables.iter().copied()))
        .success()
        .json();
    number(&results(&run)[0]["counters"]["global_load_transactions"]) * 32.0 / 8.0
}

#[test]
#[ignore = "needs WARPFLEET_TEST_NVCC, the path of an nvcc"]
fn the_cache_follows_the_headers_that_only_nvcc_finds() {
    let source = WITH_HOST_CODE.replace("i < n", "i < COUNT");
    let home = home_with_host_code().with("scale.cu", &source);
    home.remove("factor.h");
    let nvcc = std::env::var_os("WARPFLEET_TEST_NVCC").unwrap();
    let variables = [
        ("WARPFLEET_NVCC", nvcc.as_os_str()),
        ("CPATH", "first:second".as_ref()),
    ];

    for (folder, count) in [("second", 32), ("second", 64), ("first", 96)] {
        let header = format!("#define FACTOR 2\n#define COUNT {count}");
        home.write(&format!("{folder}/factor.h"), &header);
        assert_eq!(loaded_elements(&home, &variables), f64::from(count));
    }

    let mut check = home.command("check scale.toml --target emulated:a100 --axis T=double");
    let log = run_to_end(check.envs(variables)).success().stderr;
    assert!(!log.contains("Compiling"), "{log}");
}

#[test]
#[ignore = "needs WARPFLEET_NVRTC_11_8, an NVRTC with no headers beside it"]
fn the_cache_follows_a_header_deep_in_the_toolkit() {
    let source = "#include <deep/count.h>
        template <typename T> __global__ void scale(T* data, int n) {
          if (blockIdx.x * blockDim.x + threadIdx.x < COUNT) data[threadIdx.x] *= 2;
        }";
    let home = home_with_host_code().with("scale.cu", source);
    home.copy_bare_nvrtc("toolkit/lib");

    for count in [32, 64] {
        home.write(
            "toolkit/include/deep/count.h",
            &format!("#define COUNT {count}"),
        );
        let loaded = loaded_elements(&home, &[("WARPFLEET_NVRTC", home.path("toolkit").as_ref())]);
        assert_eq!(loaded, f64::from(count));
    }
}
