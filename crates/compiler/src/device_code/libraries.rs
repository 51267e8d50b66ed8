//! What is known of the libraries whose headers a kernel may do without.
//!
//! In these tables, a pattern that ends in `*` stands for every name that starts so.

/// A library for the host. Its headers are left out, whether or not they are installed.
pub struct HostLibrary {
    headers: &'static str,
    /// The macros that its headers may define, and that the prelude does not.
    macros: &'static str,
    /// Its headers include those of CUDA's half-precision and complex types.
    pub brings_cuda_types: bool,
}

const STANDARD_MACROS: &str = "FLT_* DBL_* LDBL_* INT8_* INT16_* INT32_* INT64_* UINT8_* UINT16_* UINT32_* \
    UINT64_* INTPTR_* UINTPTR_* SIZE_MAX PTRDIFF_* PRId* PRIu* PRIx* _STDINT_H _GLIBCXX* __GLIBCXX* _LIBCPP* __cpp_lib_*";
const CUDA_MACROS: &str = "CUDA_VERSION CU_* __CUDA_FP* __CUDA_BF* __cuda_cuda_h__";

const STANDARD_LIBRARY: HostLibrary = HostLibrary {
    headers: "stdlib.h string.h strings.h memory.h malloc.h alloca.h time.h ctype.h errno.h stdarg.h stdbool.h \
        signal.h setjmp.h locale.h wchar.h fenv.h unistd.h fcntl.h getopt.h dirent.h dlfcn.h glob.h libgen.h \
        poll.h pthread.h sched.h semaphore.h termios.h err.h error.h execinfo.h netdb.h sys/* arpa/* netinet/* \
        bits/stdc++.h omp.h mpi.h",
    macros: "",
    brings_cuda_types: false,
};
const PYTORCH: HostLibrary = HostLibrary {
    headers: "torch/* ATen/* c10/* THC/* TH/* pybind11/* nanobind/* Python.h",
    macros: "TORCH_* AT_* ATEN_* C10_* CAFFE2_* THC* PYBIND11_* PY_* Py_* CUDA_KERNEL_* CUBLAS* CUSPARSE* CUSOLVER*",
    brings_cuda_types: true,
};
/// The first that names a header counts.
const HOST_LIBRARIES: [&HostLibrary; 7] = [
    &HostLibrary {
        headers: "sys/param.h sys/user.h sys/mount.h",
        macros: "MIN MAX PAGE_* BLOCK_SIZE* howmany roundup powerof2",
        brings_cuda_types: false,
    },
    &STANDARD_LIBRARY,
    &PYTORCH,
    &HostLibrary {
        headers: "cublas* cudnn* cusparse.h cusparse_v2.h cusparseLt.h cusolver* cufft.h cufftw.h cufftXt.h \
            curand.h cutensor.h nccl.h npp*",
        macros: "CUBLAS* CUDNN* CUSPARSE* CUSOLVER* CUFFT* CURAND* CUTENSOR* NCCL* NPP*",
        brings_cuda_types: true,
    },
    &HostLibrary {
        headers: "nvml.h nvtx3/* nvToolsExt* nvrtc.h cupti* cufile.h cuda_profiler_api.h cudaProfiler.h \
            cuda_occupancy.h cuda_gl_interop.h cudaGL.h cudaEGL.h",
        macros: "NVML* NVTX* NVRTC* CUPTI* CUFILE* CUDA_VERSION",
        brings_cuda_types: false,
    },
    // These come with NVIDIA's samples.
    &HostLibrary {
        headers: "helper_cuda.h helper_functions.h helper_string.h helper_timer.h helper_image.h helper_gl.h",
        macros: "MIN MAX EXIT_WAIVED",
        brings_cuda_types: false,
    },
    &HostLibrary {
        headers: "GL/* GLES* GLFW/* EGL/* X11/* opencv2/* gtest/* gmock/* benchmark/* gflags/* glog/* fmt/* spdlog/* \
            nlohmann/* cblas.h png.h zlib.h",
        macros: "GL_* GLFW_* EGL_* CV_* GTEST_* BENCHMARK_* FMT_* SPDLOG_* NLOHMANN_* PNG_* ZLIB_* MIN MAX",
        brings_cuda_types: false,
    },
];

