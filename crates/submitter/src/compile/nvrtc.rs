//! Compiles through NVRTC, which knows no host code and none of the C library's headers.

use std::path::{Path, PathBuf};

use warpfleet_cuda::nvrtc::{Nvrtc, Program};
use warpfleet_matrix::{Error, Location};

use super::{INSTALL_ADVICE, Options, Product, log};

const MOST_MISSING_HEADERS: usize = 64;
/// NVRTC has built in all that a kernel can use of these.
const BUILT_IN: [&str; 13] = [
    "assert.h",
    "cassert",
    "math.h",
    "cmath",
    "stddef.h",
    "cstddef",
    "stdio.h",
    "cstdio",
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_launch_parameters.h",
    "device_functions.h",
];
const OF_CUDA: [&str; 9] = [
    "cuda",
    "cooperative_groups",
    "cub/",
    "thrust/",
    "nv/",
    "crt/",
    "mma.h",
    "vector_",
    "math_constants.h",
];

/// What stands in for a header that NVRTC cannot find, where a kernel may rightly include it.
fn stand_in(header: &str) -> Option<&'static str> {
    match header {
        "stdint.h" | "cstdint" | "inttypes.h" | "limits.h" | "climits" | "float.h" | "cfloat" => {
            Some(include_str!("numeric_types.h"))
        }
        _ => BUILT_IN.contains(&header).then_some(""),
    }
}

pub fn name(compiler: &Nvrtc) -> String {
    format!("NVRTC {}.{}", compiler.version.0, compiler.version.1)
}

pub struct Job<'a> {
    pub compiler: &'a Nvrtc,
    pub source: &'a str,
    pub path: &'a str,
    pub options: &'a Options,
    pub architecture: String,
}

impl Job<'_> {
    pub fn compile(&self, names: &[String], include_folders: &[PathBuf]) -> Result<Product, Error> {
        let own_folder = Path::new(".").join(self.path).with_file_name("");
        let mut options = vec![
            format!("--gpu-architecture={}", self.architecture),
            "--ptxas-options=-v".into(),
        ];
        // Its own cache would start the driver, and leave out the assembler's report.
        options.extend((self.compiler.version >= (12, 9)).then(|| "--no-cache".into()));
        // nvcc has `__int128` without being asked.
        options.extend((self.compiler.version >= (11, 5)).then(|| "--device-int128".into()));
        // Later ones take C++17 by default.
        let names_dialect = self
            .options
            .others
            .iter()
            .any(|option| option.trim_start_matches('-').starts_with("std="));
        options.extend(
            (self.compiler.version < (12, 0) && !names_dialect).then(|| "--std=c++17".into()),
        );
        options.extend(self.options.others.iter().cloned());
        options.extend(
            [&own_folder]
                .into_iter()
                .chain(include_folders)
                .map(|folder| format!("-I{}", folder.display())),
        );

        // A missing header ends a compilation at once, so each is replaced in turn until the whole picture shows.
        let (mut headers, mut includes) = (Vec::<(String, &str)>::new(), Vec::new());
        loop {
            let program = Program {
                source: self.source,
                path: self.path,
                options: &options,
                names,
                headers: &headers,
            };
            let log = match self.compiler.compile(&program) {
                Ok(compiled) => {
                    let entries = names.iter().cloned().zip(compiled.entries).collect();
                    return Ok(Product {
                        compiler: name(self.compiler),
                        ptx: compiled.ptx,
                        cubin: compiled.cubin,
                        entries,
                        log: compiled.log,
                    });
                }
                Err(log) => log,
            };
            let missing = log::missing_header(&log)
                .filter(|(_, header)| headers.iter().all(|(known, _)| known != header));
            let Some((at, header)) = missing.filter(|_| headers.len() < MOST_MISSING_HEADERS)
            else {
                return Err(host_code(&log, &includes).unwrap_or_else(|| log::error(&log)));
            };
            match stand_in(header) {
                None if OF_CUDA.iter().any(|start| header.starts_with(start)) => {
                    return Err(at.error(format!(
                        "CUDA's header <{header}> is not installed. To get it:\n  {INSTALL_ADVICE}"
                    )));
                }
                None if self.source.contains(&format!("\"{header}\"")) => {
                    return Err(at.error(format!(
                        "there is no header \"{header}\"; `include` in the benchmark file adds folders"
                    )));
                }
                None => includes.push((at, header.to_owned(), true)),
                Some(_) => includes.extend(
                    header
                        .contains("stdio")
                        .then(|| (at, header.to_owned(), false)),
                ),
            }
            headers.push((header.into(), stand_in(header).unwrap_or_default()));
        }
    }
}

/// Lists what to remove, if host code is at fault. Each include says whether it is of no use to a kernel.
fn host_code(log: &str, includes: &[(Location, String, bool)]) -> Option<Error> {
    let definitions = log::host_definitions(log);
    if definitions.is_empty() && !includes.iter().any(|&(.., is_useless)| is_useless) {
        return None;
    }
    let includes = includes
        .iter()
        .map(|(at, header, _)| at.error(format!("#include <{header}>")));
    let lines: Vec<_> = includes.chain(definitions).collect();
    let listed: String = lines.iter().map(|line| format!("\n  {line}")).collect();
    let rest = if log::host_definitions(log).is_empty() {
        format!("\nWithout those it says: {}", log::error(log))
    } else {
        String::new()
    };
    Some(Error {
        at: lines.first()?.at.clone(),
        message: format!(
            "NVRTC cannot compile host code. Install nvcc, or remove the following, or put it inside \
             `#ifndef __CUDACC_RTC__`:{listed}{rest}"
        ),
    })
}
