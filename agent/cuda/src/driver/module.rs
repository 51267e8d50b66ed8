//! Loaded modules and their kernels.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use cudarc::driver::sys::{self, CUjit_option};
use warpfleet_model::{Reason, ReasonCode};

use super::error::check;
use super::{FunctionAttribute, Result, Span, query};

const LOG_BYTES: usize = 4096;

pub struct Module(sys::CUmodule);

impl Module {
    /// PTX or a cubin.
    pub fn load(image: &[u8]) -> Result<Rc<Self>> {
        let image = [image, &[0]].concat();
        let mut log = [0u8; LOG_BYTES];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values: [*mut c_void; 2] = [
            log.as_mut_ptr().cast(),
            std::ptr::without_provenance_mut(LOG_BYTES),
        ];
        // SAFETY: the image ends in a NUL, the two arrays have two entries, and the log is as long as stated. The driver
        // trusts a cubin's own offsets, which is one reason why this runs in a process of its own.
        let loaded = query(null_mut(), |module| unsafe {
            sys::cuModuleLoadDataEx(
                module,
                image.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        });
        let log = CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy();
        loaded
            .map(|module| Rc::new(Self(module)))
            .map_err(|reason| match log.trim() {
                "" => reason,
                log => Reason::new(reason.code, format!("the driver refused the module: {log}")),
            })
    }

    pub fn function(self: &Rc<Self>, name: &str) -> Result<Function> {
        let missing = |_| {
            Reason::new(
                ReasonCode::BadLaunch,
                format!("the module has no kernel `{name}`"),
            )
        };
        let c_name = CString::new(name).unwrap_or_default();
        // SAFETY: the module is loaded and the name ends in a NUL.
        let handle = query(null_mut(), |function| unsafe {
            sys::cuModuleGetFunction(function, self.0, c_name.as_ptr())
        });
        let handle = handle.map_err(|reason| {
            if reason.code == ReasonCode::BadLaunch {
                missing(())
            } else {
                reason
            }
        })?;
        Ok(Function {
            handle,
            _module: self.clone(),
        })
    }

    pub fn variable(&self, name: &str) -> Option<Span> {
        let (name, mut bytes) = (CString::new(name).ok()?, 0);
        // SAFETY: the module is loaded, the name ends in a NUL, and the pointers are to live integers.
        let address = query(0, |address| unsafe {
            sys::cuModuleGetGlobal_v2(address, &raw mut bytes, self.0, name.as_ptr())
        });
        Some(Span {
            address: address.ok()?,
            bytes,
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every `Function` keeps its module alive.
        unsafe { sys::cuModuleUnload(self.0) };
    }
}

pub struct Function {
    pub(super) handle: sys::CUfunction,
    _module: Rc<Module>,
}

impl Function {
    pub fn attribute(&self, attribute: FunctionAttribute) -> Result<u32> {
        // SAFETY: the function is loaded and the pointer is to a live integer.
        query(0, |value| unsafe {
            sys::cuFuncGetAttribute(value, attribute, self.handle)
        })
        .map(|value| value as u32)
    }

    pub fn set_attribute(&self, attribute: FunctionAttribute, value: u32) -> Result<()> {
        // SAFETY: the function is loaded.
        check(unsafe { sys::cuFuncSetAttribute(self.handle, attribute, value as i32) })
    }

    pub fn resident_blocks_per_sm(&self, threads: u32, dynamic_shared_bytes: u32) -> Result<u32> {
        // SAFETY: the function is loaded and the pointer is to a live integer.
        let blocks = query(0, |blocks| unsafe {
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                blocks,
                self.handle,
                threads as i32,
                dynamic_shared_bytes as usize,
            )
        });
        blocks.map(|blocks| blocks as u32)
    }
}
