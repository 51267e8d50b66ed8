//! From files on disk to launches, and through the emulator where only a result can show that a launch is right.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod built_ins;
mod committed_ptx;
mod compiler;
mod files;
mod init;

use std::sync::atomic::AtomicBool;

use tempfile::TempDir;
use warpfleet_emulator::{Emulator, Profile};
use warpfleet_matrix::{Request, Resolved};
use warpfleet_model::{Launch, Outcome, Target};
use warpfleet_submitter::{Draft, Prepared};

/// `out[i] = in[i] * factor`, and a kernel that takes a struct and does nothing.
const SCALE_PTX: &str = include_str!("scale.ptx");
const SCALE: &str = r#"name = "scale"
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

fn profile(name: &str) -> Profile {
    Profile::built_in()
        .into_iter()
        .find(|profile| profile.name() == name)
        .unwrap()
}

/// Every profile, and two cards of a GPU that is described as the `a100` profile is.
fn fleet() -> Vec<Target> {
    let card = |uuid: &str| Target {
        name: "gpu:a100".into(),
        device: profile("a100").device().clone(),
        uuid: Some(uuid.into()),
    };
    let profiles = Profile::built_in()
        .into_iter()
        .map(|profile| profile.target());
    profiles.chain([card("one"), card("two")]).collect()
}

/// A folder that starts with `scale.ptx` and `scale.toml` in it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
            .with("scale.ptx", SCALE_PTX)
            .with("scale.toml", SCALE)
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self
    }

    fn path(&self, name: &str) -> String {
        if name.contains('.') {
            self.0.path().join(name).to_str().unwrap().into()
        } else {
            name.into()
        }
    }

    /// An error comes without the folder's path. Options are `NAME=VALUES` or target patterns.
    fn try_prepare(&self, root: &str, options: &str) -> Result<Prepared, String> {
        let (axes, targets) = options
            .split_whitespace()
            .map(String::from)
            .partition(|option| option.contains('='));
        let prepared = Draft::load(Request {
            roots: vec![self.path(root)],
            targets,
            axes,
        })
        .and_then(|draft| draft.prepare(&fleet(), &|_| ()));
        prepared.map_err(|error| {
            error
                .to_string()
                .replace(&format!("{}/", self.0.path().display()), "")
        })
    }

    fn prepare(&self, root: &str, options: &str) -> Prepared {
        self.try_prepare(root, options).unwrap()
    }

    fn error(&self, root: &str, options: &str) -> String {
        self.try_prepare(root, options)
            .err()
            .expect("it was accepted")
    }
}

fn cells(prepared: &Prepared) -> Vec<Resolved> {
    prepared
        .list
        .iter()
        .map(|&cell| prepared.resolve(cell).unwrap())
        .collect()
}

fn first_launch(prepared: &Prepared) -> Launch {
    prepared.resolve(prepared.list[0]).unwrap().launch.unwrap()
}

fn profile_of(prepared: &Prepared, cell: &Resolved) -> Profile {
    profile(
        prepared.cells.targets[cell.target]
            .name
            .strip_prefix("emulated:")
            .unwrap(),
    )
}

fn emulate(prepared: &Prepared) -> Vec<Outcome> {
    let emulator = Emulator::default();
    let run = |cell: &Resolved| {
        emulator.run(
            &cell.launch.clone()?,
            &prepared.blobs,
            &profile_of(prepared, cell),
            &AtomicBool::new(false),
        )
    };
    cells(prepared).iter().map(run).collect()
}

/// The first buffer of the first cell, after every block has run.
fn first_output(prepared: &Prepared) -> Vec<f32> {
    let cell = prepared.resolve(prepared.list[0]).unwrap();
    let buffers = Emulator::default().execute_in_full(
        &first_launch(prepared),
        &prepared.blobs,
        &profile_of(prepared, &cell),
    );
    buffers.unwrap()[0]
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| f32::from_le_bytes(bytes))
        .collect()
}

fn npy(values: &[f32]) -> Vec<u8> {
    let header = format!(
        "{{'descr': '<f4', 'fortran_order': False, 'shape': ({},), }}\n",
        values.len()
    );
    let data: Vec<_> = values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        &data,
    ]
    .concat()
}
