//! The library's own calls to the driver.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int};
use std::ops::Range;
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::Duration;

use crate::library::{Library, functions};

/// Work that takes longer may be waiting for something that the paused program has yet to do.
const PATIENCE: Duration = Duration::from_secs(30);

static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| Library::load(c"libcuda.so.1"));

thread_local! {
    /// This thread is running the library's code, so its calls to the driver are not the program's.
    pub static IS_OWN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// A context, a library, a module, a function or a kernel.
pub type Handle = usize;

functions! {
    *DRIVER;
    fn cuCtxSetCurrent(context: Handle);
    fn cuCtxGetCurrent(context: *mut Handle);
    fn cuCtxSynchronize();
    fn cuCtxGetDevice(device: *mut c_int);
    fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: c_int);
    fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, bytes: usize);
    fn cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: Handle, name: *const c_char);
    fn cuFuncGetModule(module: *mut Handle, function: Handle);
    fn cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: Handle);
    fn cuFuncGetParamInfo(function: Handle, index: usize, offset: *mut usize, bytes: *mut usize);
    fn cuKernelGetFunction(function: *mut Handle, kernel: Handle);
    fn cuKernelGetLibrary(library: *mut Handle, kernel: Handle);
}

pub fn check_version() -> Result<(), String> {
    match DRIVER.and_then(|driver| driver.symbol("cuFuncGetParamInfo\0")) {
        Some(_) => Ok(()),
        None => {
            Err("capturing needs driver 550 or later, which can tell a kernel's parameters".into())
        }
    }
}

/// Gives what `call` writes, if it succeeds.
fn query<T: Default>(call: impl FnOnce(*mut T) -> c_int) -> Option<T> {
    let mut value = T::default();
    (call(&raw mut value) == 0).then_some(value)
}

pub fn module_of(function: Handle) -> Option<Handle> {
    // SAFETY: the pointer is to a live handle, and the driver refuses a handle of another kind.
    query(|module| unsafe { cuFuncGetModule(module, function) })
}

/// This loads the kernel into the current context, if it is not there yet.
pub fn function_of(kernel: Handle) -> Option<Handle> {
    // SAFETY: the pointer is to a live handle, and the kernel is one that the program launches.
    query(|function| unsafe { cuKernelGetFunction(function, kernel) })
}

pub fn library_of(kernel: Handle) -> Option<Handle> {
    // SAFETY: as in `function_of`.
    query(|library| unsafe { cuKernelGetLibrary(library, kernel) })
}

/// A negative value counts as none.
pub fn attribute(function: Handle, attribute: c_int) -> Option<u32> {
    // SAFETY: the pointer is to a live integer, and the function is loaded.
    let value = query(|value| unsafe { cuFuncGetAttribute(value, attribute, function) })?;
    value.try_into().ok()
}

/// Where a parameter lies among all of a kernel's.
pub struct ParameterPlace {
    pub offset: usize,
    pub bytes: usize,
}

pub fn parameter_places(function: Handle) -> Vec<ParameterPlace> {
    let place = |index| {
        let mut bytes = 0;
        // SAFETY: the pointers are to live integers, and the function is loaded.
        let offset =
            query(|offset| unsafe { cuFuncGetParamInfo(function, index, offset, &raw mut bytes) })?;
        Some(ParameterPlace { offset, bytes })
    };
    (0..).map_while(place).collect()
}

pub fn device_uuid() -> Option<[u8; 16]> {
    // SAFETY: the pointer is to a live integer.
    let device = query(|device| unsafe { cuCtxGetDevice(device) })?;
    // SAFETY: the pointer is to 16 live bytes.
    query(|uuid| unsafe { cuDeviceGetUuid_v2(uuid, device) })
}

pub fn variable(module: Handle, name: &str) -> Option<Range<u64>> {
    let name = CString::new(name).ok()?;
    let mut bytes = 0;
    // SAFETY: the pointers are to live integers, and the name ends in a NUL.
    let address = query(|address| unsafe {
        cuModuleGetGlobal_v2(address, &raw mut bytes, module, name.as_ptr())
    })?;
    Some(address..address + bytes as u64)
}

pub fn read_memory(address: u64, bytes: u64) -> Result<Vec<u8>, String> {
    let mut contents = Vec::new();
    contents
        .try_reserve_exact(bytes as usize)
        .map_err(|_| "the host has no memory for a copy of its data")?;
    contents.resize(bytes as usize, 0);
    // SAFETY: `contents` is long enough, and the driver checks the device's range.
    match unsafe { cuMemcpyDtoH_v2(contents.as_mut_ptr(), address, contents.len()) } {
        0 => Ok(contents),
        code => Err(format!("its memory cannot be read (CUDA error {code})")),
    }
}

pub fn synchronise() -> Result<(), String> {
    // SAFETY: the function takes nothing.
    match on_another_thread(|| unsafe { cuCtxSynchronize() }) {
        Some(0) => Ok(()),
        Some(code) => Err(format!(
            "the program's work on the GPU has failed (CUDA error {code})"
        )),
        None => Err(format!("the GPU did not become idle within {PATIENCE:?}")),
    }
}

/// Does the work in the current context, and gives up on it after `PATIENCE`.
pub fn on_another_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    // SAFETY: the pointer is to a live handle.
    let context = query(|context| unsafe { cuCtxGetCurrent(context) })?;
    let (sender, receiver) = mpsc::channel();
    let spawned = thread::Builder::new().spawn(move || {
        IS_OWN_CALL.set(true);
        // SAFETY: the context is the launching thread's, which waits meanwhile.
        unsafe { cuCtxSetCurrent(context) };
        _ = sender.send(work());
    });
    spawned.ok()?;
    receiver.recv_timeout(PATIENCE).ok()
}
