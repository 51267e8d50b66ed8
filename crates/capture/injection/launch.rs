//! Describes a launch to the recorder, and pauses the program for as long as the recorder asks.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::calls::parameters;
use crate::connection::{self, ConnectionGuard, locked};
use crate::cupti::{DriverCall, items_at};
use crate::driver::{self, Handle};
use crate::images;
use crate::requests::{self, Next};
use crate::wire::{Bytes, Event, LaunchCall};

const FUNCTION_CARVE_OUT: c_int = 9;
const FUNCTION_CLUSTER_SIDES: [c_int; 3] = [11, 12, 13];
const LAUNCH_COOPERATIVE: u32 = 2;
const LAUNCH_CLUSTER: u32 = 4;
const LAUNCH_CARVE_OUT: u32 = 14;
/// These keys are in `extra`, each before its value.
const EXTRA_END: usize = 0;
const EXTRA_BUFFER: usize = 1;
const EXTRA_BUFFER_SIZE: usize = 2;

/// While a stream records a graph, its launches do not run, and a wait for the GPU would spoil the graph.
static GRAPH_RECORDINGS: AtomicU32 = AtomicU32::new(0);
/// The libraries' kernels that are known to be loaded.
static LOADED_KERNELS: Mutex<BTreeSet<Handle>> = Mutex::new(BTreeSet::new());
/// The carve-outs that `cudaFuncSetCacheConfig` stands for, by kernel. The context's own has no key.
static CACHE_PREFERENCES: Mutex<BTreeMap<Option<Handle>, Option<u32>>> =
    Mutex::new(BTreeMap::new());

thread_local! {
    /// The launch that this thread is making, if the recorder wants to hear of its end.
    static REPORTED: RefCell<Option<ReportedLaunch>> = const { RefCell::new(None) };
    /// Unlike `REPORTED`, this can still be read while the thread exits.
    static IS_REPORTING: Cell<bool> = const { Cell::new(false) };
}

struct ReportedLaunch {
    connection: ConnectionGuard,
    module: Handle,
}

/// The parameters of `cuLaunchKernel`. `cuLaunchCooperativeKernel` has all but the last.
#[repr(C)]
struct PlainLaunch {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    _stream: Handle,
    arguments: *const *const u8,
    extra: *const usize,
}

/// The parameters of `cuLaunchKernelEx`.
#[repr(C)]
struct ConfiguredLaunch {
    configuration: *const Configuration,
    function: Handle,
    arguments: *const *const u8,
    extra: *const usize,
}

