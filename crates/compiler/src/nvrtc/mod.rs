//! Compiles with NVRTC, which accepts no host code and has none of the C library's headers.

mod copies;
#[allow(unsafe_code)]
mod library;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warpfleet_matrix::{Error, Location};
use warpfleet_model::Build;

pub(crate) use self::copies::Copies;
use self::library::{Header, Version};
pub use self::library::{Nvrtc, NvrtcOutput, NvrtcProgram};
use crate::advice::INSTALL_ADVICE;
use crate::compilation::Compilation;
use crate::device_code::{DeviceCode, PRELUDE_HEADER, Program};
use crate::includes::search_folders;
use crate::log;
use crate::options::Options;
use crate::{advice, installation};

const MAX_MISSING_HEADERS: usize = 64;
/// The source is edited anew after a failure, but no more often than this.
const MAX_EDITIONS: usize = 12;
pub(crate) const NUMERIC_TYPES: &str = include_str!("numeric_types.h");
/// NVRTC already declares all that a kernel can use from these headers, so an empty text replaces them.
const BUILT_IN_HEADERS: [&str; 13] = [
    "assert.h",
    "cassert",
    "math.h",
    "cmath",
    "stddef.h",
    "cstddef",
    "stdio.h",
    "cstdio",
    DRIVER_TYPEDEFS_HEADER,
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_launch_parameters.h",
    "device_functions.h",
];
/// Our `driver_api.h` replaces this header, even where it is installed.
const DRIVER_HEADER: &str = "cuda.h";
/// This header is of use only to the host, and needs all of the driver's.
const DRIVER_TYPEDEFS_HEADER: &str = "cudaTypedefs.h";
/// Our `numeric_types.h` replaces these headers.
const NUMERIC_HEADERS: [&str; 7] = [
    "stdint.h",
    "cstdint",
    "inttypes.h",
    "limits.h",
    "climits",
    "float.h",
    "cfloat",
];
/// A header whose name starts in one of these ways comes with CUDA.
const CUDA_HEADER_PREFIXES: [&str; 10] = [
    "cuda",
    "curand",
    "cooperative_groups",
    "cub/",
    "thrust/",
    "nv/",
    "crt/",
    "mma.h",
    "vector_",
    "math_constants.h",
];
/// NVRTC 11.8 declares `__dp4a` and `__dp2a_*` without defining them. Our `dot_products.h` then gets this name.
const DOT_PRODUCTS_HEADER: &str = "warpfleet_dot_products.h";

pub(crate) struct NvrtcJob<'a> {
    pub nvrtc: &'a Nvrtc,
    pub copies: &'a Copies,
    pub build: &'a Build,
    pub options: &'a Options,
    pub architecture: String,
    pub include_folders: &'a [PathBuf],
}

/// An `#include` of a header that NVRTC cannot find.
struct MissingHeader {
    at: Location,
    name: String,
}

/// The texts that NVRTC gets in place of headers, by the headers' names.
type StandIns = BTreeMap<String, &'static str>;

/// What NVRTC has made of one edition of the source. The error is its log.
type Attempt = Result<NvrtcOutput, String>;

