//! PTX files and cubins, which need no compiler.

use std::sync::Arc;

use warpfleet_matrix::{Error, Location};
use warpfleet_model::{Blobs, Build, KernelSignature, ModuleInterface, Reason, TargetClass};

use super::format::ModuleFormat;
use super::{cubin, ptx};
use crate::files::{decode_lossily, read_bytes, read_text};

const MAX_CUBIN_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct PrebuiltModule {
    pub interface: Arc<ModuleInterface>,
    format: ModuleFormat,
}

impl PrebuiltModule {
    /// Reads a PTX file or a cubin, and adds its bytes to `blobs`.
    pub fn read(path: &str, blobs: &mut Blobs) -> Result<Self, Error> {
        if Build::is_cubin(path) {
            Self::read_cubin(path, blobs)
        } else {
            Self::read_ptx(path, blobs)
        }
    }

    /// Refuses a class of targets that cannot load the module.
    pub fn admit(&self, class: TargetClass) -> Result<(), Reason> {
        self.format.admit(class)
    }

    fn read_cubin(path: &str, blobs: &mut Blobs) -> Result<Self, Error> {
        let bytes = read_bytes(path, MAX_CUBIN_BYTES).map_err(Error::new)?;
        let cubin = cubin::parse(&bytes)
            .map_err(|cause| Error::new(format!("cannot use {path}: {cause}")))?;
        let interface = ModuleInterface {
            blob: blobs.insert(bytes),
            compiler: String::new(),
            source_hash: String::new(),
            kernels: cubin.kernels,
            symbols: cubin.symbols,
        };
        Ok(Self {
            interface: interface.into(),
            format: ModuleFormat::Cubin(cubin.architecture),
        })
    }

    fn read_ptx(path: &str, blobs: &mut Blobs) -> Result<Self, Error> {
        let text = read_text(path, warpfleet_ptx::MAX_SOURCE_BYTES).map_err(Error::new)?;
        let module = ptx::parse(path, &text)?;
        let blob = blobs.insert(text.into_bytes());
        Ok(Self {
            interface: ptx::interface(&module, blob).into(),
            format: ModuleFormat::Ptx(module.target),
        })
    }
}

/// Lists the kernels in `bytes`, which are those of the PTX file or the cubin at `path`.
pub fn kernel_signatures(path: &str, bytes: &[u8]) -> Result<Vec<KernelSignature>, Error> {
    if Build::is_cubin(path) {
        let cubin = cubin::parse(bytes).map_err(|cause| Location::new(path, None).error(cause))?;
        return Ok(cubin.kernels);
    }
    let module = ptx::parse(path, &decode_lossily(bytes))?;
    Ok(ptx::kernel_signatures(&module))
}
