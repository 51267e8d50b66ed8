//! Lets several threads parse at once.
//!
//! NVRTC's front end takes a lock that belongs to the loaded library, and a source that uses CUB or cooperative groups
//! spends nearly all of its time there. The loader takes a copy of the file for another library, with its own lock.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use super::library::Nvrtc;
use crate::nvcc::private_folder;

/// Each takes about 100 MB of memory.
const MAX_COPIES: usize = 7;

#[derive(Default)]
pub(crate) struct Copies {
    original: Mutex<()>,
    /// A copy is loaded when it is first needed.
    slots: [Mutex<Option<Nvrtc>>; MAX_COPIES],
}

impl Copies {
    /// Calls `compile` with an NVRTC that no other caller is using, if there can be one.
    pub fn with_idle<T>(&self, original: &Nvrtc, compile: impl FnOnce(&Nvrtc) -> T) -> T {
        if let Some(_claim) = claim(&self.original) {
            return compile(original);
        }
        let Some(mut slot) = self.slots.iter().find_map(claim) else {
            return compile(original);
        };
        if slot.is_none() {
            *slot = load_copy(original);
        }
        compile(slot.as_ref().unwrap_or(original))
    }
}

fn claim<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(PoisonError::into_inner(poisoned)),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// The file is deleted again once it is loaded. A failure only costs time, as on a file system that forbids execution.
fn load_copy(original: &Nvrtc) -> Option<Nvrtc> {
    let folder = private_folder().ok()?;
    let path = folder.path().join("libnvrtc.so");
    fs::copy(&original.path, &path).ok()?;
    Nvrtc::load(&path).ok()
}
