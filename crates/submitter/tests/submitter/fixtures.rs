//! A fleet, a folder with a small benchmark in it, and ways to run what was prepared from them.

use std::fs;
use std::sync::atomic::AtomicBool;

use tempfile::TempDir;
use warpfleet_emulator::{Emulator, Profile};
use warpfleet_matrix::{Request, Resolved};
use warpfleet_model::{Launch, Outcome, Target};
use warpfleet_submitter::{Draft, Prepared};

pub const H100: &str = "emulated:h100";

/// It has a kernel that computes `out[i] = in[i] * factor`, and one that takes a struct and does nothing.
pub const SCALE_PTX: &str = include_str!("scale.ptx");
pub const SCALE: &str = r#"name = "scale"
source = "scale.ptx"
kernel = "scale"
grid = ["ceil_div(n, 32)"]
block = [32]
args = [
  { name = "out", type = "f32", length = "n" },
  { name = "in", type = "f32", length = "n", fill = "index" },
  { name = "factor", type = "f32", value = 2 },
  { name = "n", type = "i32", value = "n" },
]

[axes]
n = [4, 40]
"#;

/// Gives the text of `SCALE` with one part replaced.
#[track_caller]
pub fn scale_with(old: &str, new: &str) -> String {
    assert!(SCALE.contains(old), "{old}");
    SCALE.replace(old, new)
}

pub fn profile(name: &str) -> Profile {
    Profile::built_in()
        .into_iter()
        .find(|profile| profile.name() == name)
        .unwrap()
}

/// The fleet has every profile, and two cards of a GPU that is described as the `a100` profile is.
pub fn fleet() -> Vec<Target> {
    let mut targets: Vec<_> = Profile::built_in().iter().map(Profile::target).collect();
    for uuid in ["one", "two"] {
        targets.push(Target {
            name: "gpu:a100".into(),
            device: profile("a100").device().clone(),
            uuid: Some(uuid.into()),
        });
    }
    targets
}

/// A temporary folder that starts with `scale.ptx` and `scale.toml` in it.
pub struct Folder {
    directory: TempDir,
}

impl Folder {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { directory }
            .with("scale.ptx", SCALE_PTX)
            .with("scale.toml", SCALE)
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// A name without a dot is that of a built-in benchmark, and stays as it is.
    pub fn path(&self, name: &str) -> String {
        if !name.contains('.') {
            return name.into();
        }
        self.directory.path().join(name).to_str().unwrap().into()
    }

    /// `options` are separated by spaces. Each is an axis as `NAME=VALUES`, or a pattern for targets.
    pub fn request(&self, root: &str, options: &str) -> Request {
        let (axes, targets) = options
            .split_whitespace()
            .map(String::from)
            .partition(|option| option.contains('='));
        Request {
            roots: vec![self.path(root)],
            targets,
            axes,
        }
    }

    pub fn prepare(&self, root: &str, options: &str) -> Prepared {
        self.try_prepare(root, options).unwrap()
    }

    /// Gives the error's text, without the folder's path.
    pub fn error(&self, root: &str, options: &str) -> String {
        let error = self
            .try_prepare(root, options)
            .err()
            .expect("it was accepted");
        let folder_prefix = format!("{}/", self.directory.path().display());
        error.to_string().replace(&folder_prefix, "")
    }

    fn try_prepare(&self, root: &str, options: &str) -> Result<Prepared, warpfleet_matrix::Error> {
        Draft::load(self.request(root, options))?.prepare(&fleet(), &|_| ())
    }
}

pub fn cells(prepared: &Prepared) -> Vec<Resolved> {
    prepared
        .list
        .iter()
        .map(|&cell| prepared.resolve(cell).unwrap())
        .collect()
}

pub fn first_launch(prepared: &Prepared) -> Launch {
    prepared.resolve(prepared.list[0]).unwrap().launch.unwrap()
}

fn profile_of(prepared: &Prepared, target: usize) -> Profile {
    let name = &prepared.cells.targets[target].name;
    profile(name.strip_prefix("emulated:").unwrap())
}

pub fn emulate(prepared: &Prepared) -> Vec<Outcome> {
    let emulator = Emulator::default();
    let is_cancelled = AtomicBool::new(false);
    let mut outcomes = Vec::new();
    for cell in cells(prepared) {
        let profile = profile_of(prepared, cell.target);
        let outcome = cell
            .launch
            .and_then(|launch| emulator.run(&launch, &prepared.blobs, &profile, &is_cancelled));
        outcomes.push(outcome);
    }
    outcomes
}

/// Runs every block of the first cell, and gives what its first buffer then holds.
pub fn first_output(prepared: &Prepared) -> Vec<f32> {
    let profile = profile_of(prepared, prepared.list[0].target);
    let buffers = Emulator::default()
        .execute_in_full(&first_launch(prepared), &prepared.blobs, &profile)
        .unwrap();
    let (elements, _) = buffers[0].as_chunks();
    elements
        .iter()
        .map(|&bytes| f32::from_le_bytes(bytes))
        .collect()
}

/// Gives the bytes of a `.npy` file with these elements.
pub fn npy(values: &[f32]) -> Vec<u8> {
    let header = format!(
        "{{'descr': '<f4', 'fortran_order': False, 'shape': ({},), }}\n",
        values.len()
    );
    let mut file = b"\x93NUMPY\x01\x00".to_vec();
    file.extend((header.len() as u16).to_le_bytes());
    file.extend(header.bytes());
    file.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    file
}

/// A folder with a benchmark `k.toml` that calls `scale` for four elements, and has these further lines.
pub fn scale_of_four(lines: &str) -> Folder {
    let head = "name = 'k'\nsource = 'scale.ptx'\nkernel = 'scale'\ngrid = 1\nblock = 32\n";
    Folder::new().with("k.toml", [head, lines].concat())
}

impl Folder {
    /// The first line of the error that `k.toml` gives.
    pub fn cause(&self) -> String {
        let error = self.error("k.toml", H100);
        error.lines().next().unwrap().to_owned()
    }

    pub fn launch(&self) -> Launch {
        first_launch(&self.prepare("k.toml", H100))
    }

    pub fn output(&self) -> Vec<f32> {
        first_output(&self.prepare("k.toml", H100))
    }
}