impl HostLibrary {
    pub fn of_header(name: &str) -> Option<&'static Self> {
        // C++'s own headers are the only ones with neither a folder nor an extension.
        if !name.contains(['.', '/']) {
            return Some(&STANDARD_LIBRARY);
        }
        HOST_LIBRARIES
            .into_iter()
            .find(|library| matches(library.headers, name))
    }

    /// A benchmark may list PyTorch's folders for nvcc's sake. They hold thousands of headers, none for NVRTC.
    pub fn is_never_read(name: &str) -> bool {
        matches(PYTORCH.headers, name)
    }

    pub fn may_define(&self, name: &str) -> bool {
        matches(self.macros, name)
            || matches(STANDARD_MACROS, name)
            || matches("MPI_* OMPI_* MPICH*", name)
            || (self.brings_cuda_types && matches(CUDA_MACROS, name))
    }
}

/// A library for kernels that keeps to a namespace or a prefix. Parsing one of these takes NVRTC far longer than
/// compiling most kernels does, so it is left out if the kernels do not name it.
pub struct DeviceLibrary {
    headers: &'static str,
    names: &'static str,
    /// NVRTC can compile all of it, and a source may rely on the other headers that it includes.
    pub is_for_nvrtc: bool,
}

const DEVICE_LIBRARIES: [&DeviceLibrary; 5] = [
    &DeviceLibrary {
        headers: "cooperative_groups.h cooperative_groups/*",
        names: "cooperative_groups _CG_* _COOPERATIVE_GROUPS*",
        is_for_nvrtc: true,
    },
    &DeviceLibrary {
        headers: "cuda/*",
        names: "cuda NV_* CCCL_* _CCCL* _LIBCUDACXX* __cccl_*",
        is_for_nvrtc: true,
    },
    &DeviceLibrary {
        headers: "cub/*",
        names: "cub CUB_* CCCL_* _CCCL* __CUDA_FP* __CUDA_BF*",
        is_for_nvrtc: true,
    },
    &DeviceLibrary {
        headers: "thrust/*",
        names: "thrust THRUST_* CCCL_*",
        is_for_nvrtc: false,
    },
    &DeviceLibrary {
        headers: "curand_*",
        names: "curand* CURAND* skipahead*",
        is_for_nvrtc: false,
    },
];

impl DeviceLibrary {
    pub fn of_header(name: &str) -> Option<&'static Self> {
        DEVICE_LIBRARIES
            .into_iter()
            .find(|library| matches(library.headers, name))
    }

    pub fn has_name(&self, name: &str) -> bool {
        matches(self.names, name)
    }
}

/// Whether nvcc may have this macro from the host's compiler, or from the C library's headers, which it always includes.
pub fn may_come_from_host_compiler(name: &str) -> bool {
    let patterns = "__GNUC* __GNUG__ __GXX_* __GLIBC* __GLIBCXX* _GLIBCXX* __cpp_lib_* __WORDSIZE __BYTE_ORDER* \
        __ORDER_* BYTE_ORDER LITTLE_ENDIAN BIG_ENDIAN __SSE* __SIZEOF_* _GNU_SOURCE _POSIX_* FP_* M_PIl M_PIf \
        BUFSIZ PATH_MAX";
    matches(patterns, name)
}

/// Whether nvcc defines this macro on this machine, while NVRTC does not.
pub fn is_defined_by_nvcc(name: &str) -> bool {
    matches("__NVCC__ __linux__ __linux __unix__ __unix __ELF__", name)
        || (cfg!(target_arch = "x86_64") && matches("__amd64__ __amd64 __x86_64", name))
        || name
            .strip_prefix("__")
            .and_then(|rest| rest.strip_suffix("__"))
            == Some(std::env::consts::ARCH)
}

/// Whether the kernels can use a namespace of this name without the source declaring it.
pub fn is_namespace_of_cuda(name: &str) -> bool {
    matches("std cuda nvcuda cooperative_groups cub nv", name)
}

pub fn matches(patterns: &str, name: &str) -> bool {
    patterns
        .split_ascii_whitespace()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        })
}