impl NvrtcJob<'_> {
    /// Compiles these kernels, or all if none is named, and what they need of the source.
    pub fn compile(&self, kernels: &[String]) -> Result<Compilation, Error> {
        let mut program = Program::read(self.build, kernels)?;
        let mut stand_ins = self.first_stand_ins(&program);
        let mut editions = 0;
        loop {
            editions += 1;
            let code = program.device_code()?;
            let log = match self.attempt(&program, &code, kernels, &mut stand_ins)? {
                Ok(output) if program.learn_from_success(&code, &output.ptx) => continue,
                Ok(output) => return Ok(self.compilation(output, kernels)),
                Err(log) => log,
            };
            if editions < MAX_EDITIONS && program.learn_from_failure(&code, &log) {
                continue;
            }

            if let Some(unedited) = program.unedited()
                && let Ok(Ok(output)) = self.attempt(&program, &unedited, kernels, &mut stand_ins)
            {
                return Ok(self.compilation(output, kernels));
            }
            let error = self.host_code_in_cuda_header(&log);
            return Err(error.unwrap_or_else(|| program.explain_failure(&code, &log)));
        }
    }

    /// Each header that is found missing costs a compilation, so those that the source names are replaced beforehand.
    fn first_stand_ins(&self, program: &Program) -> StandIns {
        let mut names = program.headers_with_stand_ins();
        names.retain(|name| {
            let mut folders = self.include_folders.iter();
            [DRIVER_HEADER, DRIVER_TYPEDEFS_HEADER].contains(name)
                || !folders.any(|folder| folder.join(name).is_file())
        });
        let includes_stdint = names.contains(DRIVER_HEADER)
            && !search_folders(self.build)
                .iter()
                .any(|folder| folder.join("stdint.h").is_file());
        if includes_stdint {
            names.insert("stdint.h");
        }
        names
            .into_iter()
            .filter_map(|name| Some((name.into(), stand_in_for(name)?)))
            .collect()
    }

    /// A missing header ends a compilation at once. So if a library includes one, that header gets a stand-in and
    /// the code is compiled again.
    fn attempt(
        &self,
        program: &Program,
        code: &DeviceCode,
        kernels: &[String],
        stand_ins: &mut StandIns,
    ) -> Result<Attempt, Error> {
        loop {
            let log = match self.compile_once(code, kernels, stand_ins) {
                Ok(output) => return Ok(Ok(output)),
                Err(log) => log,
            };
            let count_before = stand_ins.len();
            if let Some(missing) = MissingHeader::first_in(&log) {
                let text = self.replacement_for(&missing, program)?;
                stand_ins.insert(missing.name, text);
            } else if self.has_host_code_in_driver_header(&log) {
                for name in [DRIVER_HEADER, DRIVER_TYPEDEFS_HEADER] {
                    stand_ins.insert(name.into(), stand_in_for(name).unwrap_or_default());
                }
            } else if lacks_dot_products(&log) {
                stand_ins.insert(DOT_PRODUCTS_HEADER.into(), include_str!("dot_products.h"));
            }
            if stand_ins.len() == count_before || stand_ins.len() > MAX_MISSING_HEADERS {
                return Ok(Err(log));
            }
        }
    }

    fn compile_once(&self, code: &DeviceCode, kernels: &[String], stand_ins: &StandIns) -> Attempt {
        let mut headers = Vec::new();
        for (name, text) in &code.headers {
            headers.push(Header { name, text });
        }
        for (name, text) in stand_ins {
            if !code.headers.contains_key(name) {
                headers.push(Header { name, text });
            }
        }
        let mut arguments = vec![format!("--pre-include={PRELUDE_HEADER}")];
        if stand_ins.contains_key(DOT_PRODUCTS_HEADER) {
            arguments.push(format!("--pre-include={DOT_PRODUCTS_HEADER}"));
        }
        arguments.extend(self.arguments());
        let program = NvrtcProgram {
            source: &code.source,
            path: &self.build.source,
            options: &arguments,
            kernels,
            headers: &headers,
        };
        if code.is_slow_to_parse {
            self.copies
                .with_idle(self.nvrtc, |nvrtc| nvrtc.compile(&program))
        } else {
            self.nvrtc.compile(&program)
        }
    }

    fn arguments(&self) -> Vec<String> {
        let version = self.nvrtc.version;
        let mut arguments = vec![
            format!("--gpu-architecture={}", self.architecture),
            "--ptxas-options=-v".into(),
        ];
        // NVRTC's own cache would start the driver, and would leave out the assembler's report.
        if version >= Version::new(12, 9) {
            arguments.push("--no-cache".into());
        }
        // nvcc has `__int128` without being asked.
        if version >= Version::new(11, 5) {
            arguments.push("--device-int128".into());
        }
        // Later versions take C++17 by default.
        if version < Version::new(12, 0) && !self.names_dialect() {
            arguments.push("--std=c++17".into());
        }
        arguments.extend(self.options.arguments.iter().cloned());

        let source_folder = Path::new(".").join(&self.build.source).with_file_name("");
        arguments.push(format!("-I{}", source_folder.display()));
        for folder in self.include_folders {
            arguments.push(format!("-I{}", folder.display()));
        }
        arguments
    }

    fn names_dialect(&self) -> bool {
        self.options
            .arguments
            .iter()
            .any(|argument| argument.trim_start_matches('-').starts_with("std="))
    }

    /// Fails for a header that may hold device code, since the kernel could be another without it.
    fn replacement_for(
        &self,
        missing: &MissingHeader,
        program: &Program,
    ) -> Result<&'static str, Error> {
        let MissingHeader { at, name } = missing;
        if let Some(text) = stand_in_for(name) {
            return Ok(text);
        }
        if CUDA_HEADER_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
        {
            return Err(at.error(self.describe_missing_cuda_header(name)));
        }
        if program.has_own_file(&at.file) && !crate::is_known_header(name) {
            return Err(at.error(format!(
                "there is no header \"{name}\"; `include` in the benchmark file adds folders"
            )));
        }
        Ok("")
    }

    fn first_host_code_of_cuda(&self, log: &str) -> Option<Location> {
        log::errors(log)
            .filter(|error| error.text.contains("not allowed in JIT mode"))
            .find(|error| error.is_in_any_of(self.include_folders))
            .map(|error| error.at)
    }

    fn has_host_code_in_driver_header(&self, log: &str) -> bool {
        self.first_host_code_of_cuda(log)
            .is_some_and(|at| Path::new(&*at.file).ends_with(DRIVER_HEADER))
    }

    /// The user cannot remove host code from CUDA's own headers, and needs another compiler.
    fn host_code_in_cuda_header(&self, log: &str) -> Option<Error> {
        let at = self.first_host_code_of_cuda(log)?;

        let name = self.nvrtc.name();
        let mut message =
            format!("{name} cannot compile the host code in this header of CUDA's. Install nvcc");
        if !self.nvrtc.compiles_cub() {
            message += &format!(
                ", or a newer NVRTC, which can compile CUB:\n  {INSTALL_ADVICE} --upgrade"
            );
        }
        Some(at.error(message))
    }

    fn describe_missing_cuda_header(&self, name: &str) -> String {
        let missing = installation::missing_headers(self.include_folders);
        if missing.is_empty() {
            return format!(
                "there is no header <{name}> among those of {}; `include` in the benchmark file adds folders",
                self.nvrtc.name()
            );
        }
        let advice = advice::for_headers(&self.nvrtc.path, &self.nvrtc.release(), &missing);
        format!("CUDA's header <{name}> is not installed. To get it:\n  {advice}")
    }

    fn compilation(&self, output: NvrtcOutput, kernels: &[String]) -> Compilation {
        Compilation {
            compiler: self.nvrtc.name(),
            ptx: output.ptx,
            cubin: output.cubin,
            entries: kernels.iter().cloned().zip(output.entries).collect(),
            log: output.log,
            nvcc_inputs: None,
        }
    }
}

fn lacks_dot_products(log: &str) -> bool {
    log.lines()
        .filter(|line| line.contains("Unresolved extern function"))
        .any(|line| line.contains("__dp4a") || line.contains("__dp2a_"))
}

impl MissingHeader {
    fn first_in(log: &str) -> Option<Self> {
        log::errors(log).find_map(|error| {
            let (_, after_quote) = error.text.split_once("open source file \"")?;
            let name = after_quote.split('"').next()?;
            Some(Self {
                at: error.at,
                name: name.into(),
            })
        })
    }
}

/// The text that replaces a header in device code. Returns `None` for a header that has no such text.
pub(crate) fn stand_in_for(name: &str) -> Option<&'static str> {
    if NUMERIC_HEADERS.contains(&name) {
        Some(NUMERIC_TYPES)
    } else if name == DRIVER_HEADER {
        Some(include_str!("driver_api.h"))
    } else if BUILT_IN_HEADERS.contains(&name) {
        Some("")
    } else {
        None
    }
}
