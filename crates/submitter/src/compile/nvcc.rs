//! Compiles through nvcc, which takes a source with host code as it is.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use warpfleet_matrix::Error;

use super::{Options, Product, log};
use crate::modules::architecture_number;

/// A variable with this name and a number holds each wanted kernel's address, which instantiates it and shows its entry.
const MARKER: &str = "warpfleet_instance_";

pub struct Nvcc {
    pub path: PathBuf,
    /// The version and the architectures. Asked for only when needed.
    abilities: OnceLock<(String, Vec<u32>)>,
}

impl Nvcc {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            abilities: OnceLock::new(),
        }
    }

    /// Gives what it printed, whether or not it succeeded.
    fn run(
        &self,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String, String> {
        let output = Command::new(&self.path)
            .args(arguments)
            .stdin(Stdio::null())
            .output();
        let output =
            output.map_err(|error| format!("cannot start {}: {error}", self.path.display()))?;
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() {
            Ok(printed)
        } else {
            Err(printed)
        }
    }

    fn abilities(&self) -> &(String, Vec<u32>) {
        self.abilities.get_or_init(|| {
            let [version, architectures] = ["--version", "--list-gpu-arch"]
                .map(|option| self.run([option]).unwrap_or_default());
            let release = version
                .split_once("release ")
                .and_then(|(_, rest)| rest.split(',').next())
                .unwrap_or_default();
            (
                release.into(),
                architectures.lines().map(architecture_number).collect(),
            )
        })
    }

    pub fn name(&self) -> String {
        format!("nvcc {}", self.abilities().0)
    }

    pub(super) fn architecture_for(&self, options: &Options, own: u32) -> String {
        let (version, architectures) = self.abilities();
        options.architecture_for(
            own,
            architectures,
            version.split('.').next().map_or(0, architecture_number),
        )
    }

    pub(super) fn compile(
        &self,
        source: &str,
        options: &Options,
        own: u32,
        names: &[String],
    ) -> Result<Product, Error> {
        let failed =
            |error: std::io::Error| Error::new(format!("cannot compile {source}: {error}"));
        let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .permissions(owner_only)
            .tempdir()
            .map_err(failed)?;
        let [unit, ptx_file, cubin_file] =
            ["unit.cu", "unit.ptx", "unit.cubin"].map(|name| folder.path().join(name));
        // nvcc would split a define at its commas.
        let (defines, mut common): (Vec<_>, Vec<_>) = options
            .others
            .iter()
            .cloned()
            .partition(|option| option.starts_with("-D"));
        let defines = defines
            .iter()
            .map(|define| match define[2..].split_once('=') {
                Some((name, value)) => format!("#define {name} {value}\n"),
                None => format!("#define {} 1\n", &define[2..]),
            });
        let markers = names.iter().enumerate().map(|(index, name)| {
            format!("__device__ const void* {MARKER}{index} = (const void*)&{name};\n")
        });
        let body = format!("#include \"{source}\"\n#line 1 \"{}\"\n", log::NAMES_FILE);
        std::fs::write(
            &unit,
            String::from_iter(defines.chain([body]).chain(markers)),
        )
        .map_err(failed)?;

        common.extend([
            "-I.".into(),
            format!("--gpu-architecture={}", self.architecture_for(options, own)),
        ]);
        let step = |options: &[&str], input: &PathBuf, output: &PathBuf| {
            let options = common
                .iter()
                .map(OsStr::new)
                .chain(options.iter().map(OsStr::new));
            self.run(options.chain([input.as_os_str(), "-o".as_ref(), output.as_os_str()]))
                .map_err(|printed| log::error(&printed))
        };
        let warnings = step(&["--ptx"], &unit, &ptx_file)?;
        let marked = std::fs::read_to_string(&ptx_file).map_err(failed)?;
        let (markers, kept): (Vec<_>, Vec<_>) =
            marked.lines().partition(|line| line.contains(MARKER));
        let entries = markers.iter().filter_map(|line| {
            let (index, entry) = line
                .split_once(MARKER)?
                .1
                .trim_end_matches(';')
                .split_once(" = ")?;
            Some((
                names.get(index.parse::<usize>().ok()?)?.clone(),
                entry.into(),
            ))
        });
        let ptx = kept.join("\n");
        std::fs::write(&ptx_file, &ptx).map_err(failed)?;
        let report = step(&["--cubin", "--ptxas-options=-v"], &ptx_file, &cubin_file)?;
        let cubin = std::fs::read(cubin_file).map_err(failed)?;
        Ok(Product {
            compiler: self.name(),
            ptx,
            cubin,
            entries: entries.collect(),
            log: warnings + &report,
        })
    }
}
