//! Sources with host code, of which NVRTC gets only what the kernels need.

use insta::assert_snapshot;
use warpfleet_submitter::Draft;

use crate::fixtures::{Folder, H100, cells, fleet};

/// The kernel `k` gets one thread and one float. `more_keys` go into the benchmark file.
fn program(source: &str, more_keys: &str) -> Folder {
    let benchmark = format!(
        "name = 'k'\nsource = 'src/k.cu'\nkernel = 'k'\ngrid = 1\nblock = 1\n\
         args = [{{ name = 'x', type = 'f32', length = 1, fill = 0 }}]\n{more_keys}"
    );
    Folder::new()
        .with("k.toml", benchmark)
        .with("src/k.cu", source)
}

/// nvcc cannot have these programs, since nothing here has PyTorch's headers.
fn with_torch(source: &str, more_keys: &str) -> Folder {
    program(
        &format!("#include <torch/extension.h>\n{source}"),
        more_keys,
    )
}

#[track_caller]
fn check_value(source: &str, expected: f32) {
    assert_eq!(with_torch(source, "").output(), [expected], "{source}");
}

#[test]
#[ignore = "needs NVRTC and CUDA's headers"]
fn host_code_and_unused_libraries_are_no_obstacle() {
    let source = r#"
        #include <cublas_v2.h>
        #include <nvml.h>
        #include <thrust/device_vector.h>
        #include <iostream>
        #include "../shared/util.h"
        using namespace std;
        using namespace at;
        static cublasHandle_t handle;
        std::vector<float> x;
        const std::string name = "k";
        struct Timer { std::chrono::seconds start; };
        struct Pair {
            float a, b;
            Pair(const torch::Tensor& t) : a(t[0].item<float>()), b{2} {}
            __device__ Pair(float a) : a(a), b(2) {}
            void print() const { std::cout << a; }
            HD float sum() const { return a + b; }
        } last_pair(torch::ones({1}));
        __global__ void other(at::Half* h) {}
        __global__ void k(float* x) {
            const uint name = 4;
            x[0] = Pair(twice(name)).sum() + __half2float(half(1.f)) + std::isinf(-INFINITY);
        }
        #define LAUNCHER(T) template void launch<T>(T*);
        template <class T> void launch(T* p) { AT_DISPATCH(p, "k", ([&] { k<<<1, 1>>>(p); })); }
        LAUNCHER(float)
        #ifdef _WIN32
        int wmain() {
        #else
        int main() {
        #endif
            #pragma omp parallel for
            for (int i = 0; i < 2; i++) puts("}");
        }
        #if 0
        This isn't code {
        #endif
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("k", &launch<float>); }"#;
    let header = "#pragma once\n#include <stdlib.h>\n#define HD __host__ __device__\n\
                  void fail() { exit(1); }\nHD inline float twice(float a) { return 2 * a; }";
    let folder = with_torch(source, "").with("shared/util.h", header);
    assert_eq!(folder.output(), [12.0]);
}