/// `CUlaunchConfig`
#[repr(C)]
struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    _stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute`
#[derive(Clone)]
#[repr(C)]
struct Attribute {
    id: u32,
    _padding: u32,
    value: [u32; 3],
    _rest_of_value: [u32; 13],
}

/// What all three ways of launching have in common.
struct AnyLaunch {
    /// It may be a function, or a library's kernel.
    kernel: Handle,
    arguments: *const *const u8,
    extra: *const usize,
    description: LaunchCall,
}

/// A snapshot that is under way ends first.
pub fn begin_graph_recording() {
    let _no_snapshot = connection::lock();
    GRAPH_RECORDINGS.fetch_add(1, Ordering::SeqCst);
}

pub fn end_graph_recording() {
    _ = GRAPH_RECORDINGS.try_update(Ordering::SeqCst, Ordering::SeqCst, |count| {
        count.checked_sub(1)
    });
}

fn is_recording_graph() -> bool {
    GRAPH_RECORDINGS.load(Ordering::SeqCst) > 0
}

pub fn forget_loaded_kernels() {
    locked(&LOADED_KERNELS).clear();
}

/// `preference` is a `CUfunc_cache`.
pub fn note_cache_preference(kernel: Option<Handle>, preference: u32) {
    let carve_out = match preference {
        1 => Some(100),
        2 => Some(0),
        3 => Some(50),
        _ => None,
    };
    locked(&CACHE_PREFERENCES).insert(kernel, carve_out);
}

/// Returns once no other thread is in the middle of a snapshot.
pub fn wait_for_snapshot() {
    if !is_reporting() {
        drop(connection::lock());
    }
}

pub fn is_reporting() -> bool {
    IS_REPORTING.get()
}

/// `call` must be a launch that is about to be made.
pub unsafe fn before(call: &DriverCall) {
    if is_recording_graph() || is_reporting() {
        return;
    }
    // SAFETY: the caller promises a launch.
    let Some(mut launch) = (unsafe { AnyLaunch::of(call) }) else {
        return;
    };
    // SAFETY: the arguments are those that the driver is about to read.
    let Some(module) = (unsafe { launch.describe_kernel() }) else {
        return;
    };

    let mut connection = connection::lock();
    if is_recording_graph() {
        return;
    }
    let event = Event::Launch {
        call: launch.description,
    };
    if requests::report_and_serve(&mut connection, &event, module) == Next::ReportEnd {
        let launch = ReportedLaunch { connection, module };
        IS_REPORTING.set(
            REPORTED
                .try_with(|reported| reported.replace(Some(launch)))
                .is_ok(),
        );
    }
}

pub fn after(call: &DriverCall) {
    IS_REPORTING.set(false);
    if let Ok(Some(mut launch)) = REPORTED.try_with(RefCell::take) {
        let event = Event::Launched {
            has_succeeded: call.has_succeeded(),
        };
        requests::report_and_serve(&mut launch.connection, &event, launch.module);
    }
}

impl AnyLaunch {
    unsafe fn of(call: &DriverCall) -> Option<Self> {
        let mut description = LaunchCall {
            correlation: call.correlation,
            kernel: call.kernel_name(),
            is_cooperative: call.name() == "cuLaunchCooperativeKernel",
            ..LaunchCall::default()
        };
        // SAFETY: the name tells the parameters, and a cooperative launch's missing `extra` is not read.
        unsafe {
            if call.name() == "cuLaunchKernelEx" {
                let launch: &ConfiguredLaunch = parameters(call);
                launch.configuration.as_ref()?.add_to(&mut description);
                return Some(Self {
                    kernel: launch.function,
                    arguments: launch.arguments,
                    extra: launch.extra,
                    description,
                });
            }

            let launch = call.parameters.cast::<PlainLaunch>();
            description.grid = (*launch).grid;
            description.block = (*launch).block;
            description.shared_bytes = (*launch).shared_bytes;
            Some(Self {
                kernel: (*launch).function,
                arguments: (*launch).arguments,
                extra: if description.is_cooperative {
                    std::ptr::null()
                } else {
                    (*launch).extra
                },
                description,
            })
        }
    }

    /// Adds what the driver knows of the kernel, and the arguments. Returns the kernel's module.
    unsafe fn describe_kernel(&mut self) -> Option<Handle> {
        let function = loaded_function(self.kernel)?;
        let module = driver::module_of(function)?;
        // SAFETY: the caller promises valid arguments.
        let parameters = unsafe { self.read_arguments(function) }?;

        let description = &mut self.description;
        description.parameters = parameters;
        description.module = images::find(module).map_or(module as u64, |image| image.number);
        description.device_uuid = Bytes(driver::device_uuid()?.into());

        let cluster =
            FUNCTION_CLUSTER_SIDES.map(|side| driver::attribute(function, side).unwrap_or(0));
        description.cluster = description
            .cluster
            .or(Some(cluster))
            .filter(|sides| !sides.contains(&0) && *sides != [1; 3]);

        let preferences = locked(&CACHE_PREFERENCES);
        let preferred = [Some(function), Some(self.kernel), None]
            .into_iter()
            .find_map(|key| *preferences.get(&key)?);
        description.carve_out = description
            .carve_out
            .or(driver::attribute(function, FUNCTION_CARVE_OUT))
            .or(preferred);
        Some(module)
    }

    /// The arguments come one by one, or else as one buffer in `extra`.
    unsafe fn read_arguments(&self, function: Handle) -> Option<Vec<Bytes>> {
        let mut arguments = Vec::new();
        // SAFETY: the driver would read the same bytes.
        unsafe {
            let mut packed = self.packed_arguments();
            for (index, place) in driver::parameter_places(function).into_iter().enumerate() {
                let bytes = if self.arguments.is_null() {
                    packed.resize(packed.len().max(place.offset + place.bytes), 0);
                    packed[place.offset..][..place.bytes].into()
                } else {
                    items_at(*self.arguments.add(index), place.bytes)
                };
                if bytes.len() != place.bytes {
                    return None;
                }
                arguments.push(Bytes(bytes));
            }
        }
        Some(arguments)
    }

    unsafe fn packed_arguments(&self) -> Vec<u8> {
        let mut start = std::ptr::null();
        let mut bytes = 0;
        let mut entry = self.extra;
        // SAFETY: `extra` is null, or a list of keys and values with an end.
        unsafe {
            while !entry.is_null() && *entry != EXTRA_END {
                match *entry {
                    EXTRA_BUFFER => start = *entry.add(1) as *const u8,
                    EXTRA_BUFFER_SIZE => bytes = *(*entry.add(1) as *const usize),
                    _ => {}
                }
                entry = entry.add(2);
            }
            items_at(start, bytes)
        }
    }
}

impl Configuration {
    unsafe fn add_to(&self, description: &mut LaunchCall) {
        description.grid = self.grid;
        description.block = self.block;
        description.shared_bytes = self.shared_bytes;
        // SAFETY: the driver would read as many attributes.
        for attribute in unsafe { items_at(self.attributes, self.attribute_count as usize) } {
            let [first_word, ..] = attribute.value;
            match attribute.id {
                LAUNCH_COOPERATIVE => description.is_cooperative = first_word != 0,
                LAUNCH_CLUSTER => description.cluster = Some(attribute.value),
                LAUNCH_CARVE_OUT => {
                    description.carve_out = (first_word <= 100).then_some(first_word)
                }
                _ => {}
            }
        }
    }
}

/// A launch names a function, or a library's kernel that may not be loaded yet.
fn loaded_function(kernel: Handle) -> Option<Handle> {
    if driver::module_of(kernel).is_some() {
        return Some(kernel);
    }
    if !locked(&LOADED_KERNELS).insert(kernel) {
        return driver::function_of(kernel);
    }

    // CUPTI would not report a cubin that is loaded from inside one of its callbacks.
    let function = driver::on_another_thread(move || driver::function_of(kernel))??;
    if let Some(library) = driver::library_of(kernel) {
        images::note_part(driver::module_of(function)?, library);
    }
    Some(function)
}
