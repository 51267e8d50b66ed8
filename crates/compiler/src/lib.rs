//! Turns a build into a module for each class of targets, with NVRTC or nvcc and a cache on disk.
//!
//! `compile_all` compiles CUDA sources. `PrebuiltModule` reads PTX files and cubins, which need no compiler.

mod advice;
mod batch;
mod cache;
mod compilation;
mod device_code;
mod dropped_shared;
mod files;
mod fingerprint;
mod includes;
mod installation;
mod line_info;
mod log;
pub mod machine_code;
mod module;
mod nvcc;
mod nvrtc;
mod options;
mod ptxas;
mod python_packages;
mod search;
mod second_opinion;
pub mod source;
mod toolchain;
mod triton;

pub use advice::{INSTALL_ADVICE, pip_install};
pub use batch::{BuildOutcome, ModuleOutcome, Notify, compile_all};
pub use device_code::is_known_header;
pub use dropped_shared::DroppedShared;
pub use files::{read_bytes, read_text};
pub use includes::source_files;
pub use installation::toolkits;
pub use module::{
    CubinVariable, PrebuiltModule, cubin_architecture, cubin_variables, kernel_signatures,
};
pub use nvrtc::{Nvrtc, NvrtcOutput, NvrtcProgram};
pub use options::with_line_info;
pub use ptxas::ptxas_path;
pub use python_packages::python_package_folders;
pub use search::ToolchainSearch;
pub use toolchain::Toolchain;
pub use triton::{
    ExportedCheckout, TritonDraft, TritonModule, compile_triton_calls, draft_for_triton,
    find_triton,
};
