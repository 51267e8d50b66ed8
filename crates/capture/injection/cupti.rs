//! Subscribes to CUPTI's callbacks and to its records of kernels. The structs are the starts of those in CUPTI 13's headers,
//! which are the same in CUPTI 12's.

use std::alloc::{self, Layout};
use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::catch_unwind;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use crate::calls;
use crate::connection::{self, locked};
use crate::driver::IS_OWN_CALL;
use crate::library::{Library, functions};
use crate::wire::{Bytes, CUPTI_VARIABLE, Event, KernelTime};

const DOMAIN_DRIVER_API: u32 = 1;
const DOMAIN_RESOURCE: u32 = 3;
const RESOURCE_MODULE_LOADED: u32 = 6;
const API_ENTER: u32 = 0;
const KIND_CONCURRENT_KERNEL: u32 = 10;
const FLUSH_FORCED: u32 = 1;
/// CUPTI keeps a buffer for as long as one of its kernels has not ended. So a busy program that is killed loses the times
/// of about one buffer, which holds some hundred.
const RECORD_BUFFER: Layout = Layout::new::<[u64; 1 << 12]>();

static CUPTI: Mutex<Option<Library>> = Mutex::new(None);

type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);
type BufferRequest = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type BufferCompletion = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

functions! {
    loaded_library();
    fn cuptiSubscribe(subscriber: *mut *mut c_void, callback: Callback, user_data: *mut c_void);
    fn cuptiUnsubscribe(subscriber: *mut c_void);
    fn cuptiEnableDomain(enable: u32, subscriber: *mut c_void, domain: u32);
    fn cuptiEnableCallback(enable: u32, subscriber: *mut c_void, domain: u32, callback: u32);
    fn cuptiActivityRegisterCallbacks(request: BufferRequest, completion: BufferCompletion);
    fn cuptiActivityEnable(kind: u32);
    fn cuptiActivityFlushAll(flags: u32);
    fn cuptiActivityGetNextRecord(buffer: *mut u8, valid_bytes: usize, record: *mut *const KernelRecord);
}

/// `CUpti_CallbackData`
#[repr(C)]
pub struct DriverCall {
    site: u32,
    function_name: *const c_char,
    pub parameters: *const c_void,
    status: *const c_int,
    kernel_name: *const c_char,
    _context: usize,
    _context_id: u32,
    _correlation_data: usize,
    pub correlation: u32,
}

impl DriverCall {
    /// The function's name, without the suffix of its twin for per-thread streams.
    pub fn name(&self) -> &str {
        // SAFETY: CUPTI gives every call a static name.
        let name = unsafe { CStr::from_ptr(self.function_name) }
            .to_str()
            .unwrap_or_default();
        name.trim_end_matches("_ptsz").trim_end_matches("_ptds")
    }

    pub fn is_entering(&self) -> bool {
        self.site == API_ENTER
    }

    pub fn has_succeeded(&self) -> bool {
        // SAFETY: a call that returns has a status.
        !self.is_entering() && unsafe { self.status.as_ref() } == Some(&0)
    }

    /// Only a launch has this name.
    pub fn kernel_name(&self) -> String {
        // SAFETY: the name is null or ends in a NUL.
        unsafe { text_at(self.kernel_name) }
    }
}

/// `CUpti_ResourceData`
#[repr(C)]
struct Resource {
    _context: usize,
    _stream: usize,
    module: *const ModuleResource,
}

/// `CUpti_ModuleResourceData`
#[repr(C)]
struct ModuleResource {
    _id: u32,
    cubin_bytes: usize,
    cubin: *const u8,
}

/// `CUpti_ActivityKernel10`
#[repr(C)]
pub struct KernelRecord {
    kind: u32,
    _configuration: [u32; 3],
    start_ns: u64,
    end_ns: u64,
    _completed_ns: u64,
    _device_context_and_stream: [u32; 3],
    grid: [u32; 3],
    block: [u32; 3],
    _memory_sizes: [u32; 4],
    correlation: u32,
    _grid_id: u64,
    name: *const c_char,
}

fn loaded_library() -> Option<Library> {
    *locked(&CUPTI)
}

/// Prefers the CUPTI that the program has loaded itself, as PyTorch does, since a process should have only one.
pub fn subscribe() -> Result<(), String> {
    let own = [c"libcupti.so.13", c"libcupti.so.12"]
        .into_iter()
        .filter_map(Library::already_loaded);
    let paths = env::var_os(CUPTI_VARIABLE).unwrap_or_default();
    let offered = env::split_paths(&paths)
        .filter(|path| path.is_file())
        .filter_map(|path| Library::load(&CString::new(path.as_os_str().as_bytes()).ok()?));

    let mut problem = "capturing needs CUPTI: `pip install nvidia-cuda-cupti-cu12`, or name it in WARPFLEET_CUPTI".into();
    for library in own.chain(offered) {
        *locked(&CUPTI) = Some(library);
        match enable_callbacks() {
            Ok(()) => return Ok(()),
            Err(code) => {
                problem = format!(
                    "CUPTI refuses with error {code}: another profiler may be attached, or CUPTI may not suit this driver and GPU; \
                     WARPFLEET_CUPTI chooses another"
                );
            }
        }
    }
    Err(problem)
}

