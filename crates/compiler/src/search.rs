//! Finds the toolchain in the background. Loading NVRTC and listing CUDA's headers take about as long as
//! starting a GPU's driver, so a command can do both at once.

use std::thread::{self, JoinHandle};

use crate::toolchain::Toolchain;

/// By default, nothing is searched for until the toolchain is needed.
#[derive(Default)]
pub struct ToolchainSearch(Option<JoinHandle<Result<Toolchain, String>>>);

impl ToolchainSearch {
    pub fn start() -> Self {
        let search = thread::Builder::new().spawn(|| {
            let toolchain = Toolchain::find()?;
            toolchain.fingerprint();
            Ok(toolchain)
        });
        Self(search.ok())
    }

    pub(crate) fn finish(mut self) -> Result<Toolchain, String> {
        let found = self.0.take().and_then(|search| search.join().ok());
        found.unwrap_or_else(Toolchain::find)
    }
}

impl Drop for ToolchainSearch {
    /// A process must not end while one of its threads loads a library.
    fn drop(&mut self) {
        if let Some(search) = self.0.take() {
            _ = search.join();
        }
    }
}
