//! Runs the embedded package `warpfleet_triton` with the user's Python. `main.py` there has the other end.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpfleet_matrix::{Error, Location, PythonValue};
use warpfleet_model::TritonLaunch;

use super::ExportedCheckout;
use crate::nvcc::private_folder;
use crate::python_packages::users_python;

macro_rules! package {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("warpfleet_triton/", $name)))),*]
    };
}

const PACKAGE: &[(&str, &str)] = package!(
    "__init__.py",
    "arguments.py",
    "cache.py",
    "draft.py",
    "errors.py",
    "importing.py",
    "kernel.py",
    "lines.py",
    "main.py",
    "partial_module.py",
    "statements.py",
    "target.py",
    "usage.py"
);
/// With these, Triton would interpret the kernel, compile for another GPU, or not keep what is read back here.
const REMOVED_VARIABLES: [&str; 5] = [
    "TRITON_INTERPRET",
    "TRITON_OVERRIDE_ARCH",
    "TRITON_DISABLE_LINE_INFO",
    "TRITON_STORE_BINARY_ONLY",
    "TRITON_CACHE_MANAGER",
];
const VERSION_SCRIPT: &str = "import triton; print(triton.__version__)";
/// Older releases have another launcher, and no `TensorDescriptor`.
const OLDEST_RELEASE: [u32; 2] = [3, 4];

/// What the calls of one Python process have in common. A file may choose its code by the target when it is imported.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Context {
    pub source: PathBuf,
    pub include_folders: Vec<PathBuf>,
    pub kernel: String,
    pub target: Target,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Target {
    pub architecture: u32,
    pub sm_count: u32,
    pub max_shared_bytes: u32,
}

#[derive(Clone, Serialize)]
pub struct Call {
    pub arguments: Vec<PythonValue>,
    pub keywords: BTreeMap<String, String>,
    /// Only a real GPU needs a cubin without line numbers.
    pub is_for_gpu: bool,
}

#[derive(Serialize)]
struct Request<'a, C> {
    #[serde(flatten)]
    context: &'a Context,
    calls: &'a [C],
    export: Option<&'a ExportedCheckout>,
    cache_folder: &'a Path,
}

#[derive(Deserialize)]
pub struct Answer<T = Compiled> {
    pub outcome: Result<T, Failure>,
    /// The user's files that were imported.
    pub files: Vec<PathBuf>,
    pub source_hash: String,
}

#[derive(Deserialize)]
pub struct Compiled {
    /// The paths of the PTX, the cubins and the assembler's log start with this.
    pub stem: String,
    pub compiler: String,
    pub launch: TritonLaunch,
}

#[derive(Deserialize)]
pub struct Failure {
    pub message: String,
    file: Option<PathBuf>,
    line: Option<usize>,
}

impl Failure {
    pub fn to_error(&self) -> Error {
        let working_folder = std::env::current_dir().unwrap_or_default();
        let location = |file: &PathBuf| {
            let short = file.strip_prefix(&working_folder).unwrap_or(file);
            Location::new(&short.to_string_lossy(), self.line)
        };
        Error {
            at: self.file.as_ref().map(location),
            message: self.message.clone(),
        }
    }
}

/// Gives Triton's version and the Python that has it, or says how to get it.
pub fn find_triton() -> Result<String, String> {
    let python = users_python();
    let name = python.display();
    let advice = "`pip install triton` needs no GPU, and WARPFLEET_PYTHON chooses another Python";
    let output = Command::new(&python)
        .args(["-c", VERSION_SCRIPT])
        .current_dir("/")
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("cannot start {name}: {error}; {advice}"))?;
    if !output.status.success() {
        let log = String::from_utf8_lossy(&output.stderr);
        return Err(match log.lines().last().unwrap_or_default() {
            "ModuleNotFoundError: No module named 'triton'" => {
                format!("{name} has no Triton; {advice}")
            }
            cause => format!("{name} cannot import Triton ({cause}); {advice}"),
        });
    }

    let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    let numbers: Vec<u32> = version
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect();
    if numbers.as_slice() < OLDEST_RELEASE.as_slice() {
        let [major, minor] = OLDEST_RELEASE;
        return Err(format!(
            "{name} has Triton {version}, and {major}.{minor} or later is needed; {advice}"
        ));
    }
    Ok(format!("Triton {version} in {name}"))
}

/// Gives one answer for each call. Triton's compiler may abort the process, and a new one then takes the remaining calls.
pub fn answer_all<T: DeserializeOwned>(
    context: &Context,
    calls: &[impl Serialize],
    export: Option<&ExportedCheckout>,
    cache_folder: &Path,
) -> Result<Vec<Answer<T>>, Error> {
    let mut answers = Vec::new();
    while answers.len() < calls.len() {
        let request = Request {
            context,
            calls: &calls[answers.len()..],
            export,
            cache_folder,
        };
        let process = run(&request).map_err(|error| cannot_run(&error.to_string()))?;
        let Some(lines) = &process.answers else {
            return Err(cannot_run(&process.last_words()));
        };
        answers.extend(
            lines
                .lines()
                .map_while(|line| serde_json::from_str(line).ok()),
        );
        if answers.len() < calls.len() {
            let failure = Failure {
                message: format!("Triton has crashed: {}", process.last_words()),
                file: None,
                line: None,
            };
            answers.push(Answer {
                outcome: Err(failure),
                files: Vec::new(),
                source_hash: String::new(),
            });
        }
    }
    Ok(answers)
}

fn cannot_run(cause: &str) -> Error {
    Error::new(match find_triton() {
        Ok(triton) => format!("cannot compile with {triton}: {cause}"),
        Err(problem) => problem,
    })
}

struct EndedProcess {
    status: ExitStatus,
    /// There are none if it did not get as far as the first call.
    answers: Option<String>,
    log: String,
}

impl EndedProcess {
    fn last_words(&self) -> String {
        let mut lines = self
            .log
            .lines()
            .rev()
            .filter(|line| !line.trim().is_empty());
        let fatal = lines
            .clone()
            .find(|line| line.contains("LLVM ERROR") || line.contains("Assertion"));
        match fatal.or(lines.next()) {
            Some(line) => line.trim().chars().take(300).collect(),
            None => self.status.to_string(),
        }
    }
}

fn run(request: &Request<'_, impl Serialize>) -> io::Result<EndedProcess> {
    let temporary = private_folder()?;
    let folder = temporary.path();
    let package = folder.join("warpfleet_triton");
    fs::create_dir(&package)?;
    for (name, text) in PACKAGE {
        fs::write(package.join(name), text)?;
    }
    fs::write(
        folder.join("__main__.py"),
        "from warpfleet_triton.main import main\nmain()\n",
    )?;
    fs::write(folder.join("request.json"), serde_json::to_vec(request)?)?;
    let log = File::create(folder.join("log"))?;

    let mut command = Command::new(users_python());
    for name in REMOVED_VARIABLES {
        command.env_remove(name);
    }
    let status = command
        .arg(folder)
        .env("CUDA_VISIBLE_DEVICES", "")
        .env("TRITON_DUMP_PTXAS_LOG", "1")
        .env("TMPDIR", folder)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()?;
    Ok(EndedProcess {
        status,
        answers: fs::read_to_string(folder.join("answers.jsonl")).ok(),
        log: String::from_utf8_lossy(&fs::read(folder.join("log"))?).into_owned(),
    })
}
