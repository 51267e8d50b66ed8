//! Checks that the PTX in the repository is what its `.cu` files compile to.
//!
//! An old NVRTC makes that PTX, because old PTX loads on the most drivers.
#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};
use std::{env, fs};

use warpfleet_compiler::{Nvrtc, NvrtcProgram};
use warpfleet_matrix::built_in;

fn committed_sources() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut sources = Vec::new();
    for folder in ["crates/matrix/benchmarks", "agent/cuda/kernels"] {
        for entry in root.join(folder).read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|extension| extension == "cu") {
                sources.push(path);
            }
        }
    }
    sources
}

fn compile(nvrtc: &Nvrtc, path: &Path) -> String {
    let mut options = vec!["--gpu-architecture=compute_52".into(), "--std=c++17".into()];
    // With line numbers, `explain` can quote a built-in's source without a compiler.
    let is_built_in = path.with_extension("toml").exists();
    if is_built_in {
        options.push("--generate-line-info".into());
    }
    let program = NvrtcProgram {
        source: &fs::read_to_string(path).unwrap(),
        path: path.file_name().unwrap().to_str().unwrap(),
        options: &options,
        ..NvrtcProgram::default()
    };
    let output = nvrtc.compile(&program).unwrap();
    assert_eq!(output.log, "");

    let working_folder = env::current_dir().unwrap();
    output
        .ptx
        .replace(&format!("\"{}/", working_folder.display()), "\"<built-in>/")
}

/// With `WARPFLEET_REWRITE_PTX=1`, this test writes the files anew.
#[test]
#[ignore = "needs WARPFLEET_NVRTC_11_8, the path of libnvrtc.so.11.2 from nvidia-cuda-nvrtc-cu11 11.8.89"]
fn the_committed_ptx_is_fresh() {
    let library = env::var_os("WARPFLEET_NVRTC_11_8").unwrap();
    let nvrtc = Nvrtc::load(Path::new(&library)).unwrap();
    let sources = committed_sources();
    assert_eq!(sources.len(), built_in::NAMES.len() + 1);

    for source in sources {
        let ptx = compile(&nvrtc, &source);
        let ptx_path = source.with_extension("ptx");
        if env::var_os("WARPFLEET_REWRITE_PTX").is_some() {
            fs::write(&ptx_path, &ptx).unwrap();
        }
        let committed = fs::read_to_string(&ptx_path).unwrap();
        assert!(committed == ptx, "{} is stale", ptx_path.display());
    }
}
