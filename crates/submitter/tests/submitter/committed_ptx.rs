//! The PTX in the repository is what its `.cu` files compile to. Old PTX loads on the most drivers.

use std::path::{Path, PathBuf};

use warpfleet_cuda::nvrtc::{Nvrtc, Program};

/// With `WARPFLEET_REWRITE_PTX=1` this writes the files anew.
#[test]
#[ignore = "needs WARPFLEET_NVRTC_11_8, the path of libnvrtc.so.11.2 from nvidia-cuda-nvrtc-cu11 11.8.89"]
fn is_fresh() {
    let nvrtc = Nvrtc::load(&PathBuf::from(
        std::env::var_os("WARPFLEET_NVRTC_11_8").unwrap(),
    ))
    .unwrap();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = ["crates/matrix/benchmarks", "agent/cuda/kernels"]
        .into_iter()
        .flat_map(|folder| root.join(folder).read_dir().unwrap());
    let sources: Vec<_> = files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "cu"))
        .collect();
    assert_eq!(sources.len(), warpfleet_matrix::built_in::NAMES.len() + 1);
    for path in sources {
        let (source, name) = (
            std::fs::read_to_string(&path).unwrap(),
            path.file_name().unwrap().to_str().unwrap(),
        );
        let mut options = vec!["--gpu-architecture=compute_52".into(), "--std=c++17".into()];
        // So that `explain` can quote a built-in's source without a compiler.
        options.extend(
            path.with_extension("toml")
                .exists()
                .then(|| "--generate-line-info".into()),
        );
        let compiled = nvrtc
            .compile(&Program {
                source: &source,
                path: name,
                options: &options,
                ..Program::default()
            })
            .unwrap();
        assert_eq!(compiled.log, "");
        let here = std::env::current_dir().unwrap();
        let ptx = compiled
            .ptx
            .replace(&format!("\"{}/", here.display()), "\"<built-in>/");
        if std::env::var_os("WARPFLEET_REWRITE_PTX").is_some() {
            std::fs::write(path.with_extension("ptx"), &ptx).unwrap();
        }
        assert!(
            std::fs::read_to_string(path.with_extension("ptx")).unwrap() == ptx,
            "the PTX of {name} is stale"
        );
    }
}
