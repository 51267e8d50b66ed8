//! Benchmarks whose sources are `.cu` files or cubins.
//!
//! These tests need NVRTC 12 and CUDA's headers, in a place where `warpfleet doctor` finds them.

use std::sync::Mutex;

use insta::assert_snapshot;
use warpfleet_matrix::Resolved;
use warpfleet_model::{Call, Launch, ReasonCode};
use warpfleet_submitter::{Draft, Prepared};

use crate::fixtures::{
    Folder, H100, cells, emulate, first_launch, first_output, fleet, scale_with,
};

/// Makes `k.toml`, a benchmark of one warp whose kernel gets a buffer of 32 floats.
fn benchmark(source: &str, kernel: &str, more_keys: &str) -> Folder {
    let text = format!(
        "name = 'k'\nsource = 'src/k.cu'\nkernel = '{kernel}'\ngrid = 1\nblock = 32\n\
         args = [{{ name = 'x', type = 'f32', length = 32, fill = 'index' }}]\n{more_keys}"
    );
    Folder::new().with("k.toml", text).with("src/k.cu", source)
}

fn first_element(folder: &Folder, options: &str) -> f32 {
    first_output(&folder.prepare("k.toml", options))[0]
}

/// Prepares `k.toml`, and gives the messages that the user would see meanwhile.
fn messages_while_preparing(folder: &Folder) -> Vec<String> {
    let messages = Mutex::new(Vec::new());
    let draft = Draft::load(folder.request("k.toml", H100)).unwrap();
    draft
        .prepare(&fleet(), &|text| {
            messages.lock().unwrap().push(text.to_owned())
        })
        .unwrap();
    messages.into_inner().unwrap()
}

fn first_call(cell: &Resolved) -> &Call {
    &cell.launch.as_ref().unwrap().timed[0]
}

fn has_cubin(prepared: &Prepared, cell: &Resolved) -> bool {
    let module = prepared.blobs.get(first_call(cell).module).unwrap();
    module.starts_with(b"\x7fELF")
}

#[test]
#[ignore = "needs NVRTC"]
fn includes_defines_templates_and_namespaces_reach_the_kernel() {
    let source = r#"
        #include <cstdint>
        #include <stdio.h>
        #include <float.h>
        #include "near.h"
        #include <far.h>
        namespace ns {
        template <typename T, unsigned N> __global__ void k(float* x) {
            x[threadIdx.x] = NEAR + FAR + HALVED / 2 + sizeof(T) * N + std::uint8_t(FLT_MAX > 1);
        }
        }"#;
    let more_keys = "
        include = ['headers']
        defines = { HALVED = 'h' }
        options = ['-O3', '--use_fast_math']
        [axes]
        T = ['unsigned short']
        N = [100]
        h = [1.0]";
    let folder = benchmark(source, "ns::k<{T},{N}>", more_keys)
        .with("src/near.h", "#define NEAR 10")
        .with("headers/far.h", "#define FAR 20");
    assert_eq!(first_element(&folder, H100), 231.5);
}

#[test]
#[ignore = "needs NVRTC and CUDA's headers"]
fn cudas_own_headers_are_found() {
    let source = "
        #include <cuda_fp16.h>
        #include <cooperative_groups.h>
        #include <cub/block/block_reduce.cuh>
        #include <stdint.h>
        __global__ void k(float* x) {
            const uint32_t rank = cooperative_groups::this_thread_block().thread_rank();
            using Reduce = cub::BlockReduce<float, 32>;
            __shared__ Reduce::TempStorage storage;
            x[rank] = Reduce(storage).Sum(__half2float(__float2half(x[rank])));
        }";
    // Two architectures are compiled at once, each by its own copy of NVRTC.
    let prepared = benchmark(source, "k", "").prepare("k.toml", "emulated:a100 emulated:h100");
    assert_eq!(first_output(&prepared)[0], 496.0);
    assert!(emulate(&prepared).iter().all(Result::is_ok));
}

