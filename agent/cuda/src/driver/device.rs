//! The driver library, its devices and their contexts.

use std::ffi::CStr;
use std::marker::PhantomData;

use cudarc::driver::sys;
use uuid::Uuid;

use super::error::check;
use super::{DeviceAttribute, Result, query};

/// cudarc panics on a missing symbol, and the newest that we call came with this version.
const OLDEST_DRIVER: i32 = 11_080;

/// The driver's CUDA version and its devices, or why there are none.
pub fn initialise() -> std::result::Result<(String, Vec<Device>), String> {
    // SAFETY: this loads the NVIDIA driver's library, whose initialisers have no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver is installed (libcuda.so.1 was not found)".into());
    }
    // SAFETY: the library is present, and the pointer is to a live integer.
    let number = query(0, |version| unsafe { sys::cuDriverGetVersion(version) })
        .map_err(|reason| reason.text)?;
    let version = format!("{}.{}", number / 1000, number % 1000 / 10);
    if number < OLDEST_DRIVER {
        return Err(format!(
            "the driver is for CUDA {version}, and Warpfleet needs 11.8 or later"
        ));
    }
    // SAFETY: no preconditions.
    match unsafe { sys::cuInit(0) } {
        sys::CUresult::CUDA_SUCCESS => {}
        sys::CUresult::CUDA_ERROR_NO_DEVICE => {
            return Err("the driver sees no GPU; is CUDA_VISIBLE_DEVICES set?".into());
        }
        error => return Err(format!("the driver does not start ({error:?})")),
    }
    // SAFETY: the driver has started, and the pointers are to live integers.
    let devices = query(0, |count| unsafe { sys::cuDeviceGetCount(count) }).and_then(|count| {
        (0..count)
            .map(|ordinal| {
                // SAFETY: as above.
                query(0, |device| unsafe { sys::cuDeviceGet(device, ordinal) }).map(Device)
            })
            .collect()
    });
    Ok((version, devices.map_err(|reason| reason.text)?))
}

#[derive(Clone, Copy)]
pub struct Device(sys::CUdevice);

impl Device {
    pub fn name(self) -> Result<String> {
        // SAFETY: the length given is the array's.
        let name = query([0u8; 256], |name| unsafe {
            sys::cuDeviceGetName(name.cast(), 256, self.0)
        })?;
        Ok(CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into())
    }

    /// Of the MIG instance, if it is one.
    pub fn uuid(self) -> Result<Uuid> {
        // SAFETY: a `CUuuid` is 16 bytes.
        query([0u8; 16], |uuid| unsafe {
            sys::cuDeviceGetUuid_v2(uuid.cast(), self.0)
        })
        .map(Uuid::from_bytes)
    }

    pub fn memory_bytes(self) -> Result<u64> {
        // SAFETY: the pointer is to a live integer.
        query(0, |bytes| unsafe {
            sys::cuDeviceTotalMem_v2(bytes, self.0)
        })
        .map(|bytes| bytes as u64)
    }

    pub fn attribute(self, attribute: DeviceAttribute) -> Result<u32> {
        // SAFETY: the pointer is to a live integer.
        query(0, |value| unsafe {
            sys::cuDeviceGetAttribute(value, attribute, self.0)
        })
        .map(|value| value as u32)
    }
}

/// The device's primary context, current on this thread until the process ends.
pub struct Context(PhantomData<*const ()>);

impl Context {
    pub fn enter(device: Device) -> Result<Self> {
        // SAFETY: the pointer is to a live handle.
        let context = query(std::ptr::null_mut(), |context| unsafe {
            sys::cuDevicePrimaryCtxRetain(context, device.0)
        })?;
        // SAFETY: the context is retained and never released.
        check(unsafe { sys::cuCtxSetCurrent(context) }).map(|()| Self(PhantomData))
    }
}