fn enable_callbacks() -> Result<(), c_int> {
    let mut subscriber = null_mut();
    // SAFETY: the pointer is to a live handle, and the callback has CUPTI's type.
    check(unsafe { cuptiSubscribe(&raw mut subscriber, on_callback, null_mut()) })?;

    // SAFETY: the subscriber is valid, and the callbacks have CUPTI's types.
    let enable = || unsafe {
        check(cuptiEnableDomain(1, subscriber, DOMAIN_DRIVER_API))?;
        check(cuptiEnableCallback(
            1,
            subscriber,
            DOMAIN_RESOURCE,
            RESOURCE_MODULE_LOADED,
        ))?;
        check(cuptiActivityRegisterCallbacks(give_buffer, take_buffer))?;
        check(cuptiActivityEnable(KIND_CONCURRENT_KERNEL))
    };
    // SAFETY: the subscriber is valid.
    enable().inspect_err(|_| _ = unsafe { cuptiUnsubscribe(subscriber) })
}

fn check(status: c_int) -> Result<(), c_int> {
    if status == 0 { Ok(()) } else { Err(status) }
}

/// Queues the times of the kernels that have ended.
pub fn flush_times() {
    // SAFETY: CUPTI is loaded.
    unsafe { cuptiActivityFlushAll(0) };
}

/// Also empties the buffers in which some kernel has not ended.
pub fn flush_all_times() {
    // SAFETY: CUPTI is loaded.
    unsafe { cuptiActivityFlushAll(FLUSH_FORCED) };
}

unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, callback: u32, data: *const c_void) {
    if !connection::is_open_in_this_process() {
        return;
    }
    if domain == DOMAIN_RESOURCE && callback == RESOURCE_MODULE_LOADED {
        // SAFETY: this callback gets a module's resource, whose cubin is valid until it returns.
        let cubin = unsafe {
            let module = &*(*data.cast::<Resource>()).module;
            items_at(module.cubin, module.cubin_bytes)
        };
        connection::queue(Event::CubinLoaded {
            cubin: Bytes(cubin),
        });
    } else if domain == DOMAIN_DRIVER_API && !IS_OWN_CALL.replace(true) {
        // SAFETY: this domain's callbacks get a `CUpti_CallbackData` of a real call.
        _ = catch_unwind(|| unsafe { calls::observe(&*data.cast()) });
        IS_OWN_CALL.set(false);
    }
}

unsafe extern "C" fn give_buffer(buffer: *mut *mut u8, bytes: *mut usize, max_records: *mut usize) {
    // SAFETY: the pointers are CUPTI's, and it takes a null buffer as a refusal.
    unsafe {
        *buffer = alloc::alloc_zeroed(RECORD_BUFFER);
        *bytes = RECORD_BUFFER.size();
        *max_records = 0;
    }
}

unsafe extern "C" fn take_buffer(
    _: *mut c_void,
    _: u32,
    buffer: *mut u8,
    _: usize,
    valid_bytes: usize,
) {
    let mut record = null();
    // SAFETY: the buffer is from `give_buffer`. Every record starts with its kind, and only a kernel's is read further.
    unsafe {
        while cuptiActivityGetNextRecord(buffer, valid_bytes, &raw mut record) == 0 {
            if (*record).kind == KIND_CONCURRENT_KERNEL && (*record).end_ns > (*record).start_ns {
                let record = &*record;
                let time = KernelTime {
                    correlation: record.correlation,
                    kernel: text_at(record.name),
                    grid: record.grid,
                    block: record.block,
                    duration_ns: record.end_ns - record.start_ns,
                };
                connection::queue(Event::Timed { time });
            }
        }
        if !buffer.is_null() {
            alloc::dealloc(buffer, RECORD_BUFFER);
        }
    }
}

/// The pointer must be null, or lead to text that ends in a NUL.
pub unsafe fn text_at(start: *const c_char) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: the caller promises that.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

/// The pointer must be null, or lead to `count` items.
pub unsafe fn items_at<T: Clone>(start: *const T, count: usize) -> Vec<T> {
    if start.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller promises that.
    unsafe { std::slice::from_raw_parts(start, count) }.into()
}