#[test]
#[ignore = "needs NVRTC"]
fn each_target_gets_its_own_architecture() {
    let source = "
        __global__ void k(float* x) {
        #ifdef __CUDA_ARCH_FEAT_SM90_ALL
            x[0] = 1;
        #else
            x[0] = __CUDA_ARCH__;
        #endif
        }";
    let folder = benchmark(source, "k", "");
    assert_eq!(first_element(&folder, "emulated:tesla-c1060"), 500.0);
    assert_eq!(first_element(&folder, "emulated:rtx-3060"), 860.0);
    assert_eq!(first_element(&folder, H100), 1.0);

    let prepared = folder.prepare("k.toml", "emulated:tesla-c1060 emulated:a100 gpu:a100");
    let [older_than_compiler, profile, gpu] = cells(&prepared).try_into().unwrap();
    assert!(!has_cubin(&prepared, &older_than_compiler));
    assert!(!has_cubin(&prepared, &profile));
    assert!(has_cubin(&prepared, &gpu));
    assert!(first_call(&older_than_compiler).registers.is_none());
    assert!(first_call(&profile).registers.is_some());
    assert!(first_call(&gpu).registers.is_some());
    assert!(gpu.provenance["compiler"].ends_with("for sm_80"));
}

#[test]
#[ignore = "needs NVRTC"]
fn a_source_that_compiles_for_some_targets_is_skipped_on_the_others() {
    let source = "__global__ void k(float* x) { x[0] = __reduce_add_sync(~0u, threadIdx.x); }";
    let prepared =
        benchmark(source, "k", "").prepare("k.toml", "emulated:tesla-v100 emulated:a100");
    let [on_v100, on_a100] = emulate(&prepared).try_into().unwrap();
    assert!(on_a100.is_ok());

    let reason = on_v100.unwrap_err();
    assert!(reason.code.is_skip());
    let cause = "k.cu:1: identifier \"__reduce_add_sync\" is undefined";
    assert!(reason.text.contains(cause), "{reason}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_cell_with_too_much_static_shared_memory_is_skipped() {
    let source = "
        __global__ void k(float* x) {
            __shared__ volatile float s[N];
            s[threadIdx.x] = 1;
            x[0] = s[5];
        }";
    let more_keys = "defines = { N = 'n' }\naxes = { n = [32, 999999] }";
    let prepared = benchmark(source, "k", more_keys).prepare("k.toml", H100);
    let [small, large] = emulate(&prepared).try_into().unwrap();
    assert!(small.is_ok());
    assert_eq!(large.unwrap_err().code, ReasonCode::TooMuchSharedMemory);
}

fn launch_with_64_live_values(more_keys: &str) -> Launch {
    let source = "
        __global__ void k(float* x) {
            float v[64];
            #pragma unroll
            for (int i = 0; i < 64; i++) v[i] = ((volatile float*)x)[i % 32];
            #pragma unroll
            for (int i = 63; i >= 0; i--) ((volatile float*)x)[0] = v[i];
        }";
    first_launch(&benchmark(source, "k", more_keys).prepare("k.toml", H100))
}

#[test]
#[ignore = "needs NVRTC"]
fn spills_are_reported() {
    let unlimited = launch_with_64_live_values("");
    assert!(unlimited.timed[0].registers > Some(64));
    assert_eq!(unlimited.spilled_bytes, Some(0));

    let limited = launch_with_64_live_values("options = ['--maxrregcount 32']");
    assert_eq!(limited.timed[0].registers, Some(32));
    assert!(limited.spilled_bytes > Some(100));
}

#[test]
#[ignore = "needs NVRTC"]
fn the_cache_goes_by_the_contents_of_every_header() {
    let source = "#include \"a/outer.h\"\n__global__ void k(float* x) { x[0] = VALUE; }";
    let folder = benchmark(source, "k", "")
        .with("src/a/outer.h", "#include \"inner.h\"")
        .with("src/a/inner.h", "#define VALUE 1");
    assert_eq!(messages_while_preparing(&folder), ["Compiling."]);
    assert!(messages_while_preparing(&folder).is_empty());
    assert_eq!(first_element(&folder, H100), 1.0);

    let folder = folder.with("src/a/inner.h", "#define VALUE 2");
    assert_eq!(messages_while_preparing(&folder), ["Compiling."]);
    assert_eq!(first_element(&folder, H100), 2.0);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_files_plain_kernels_share_one_compilation() {
    let source = "
        __global__ void one(float* x) { x[0] = 1; }
        namespace {
        __global__ void two(float* x) { x[0] = (unsigned __int128)x[8] << 70 >> 72; }
        }";
    let more_keys = "options = '--device-int128'\naxes = { k = ['one', 'two'] }";
    let folder = benchmark(source, "{k}", more_keys);
    assert_eq!(messages_while_preparing(&folder), ["Compiling."]);
    assert!(
        emulate(&folder.prepare("k.toml", H100))
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(first_element(&folder, &format!("{H100} k=two")), 2.0);

    let error = folder.error("k.toml", &format!("{H100} k=one,tow,two"));
    assert!(error.contains("unknown kernel `tow`"), "{error}");
}

/// Gives the first line of the error. The lines after it quote the compiler's log, which varies with its release.
fn compile_error(source: &str, kernel: &str) -> String {
    let folder = benchmark(source, kernel, "").with("src/bad.h", "\n__device__ int int x;");
    let error = folder.error("k.toml", H100);
    error.lines().next().unwrap().into()
}

#[test]
#[ignore = "needs NVRTC"]
fn the_compilers_errors_have_their_file_and_line() {
    assert_snapshot!(
        compile_error("\n__global__ void k(float* x) { x[0] = y; }", "k"),
        @r#"src/k.cu:2: identifier "y" is undefined"#
    );
    assert_snapshot!(
        compile_error("__global__ void kernel(float* x) {}", "kernle"),
        @"k.toml:3: unknown kernel `kernle`; did you mean `kernel`?"
    );

    // If nvcc is installed, it words these errors.
    let in_header = compile_error("#include \"bad.h\"", "k");
    assert!(in_header.starts_with("src/bad.h:2: "), "{in_header}");

    let missing_header = compile_error("#include \"none.h\"", "k");
    assert!(
        missing_header.starts_with("src/k.cu:1: "),
        "{missing_header}"
    );
    assert!(missing_header.contains("none.h"), "{missing_header}");

    let in_name = compile_error("template <int> __global__ void k(float* x) {}", "k<float>");
    assert!(
        in_name.starts_with("k.toml:2: the compiler refuses the kernel's name"),
        "{in_name}"
    );
}

fn cubin_for_a100(source: &str) -> Vec<u8> {
    // A mangled name makes the module keep all kernels.
    let benchmark = scale_with("scale.ptx", "k.cu").replace("l = \"scale", "l = \"_Z5scalePfPKffi");
    let folder = Folder::new().with("k.cu", source).with("b.toml", benchmark);
    let prepared = folder.prepare("b.toml", "gpu:a100");
    let module = first_launch(&prepared).timed[0].module;
    prepared.blobs.get(module).unwrap().to_vec()
}

#[test]
#[ignore = "needs NVRTC"]
fn a_cubin_is_held_against_its_arguments_and_runs_on_its_gpus_alone() {
    let cubin = cubin_for_a100(
        "__constant__ float weights[2];
         struct Thing { char bytes[20]; };
         __global__ void scale(float* out, const float* in, float factor, int n) { out[0] = weights[n]; }
         __global__ void other(char c, Thing thing, double d) {}",
    );
    let constants = "constants = [{ name = 'weights', type = 'f32', value = 1 }]\n[axes]";
    let text = scale_with("scale.ptx", "k.cubin").replace("[axes]", constants);
    let folder = Folder::new().with("k.cubin", cubin).with("b.toml", &text);

    let prepared = folder.prepare("b.toml", "emulated:a100 gpu:a100 n=4");
    let [on_profile, on_gpu] = cells(&prepared).try_into().unwrap();
    assert_eq!(
        on_profile.launch.unwrap_err().text,
        "a cubin runs on real GPUs only"
    );
    assert_eq!(first_call(&on_gpu).kernel, "_Z5scalePfPKffi");

    let folder = folder.with(
        "b.toml",
        text.replace("kernel = \"scale\"", "kernel = \"other\""),
    );
    assert_snapshot!(
        folder.error("b.toml", "gpu:a100"),
        @r"
        b.toml:6: the kernel `other` has 3 parameters (1 bytes, 20 bytes, 8 bytes), but `args` gives 4
          in the cell scale n=4 on gpu:a100
        "
    );
}

#[track_caller]
fn check_example(name: &str, axes: &str) {
    let path = format!("{}/../../examples/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    let outcomes = emulate(&Folder::new().prepare(&path, &format!("{H100} {axes}")));
    assert!(outcomes.len() > 1);
    for outcome in outcomes {
        assert!(outcome.unwrap().checked);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_examples_pass_their_checks() {
    check_example("transpose", "n=70 T=float,double");
    check_example("sum", "n=5000");
    check_example("fusion", "n=1000");
}
