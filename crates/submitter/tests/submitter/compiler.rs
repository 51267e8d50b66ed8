//! `.cu` sources and cubins. These need NVRTC 12 and CUDA's headers where `warpfleet doctor` finds them.

use std::sync::atomic::{AtomicUsize, Ordering};

use warpfleet_model::ReasonCode;

use crate::*;

const H100: &str = "emulated:h100";

/// A benchmark of one warp, whose kernel gets a buffer of 32 floats.
fn folder(source: &str, kernel: &str, more: &str) -> Folder {
    let text = format!(
        "name = 'k'\nsource = 'src/k.cu'\nkernel = '{kernel}'\ngrid = 1\nblock = 32\n\
         args = [{{ name = 'x', type = 'f32', length = 32, fill = 'index' }}]\n{more}"
    );
    Folder::new().with("k.toml", text).with("src/k.cu", source)
}

#[test]
#[ignore = "needs NVRTC"]
fn includes_defines_templates_and_namespaces_reach_the_kernel() {
    let source = "#include <cstdint>\n#include <stdio.h>\n#include <float.h>\n#include \"near.h\"\n#include <far.h>\n\
                  namespace ns { template <typename T, unsigned N> __global__ void k(float* x) {\n\
                  x[threadIdx.x] = NEAR + FAR + HALVED / 2 + sizeof(T) * N + std::uint8_t(FLT_MAX > 1); } }";
    let more = "include = ['headers']\ndefines = { HALVED = 'h' }\noptions = ['-O3', '--use_fast_math']\n\
                [axes]\nT = ['unsigned short']\nN = [100]\nh = [1.0]";
    let folder = folder(source, "ns::k<{T},{N}>", more)
        .with("src/near.h", "#define NEAR 10")
        .with("headers/far.h", "#define FAR 20");
    assert_eq!(first_output(&folder.prepare("k.toml", H100))[0], 231.5);
}

