//! Gives nvcc what NVRTC has refused, and words the error if nvcc refuses it too.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use warpfleet_matrix::Error;
use warpfleet_model::Build;

use crate::compilation::Compilation;
use crate::includes::source_files;

pub(crate) struct Failure {
    /// The compiler's name and version.
    pub compiler: String,
    pub error: Error,
}

/// The errors of NVRTC's for which nvcc has been of no help. Asking again for each architecture would take seconds.
#[derive(Default)]
pub(crate) struct SecondOpinions(Mutex<Vec<Settled>>);

struct Settled {
    build: Build,
    nvrtc_error: Error,
    shown_error: Error,
}

impl SecondOpinions {
    pub fn ask(
        &self,
        build: &Build,
        nvrtc: Failure,
        compile_with_nvcc: impl FnOnce() -> Result<Compilation, Failure>,
    ) -> Result<Compilation, Error> {
        let settled = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_the_same =
            |known: &&Settled| known.build == *build && known.nvrtc_error == nvrtc.error;
        if let Some(known) = settled().iter().find(is_the_same) {
            return Err(known.shown_error.clone());
        }
        let nvcc = match compile_with_nvcc() {
            Ok(compilation) => return Ok(compilation),
            Err(failure) => failure,
        };

        let do_agree = nvrtc.error.at.is_some() && nvrtc.error.at == nvcc.error.at;
        let lacks_header = nvcc.error.message.contains("No such file");
        let shown_error = if do_agree && (lacks_header || !nvrtc.error.message.contains("nvcc")) {
            nvrtc.error.clone()
        } else if do_agree {
            nvcc.error
        } else if is_in_users_file(&nvcc.error, build) && !lacks_header {
            both(&nvcc, &nvrtc)
        } else {
            both(&nvrtc, &nvcc)
        };
        if do_agree || lacks_header {
            settled().push(Settled {
                build: build.clone(),
                nvrtc_error: nvrtc.error,
                shown_error: shown_error.clone(),
            });
        }
        Err(shown_error)
    }
}

fn is_in_users_file(error: &Error, build: &Build) -> bool {
    let path = error
        .at
        .as_ref()
        .and_then(|at| Path::new(&*at.file).canonicalize().ok());
    path.is_some_and(|path| source_files(build).is_some_and(|files| files.contains_key(&path)))
}

/// The first failure is the one that the user can more likely mend.
fn both(first: &Failure, second: &Failure) -> Error {
    Error {
        at: first.error.at.clone(),
        message: format!(
            "{}\n  That is what {} says. {} fails too:\n  {}",
            first.error.message, first.compiler, second.compiler, second.error
        ),
    }
}