#[test]
#[ignore = "needs NVRTC"]
fn the_kernel_is_the_one_that_nvcc_compiles() {
    let kernel = |value: &str| format!("\n__global__ void k(float* x) {{ x[0] = {value}; }}");
    let cases = [
        // The host computes a constant.
        (
            "constexpr int half_of(int n) { return n / 2; }\nconstexpr int N = half_of(6);",
            "N",
            3.0,
        ),
        ("const float A = 4;\nconst float B = 1.0 / A;", "B", 0.25),
        // An overload of the host's decides a type.
        (
            "double f(int) { return 0; }\n__device__ float f(float);",
            "sizeof(f(1))",
            8.0,
        ),
        // A function of the host's decides a layout.
        (
            "struct S { virtual void show() { puts(\"\"); } char c; };",
            "sizeof(S)",
            16.0,
        ),
        (
            "int main() {\n#define N 5\n}\n#ifndef N\n#define N 6\n#endif",
            "N",
            5.0,
        ),
        (
            "#ifndef M_PI\n#define M_PI 3.f\n#endif",
            "sizeof(M_PI)",
            8.0,
        ),
        (
            "#if defined(__NVCC__) && __linux__\n#define N 1\n#else\n#define N 2\n#endif",
            "N",
            1.0,
        ),
        (
            "#define ON_LINUX __linux__\n#if ON_LINUX\n#define N 1\n#else\n#define N 2\n#endif",
            "N",
            1.0,
        ),
        // A macro names or opens the namespace of the better overload.
        (
            "#define NS fast\nnamespace NS { __device__ int f(float) { return 1; } }\n\
             __device__ int f(double) { return 2; }\nusing namespace fast;",
            "f(1.f)",
            1.0,
        ),
        (
            "#define OPEN(name) namespace name {\nOPEN(fast) __device__ int f(float) { return 1; } }\n\
             __device__ int f(double) { return 2; }\nusing namespace fast;",
            "f(1.f)",
            1.0,
        ),
        // A pasted name hides one of CUDA's.
        (
            "#define MATH(name) name##f\nnamespace app { __device__ float sqrtf(float) { return 7; }\n\
             __device__ float root() { return MATH(sqrt)(4.f); } }",
            "app::root()",
            7.0,
        ),
        (
            "#include <stdio.h>\r// Old line ends.\rconst int N = 3;\r",
            "N",
            3.0,
        ),
        // Only a macro spells the function's name.
        (
            "#define OF(T) of_##T()\n__device__ int of_int() { return 7; }",
            "OF(int)",
            7.0,
        ),
        (
            "template <class T> struct Size { enum { value = 1 }; };\n\
             #define SIZE(T, n) template <> struct Size<T> { enum { value = n }; };\nSIZE(int, 9)",
            "Size<int>::value",
            9.0,
        ),
    ];
    for (declarations, value, expected) in cases {
        check_value(&(declarations.to_owned() + &kernel(value)), expected);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_file_that_is_included_inside_a_declaration_shares_its_fate() {
    let source = r#"
        __device__ float ten() { return 10; }
        enum Step {
            #include "steps.inc"
        };
        struct Point {
            #include "fields.inc"
            void show() {
                #include "host.inc"
            }
        };
        void on_the_host(float* x) {
            #include "body.inc"
        }
        #ifndef EXTRA
        #define EXTRA 0
        #endif
        __global__ void k(float* x) {
            x[0] = sizeof(Point) + EXTRA;
            #include "body.inc"
        }"#;
    let folder = with_torch(source, "")
        .with("src/steps.inc", "FIRST, SECOND")
        .with("src/fields.inc", "float a;\nfloat b[3];")
        .with("src/host.inc", "#define EXTRA 100\nstd::cout << a;")
        .with(
            "src/body.inc",
            "if (x) { x[0] += ten(); }\n#include \"more.inc\"",
        )
        .with(
            "src/more.inc",
            "for (int i = 0; i < 2; i++) { x[0] += SECOND; }",
        );
    assert_eq!(folder.output(), [128.0]);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_header_after_a_comment_is_compiled_anew_when_it_changes() {
    let source = "/* Settings. */ #include \"n.h\"\n__global__ void k(float* x) { x[0] = N; }";
    let folder = with_torch(source, "").with("src/n.h", "#define N 1");
    assert_eq!(folder.output(), [1.0]);
    assert_eq!(folder.with("src/n.h", "#define N 2").output(), [2.0]);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_no_break_space_is_refused_outside_comments() {
    check_value(
        "// A\u{a0}comment.\n__global__ void k(float* x) { x[0] = 1; }",
        1.0,
    );
    let cause = with_torch("__global__\u{a0}void k(float* x) {}", "").cause();
    assert!(
        cause.contains("k.cu:2: this line has a no-break space"),
        "{cause}"
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn a_kernel_that_needs_the_host_is_refused() {
    let causes = [
        "float f(float) { return 1; }\n__device__ float f(double) { return 2; }\n\
         __global__ void k(float* x) { x[0] = f(1.f); }",
        "const int N = 1;\nnamespace { namespace a { int N = 2;\n__global__ void k(float* x) { x[0] = N; } } using a::k; }",
        "const int N = 1;\nnamespace a { const int N = at::get_num_threads();\n\
         __device__ int n() { return N; } }\n__global__ void k(float* x) { x[0] = a::n(); }",
        "__global__ void k(float* x) { x[0] = at::Half(1); }",
        "#include <fast/math.h>\n__global__ void k(float* x) {}",
        "constexpr int N = 3;\nstatic_assert(N == 4);\n__global__ void k(float* x) { x[0] = N; }",
        "constexpr int N = 3 2;\n__global__ void k(float* x) { x[0] = N; }",
    ]
    .map(|source| with_torch(source, "").cause());
    assert_snapshot!(causes.join("\n"), @r#"
    src/k.cu:2: the kernel calls `f`, which is a function of the host; it needs `__device__`
    src/k.cu:4: the kernel uses `N`, which is a variable of the host
    src/k.cu:3: name followed by "::" must be a class or namespace name
    src/k.cu:2: name followed by "::" must be a class or namespace name
    src/k.cu:2: there is no header "fast/math.h"; `include` in the benchmark file adds folders
    src/k.cu:3: static assertion failed
    src/k.cu:2: expected a ";"
    "#);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_condition_on_a_missing_header_is_refused_if_it_steers_the_kernel() {
    let source = |value: &str| {
        format!(
            "#define IS_NEW (TORCH_VERSION_MAJOR > 1)\n#if IS_NEW\n#define TILE 32\n#else\n#define TILE 16\n#endif\n\
             __global__ void k(float* x) {{ x[0] = {value}; }}"
        )
    };
    let refusal = with_torch(&source("TILE"), "").cause();
    let expected = "src/k.cu:3: the kernel depends on `TORCH_VERSION_MAJOR`, which nvcc may get from <torch/extension.h>";
    assert!(refusal.starts_with(expected), "{refusal}");

    let defined = with_torch(&source("TILE"), "defines = { TORCH_VERSION_MAJOR = 2 }");
    assert_eq!(defined.output(), [32.0]);
    let undefined = with_torch(&source("TILE"), "options = ['-UTORCH_VERSION_MAJOR']");
    assert_eq!(undefined.output(), [16.0]);
    check_value(&source("1"), 1.0);

    let limit = "__global__ void k(float* x) {\n#ifdef PATH_MAX\nx[0] = 1;\n#endif\n}";
    assert!(
        with_torch(limit, "")
            .cause()
            .contains("depends on `PATH_MAX`")
    );

    let probe = "#if __has_include(<vector>)\n#include \"fast.h\"\n#endif\n\
                 __device__ int f(long) { return 1; }\n__global__ void k(float* x) { x[0] = f(1); }";
    let folder = with_torch(probe, "").with("src/fast.h", "__device__ int f(int) { return 2; }");
    assert!(
        folder
            .cause()
            .contains("whether there is a header <vector>")
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn lines_keep_their_numbers() {
    let host_code = "void host() {\r\n  puts(\"a\\\r\nb\"); /*\r\n*/\r\n}\r\n";
    let folder = |statement: &str| {
        let header = format!("{host_code}__device__ void store(float* x) {{\n{statement}\n}}");
        let source = format!(
            "#include \"sub/a.h\"\n{host_code}__global__ void k(float* x) {{\nstore(x);\n}}"
        );
        with_torch(&source, "").with("src/sub/a.h", header)
    };
    assert_snapshot!(folder("x[0] = y;").cause(), @r#"src/sub/a.h:7: identifier "y" is undefined"#);

    let folder = folder("x[0] = 1;");
    let draft = Draft::load(folder.request("k.toml", H100)).unwrap();
    let prepared = draft.for_explaining().prepare(&fleet(), &|_| ()).unwrap();
    let module = cells(&prepared).remove(0).launch.unwrap().timed[0].module;
    let listing = String::from_utf8_lossy(prepared.blobs.get(module).unwrap());
    assert!(
        listing.contains(&format!("2 \"{}\"", folder.path("src/sub/a.h"))),
        "{listing}"
    );
    assert!(listing.contains(".loc\t2 7 1, function_name"), "{listing}");
    assert!(listing.contains("inlined_at 1 9 1"), "{listing}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_module_depends_neither_on_line_numbers_nor_on_other_kernels() {
    let kernel = "__device__ float f(float a) { return a * a; }\n__global__ void k(float* x) { x[0] = f(x[0]); }";
    let folder = program(kernel, "");
    let module = folder.launch().timed[0].module;
    let edited = format!(
        "// Why.\n\n__global__ void other(int* n) {{ *n = 1; }}\n{kernel}\nint main() {{}}"
    );
    assert_eq!(
        folder.with("src/k.cu", edited).launch().timed[0].module,
        module
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn a_library_for_nvrtc_is_compiled_as_it_is() {
    let library = "#define LIB_DEVICE __device__\n#ifndef __CUDACC_RTC__\n#include <vector>\n#endif\n\
                   namespace lib { template <class T> struct Size { enum { value = 1 }; };\n\
                   template <class T> LIB_DEVICE int size_of(T) { return Size<T>::value; } }";
    let source = "#include <lib/lib.h>\ntemplate <> struct lib::Size<int> { enum { value = 3 }; };\n\
                  using namespace lib;\nLIB_DEVICE int size() { return size_of(1); }\n\
                  __global__ void k(float* x) { x[0] = size(); }\nint main() {}";
    let folder = with_torch(source, "include = ['third']").with("third/lib/lib.h", library);
    assert_eq!(folder.output(), [3.0]);
}
