//! Keeps the latest modules parsed and their kernels decoded, since a matrix runs the same few many times.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use warpfleet_model::{BlobId, Blobs, Reason, ReasonCode};
use warpfleet_ptx::{Function, Module};

use crate::program::Program;

const MAX_MODULES: usize = 32;
/// Of PTX, over all modules but the latest.
const MAX_SOURCE_BYTES: usize = 8 << 20;
/// For each module.
const MAX_OPS: usize = 100_000;

#[derive(Default)]
pub struct Modules(Mutex<VecDeque<Arc<Loaded>>>);

pub struct Loaded {
    pub id: BlobId,
    pub module: Module,
    source_bytes: usize,
    programs: Mutex<HashMap<String, Arc<Program>>>,
}

impl Modules {
    pub fn load(&self, id: BlobId, blobs: &Blobs) -> Result<Arc<Loaded>, Reason> {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = match latest
            .iter()
            .position(|loaded| loaded.id == id)
            .and_then(|index| latest.remove(index))
        {
            Some(loaded) => loaded,
            None => {
                let bad = |text: String| Reason::new(ReasonCode::BadModule, text);
                let source = str::from_utf8(blobs.get(id)?)
                    .map_err(|_| bad("the module is not PTX text".into()))?;
                let module =
                    warpfleet_ptx::parse(source).map_err(|error| bad(format!("PTX {error}")))?;
                Arc::new(Loaded {
                    id,
                    module,
                    source_bytes: source.len(),
                    programs: Mutex::default(),
                })
            }
        };
        while latest.len() >= MAX_MODULES
            || latest
                .iter()
                .map(|loaded| loaded.source_bytes)
                .sum::<usize>()
                > MAX_SOURCE_BYTES
        {
            latest.pop_back();
        }
        latest.push_front(loaded.clone());
        Ok(loaded)
    }
}

impl Loaded {
    pub fn kernel(&self, name: &str) -> Result<(&Function, Arc<Program>), Reason> {
        let missing = || {
            Reason::new(
                ReasonCode::BadLaunch,
                format!("the module has no kernel `{name}`"),
            )
        };
        let kernel = self.module.kernel(name).ok_or_else(missing)?;
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(program) = programs.get(name) {
            return Ok((kernel, program.clone()));
        }
        let program = Arc::new(Program::build(&self.module, kernel)?);
        if programs
            .values()
            .map(|program| program.ops.len())
            .sum::<usize>()
            > MAX_OPS
        {
            programs.clear();
        }
        programs.insert(name.to_owned(), program.clone());
        Ok((kernel, program))
    }
}