#[test]
#[ignore = "needs NVRTC and CUDA's headers"]
fn cudas_own_headers_are_found() {
    let source = "#include <cuda_fp16.h>\n#include <cooperative_groups.h>\n#include <cub/block/block_reduce.cuh>\n#include <stdint.h>\n\
                  __global__ void k(float* x) {\n\
                  const uint32_t rank = cooperative_groups::this_thread_block().thread_rank();\n\
                  using Reduce = cub::BlockReduce<float, 32>; __shared__ Reduce::TempStorage storage;\n\
                  x[rank] = Reduce(storage).Sum(__half2float(__float2half(x[rank]))); }";
    assert_eq!(
        first_output(&folder(source, "k", "").prepare("k.toml", H100))[0],
        496.0
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn each_target_gets_its_own_architecture() {
    let source = "__global__ void k(float* x) {\n#ifdef __CUDA_ARCH_FEAT_SM90_ALL\nx[0] = 1;\n#else\nx[0] = __CUDA_ARCH__;\n#endif\n}";
    let folder = folder(source, "k", "");
    let seen = ["tesla-c1060", "rtx-3060", "h100"]
        .map(|name| first_output(&folder.prepare("k.toml", &format!("emulated:{name}")))[0]);
    assert_eq!(seen, [500.0, 860.0, 1.0]);

    let prepared = folder.prepare("k.toml", "emulated:tesla-c1060 emulated:a100 gpu:a100");
    let described = |cell: &Resolved| {
        let call = &cell.launch.as_ref().unwrap().timed[0];
        (
            prepared
                .blobs
                .get(call.module)
                .unwrap()
                .starts_with(b"\x7fELF"),
            call.registers.is_some(),
        )
    };
    assert_eq!(
        cells(&prepared).iter().map(described).collect::<Vec<_>>(),
        [(false, false), (false, true), (true, true)]
    );
    assert!(cells(&prepared)[2].provenance["compiler"].ends_with("for sm_80"));
}

#[test]
#[ignore = "needs NVRTC"]
fn a_source_that_compiles_for_some_targets_is_skipped_on_the_others() {
    let source = "__global__ void k(float* x) { x[0] = __reduce_add_sync(~0u, threadIdx.x); }";
    let outcomes =
        emulate(&folder(source, "k", "").prepare("k.toml", "emulated:tesla-v100 emulated:a100"));
    let reason = outcomes[0].as_ref().unwrap_err();
    assert!(
        reason.code.is_skip()
            && reason
                .text
                .contains("k.cu:1: identifier \"__reduce_add_sync\" is undefined"),
        "{reason}"
    );
    assert!(outcomes[1].is_ok());

    let source = "__global__ void k(float* x) { __shared__ volatile float s[N]; s[threadIdx.x] = 1; x[0] = s[5]; }";
    let outcomes = emulate(
        &folder(
            source,
            "k",
            "defines = { N = 'n' }\naxes = { n = [32, 999999] }",
        )
        .prepare("k.toml", H100),
    );
    assert_eq!(
        outcomes
            .into_iter()
            .map(|outcome| outcome.err().map(|reason| reason.code))
            .collect::<Vec<_>>(),
        [None, Some(ReasonCode::TooMuchSharedMemory)]
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn spills_are_reported() {
    let source = "__global__ void k(float* x) { float v[64];\n\
                  #pragma unroll\nfor (int i = 0; i < 64; i++) v[i] = ((volatile float*)x)[i % 32];\n\
                  #pragma unroll\nfor (int i = 63; i >= 0; i--) ((volatile float*)x)[0] = v[i]; }";
    let launch = |more| first_launch(&folder(source, "k", more).prepare("k.toml", H100));
    let (free, bound) = (launch(""), launch("options = ['--maxrregcount 32']"));
    assert_eq!(
        (free.spilled_bytes, bound.timed[0].registers),
        (Some(0), Some(32))
    );
    assert!(free.timed[0].registers > Some(64) && bound.spilled_bytes > Some(100));
}

#[test]
#[ignore = "needs NVRTC"]
fn the_cache_goes_by_the_contents_of_every_header() {
    let value = |folder: &Folder| {
        let (misses, request) = (
            AtomicUsize::new(0),
            Request {
                roots: vec![folder.path("k.toml")],
                targets: vec![H100.into()],
                axes: vec![],
            },
        );
        let prepared = Draft::load(request)
            .unwrap()
            .prepare(&fleet(), &|_| _ = misses.fetch_add(1, Ordering::Relaxed))
            .unwrap();
        (first_output(&prepared)[0], misses.into_inner())
    };
    let folder = folder(
        "#include \"a/outer.h\"\n__global__ void k(float* x) { x[0] = VALUE; }",
        "k",
        "",
    );
    let folder = folder
        .with("src/a/outer.h", "#include \"inner.h\"")
        .with("src/a/inner.h", "#define VALUE 1");
    assert_eq!([value(&folder), value(&folder)], [(1.0, 1), (1.0, 0)]);
    assert_eq!(
        value(&folder.with("src/a/inner.h", "#define VALUE 2")),
        (2.0, 1)
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn a_files_plain_kernels_share_one_compilation() {
    let source = "__global__ void one(float* x) { x[0] = 1; }\n\
                  namespace { __global__ void two(float* x) { x[0] = (unsigned __int128)x[8] << 70 >> 72; } }";
    let folder = folder(
        source,
        "{k}",
        "options = '--device-int128'\naxes = { k = ['one', 'two'] }",
    );
    let (said, targets) = (std::sync::Mutex::new(Vec::new()), vec![H100.into()]);
    let draft = Draft::load(Request {
        roots: vec![folder.path("k.toml")],
        targets,
        axes: vec![],
    })
    .unwrap();
    let prepared = draft
        .prepare(&fleet(), &|text| said.lock().unwrap().push(text.to_owned()))
        .unwrap();
    assert_eq!(said.into_inner().unwrap(), ["Compiling."]);
    assert!(emulate(&prepared).iter().all(Result::is_ok));
    assert_eq!(
        first_output(&folder.prepare("k.toml", &format!("{H100} k=two")))[0],
        2.0
    );
    let error = folder.error("k.toml", &format!("{H100} k=one,tow,two"));
    assert!(error.contains("unknown kernel `tow`"), "{error}");
}

#[test]
#[ignore = "needs NVRTC"]
fn the_compilers_errors_have_their_file_and_line() {
    let error = |source: &str, kernel| {
        folder(source, kernel, "")
            .with("src/bad.h", "\nint int x;")
            .error("k.toml", H100)
    };
    for (error, start, part) in [
        (
            error("\n__global__ void k(float* x) { x[0] = y; }", "k"),
            "src/k.cu:2: ",
            "\"y\" is undefined",
        ),
        (error("#include \"bad.h\"", "k"), "src/bad.h:2: ", ""),
        (error("#include \"none.h\"", "k"), "src/k.cu:1: ", "none.h"),
        (
            error("__global__ void kernel(float* x) {}", "kernle"),
            "k.toml:3: ",
            "did you mean `kernel`?",
        ),
        (
            error("template <int> __global__ void k(float* x) {}", "k<float>"),
            "k.toml:2: ",
            "refuses the kernel's name",
        ),
    ] {
        assert!(error.starts_with(start) && error.contains(part), "{error}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_cubin_is_held_against_its_arguments_and_runs_on_its_gpus_alone() {
    let source = "__constant__ float weights[2];\nstruct Thing { char bytes[20]; };\n\
                  __global__ void scale(float* out, const float* in, float factor, int n) { out[0] = weights[n]; }\n\
                  __global__ void other(char c, Thing thing, double d) {}";
    let prepared = Folder::new()
        .with("k.cu", source)
        .with("b.toml", SCALE.replace("scale.ptx", "k.cu"))
        .prepare("b.toml", "gpu:a100");
    let cubin = prepared
        .blobs
        .get(first_launch(&prepared).timed[0].module)
        .unwrap();
    let text = SCALE.replace("scale.ptx", "k.cubin").replace(
        "[axes]",
        "constants = [{ name = 'weights', type = 'f32', value = 1 }]\n[axes]",
    );
    let folder = Folder::new().with("k.cubin", cubin).with("b.toml", &text);
    let launches: Vec<_> = cells(&folder.prepare("b.toml", "emulated:a100 gpu:a100 n=4"))
        .into_iter()
        .map(|cell| cell.launch)
        .collect();
    assert_eq!(
        launches[0].as_ref().unwrap_err().text,
        "a cubin runs on real GPUs only"
    );
    assert_eq!(
        launches[1].as_ref().unwrap().timed[0].kernel,
        "_Z5scalePfPKffi"
    );
    let error = folder
        .with(
            "b.toml",
            text.replace("kernel = \"scale\"", "kernel = \"other\""),
        )
        .error("b.toml", "gpu:a100");
    assert!(
        error.contains("has 3 parameters (1 bytes, 20 bytes, 8 bytes)"),
        "{error}"
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn the_examples_pass_their_checks() {
    for (name, axes) in [
        ("transpose", "n=70 T=float,double"),
        ("sum", "n=5000"),
        ("fusion", "n=1000"),
    ] {
        let path = format!("{}/../../examples/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        let outcomes = emulate(&Folder::new().prepare(&path, &format!("{H100} {axes}")));
        assert!(
            outcomes.len() > 1
                && outcomes
                    .iter()
                    .all(|outcome| outcome.as_ref().unwrap().checked),
            "{name}"
        );
    }
}
