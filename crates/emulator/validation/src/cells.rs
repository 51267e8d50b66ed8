//! Turns the benchmark files of this crate into launches for a profile.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde_json::Value;
use strum::{Display, EnumString};
use warpfleet_emulator::{Emulator, Profile};
use warpfleet_matrix::Request;
use warpfleet_model::{Blobs, Launch, Measurement};
use warpfleet_submitter::Draft;

use crate::Result;

/// Kernels that were measured together and serve one purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Set {
    /// Everyday kernels that the model was not fitted to.
    HeldOut,
    /// Everyday kernels that it was fitted to.
    Tuned,
    /// Sweeps that isolate one mechanism each, from which constants were read.
    Mechanisms,
    BuiltIn,
    /// Kernels that only show whether instructions give the right values.
    Instructions,
}

pub struct Cell {
    pub benchmark: String,
    /// Such as `n=64 threads=128`.
    pub axes: String,
    pub launch: Launch,
    pub bytes: Option<f64>,
    pub operations: Option<f64>,
    pub blobs: Arc<Blobs>,
}

/// A path in this crate's folder. `WARPFLEET_VALIDATION` names the folder on a machine that did not build the program.
pub fn path(name: &str) -> PathBuf {
    let folder =
        std::env::var_os("WARPFLEET_VALIDATION").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&folder).join(name)
}

/// A built-in profile, or one of their siblings for which there are published figures.
pub fn profile(name: &str) -> Result<Profile> {
    match Profile::built_in()
        .into_iter()
        .find(|profile| profile.name() == name)
    {
        Some(profile) => Ok(profile),
        None => {
            let file = path(&format!("../profiles/siblings/{name}.toml"));
            let text = std::fs::read_to_string(file)
                .map_err(|_| format!("there is no profile `{name}`"))?;
            Ok(Profile::from_toml(&text)?)
        }
    }
}

impl Set {
    pub const TIMED: [Self; 4] = [Self::HeldOut, Self::Tuned, Self::BuiltIn, Self::Mechanisms];

    pub fn cells(self, profile: &Profile) -> Result<Vec<Cell>> {
        let entries = path(&format!("kernels/{self}")).read_dir()?;
        let mut files = entries
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        files.retain(|file| {
            file.extension()
                .is_some_and(|extension| extension == "toml")
        });
        files.sort();
        cells(
            files
                .iter()
                .map(|file| file.display().to_string())
                .collect(),
            "",
            profile,
        )
    }
}

/// `roots` are files or built-ins' names, and `axes` is such as `n=64,128 threads=32`.
pub fn cells(roots: Vec<String>, axes: &str, profile: &Profile) -> Result<Vec<Cell>> {
    let request = Request {
        roots,
        targets: Vec::new(),
        axes: axes.split_whitespace().map(String::from).collect(),
    };
    let prepared = Draft::load(request)?.prepare(&[profile.target()], &|_| ())?;
    let blobs = Arc::new(prepared.blobs.clone());
    let cell = |&cell| {
        let resolved = prepared.resolve(cell)?;
        let spelt = |(name, value): (&String, &Value)| match value {
            Value::String(text) => format!("{name}={text}"),
            _ => format!("{name}={value}"),
        };
        Ok(Cell {
            benchmark: resolved.benchmark,
            axes: resolved
                .axes
                .iter()
                .map(spelt)
                .collect::<Vec<_>>()
                .join(" "),
            launch: Launch {
                check: None,
                ..resolved.launch?
            },
            bytes: resolved.bytes,
            operations: resolved.operations,
            blobs: blobs.clone(),
        })
    };
    prepared.list.iter().map(cell).collect()
}

impl Cell {
    pub fn name(&self) -> String {
        format!("{} {}", self.benchmark, self.axes)
    }

    pub fn emulate(&self, emulator: &Emulator, profile: &Profile) -> Result<Measurement> {
        let outcome = emulator.run(&self.launch, &self.blobs, profile, &AtomicBool::new(false));
        Ok(outcome.map_err(|reason| format!("{} on {}: {reason}", self.name(), profile.name()))?)
    }

    /// Whether executing every thread is quick.
    pub fn is_small(&self) -> bool {
        let bytes: u64 = self
            .launch
            .buffers
            .iter()
            .map(|buffer| buffer.bytes())
            .sum();
        bytes <= 1 << 20
            && self
                .launch
                .timed
                .iter()
                .all(|call| call.blocks() * call.threads_per_block() <= 1 << 15)
    }
}
