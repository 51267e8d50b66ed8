//! Turns the program's calls to the driver into events. The structs are the starts of those in CUPTI's `generated_cuda_meta.h`.

use std::ffi::c_char;

use crate::connection::queue;
use crate::cupti::{DriverCall, items_at, text_at};
use crate::driver::{self, Handle};
use crate::wire::{Bytes, EncodedMap, Event, MemoryKind};
use crate::{images, launch};

const TENSOR_MAP_BYTES: usize = 128;

#[repr(C)]
struct Allocate {
    address: *const u64,
    bytes: u64,
}

#[repr(C)]
struct AllocatePitch {
    address: *const u64,
    pitch: *const u64,
    _width: u64,
    height: u64,
}

#[repr(C)]
struct Range {
    address: u64,
    bytes: u64,
}

/// The first parameter of these calls is the handle that they make, and the second what they make it from.
#[repr(C)]
struct Make<T> {
    made: *const Handle,
    from: T,
}

#[repr(C)]
struct SetCacheConfiguration {
    kernel: Handle,
    preference: u32,
}

#[repr(C)]
struct EncodeTiled {
    encoded: *const u8,
    data_type: u32,
    rank: u32,
    address: u64,
    shape: *const u64,
    strides: *const u64,
    box_shape: *const u32,
    element_strides: *const u32,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    out_of_bounds: u32,
}

/// `call` must be CUPTI's description of a call that is under way.
pub unsafe fn observe(call: &DriverCall) {
    let name = call.name();
    // SAFETY: the caller promises a real call, and each function reads the parameters of the names that lead to it.
    unsafe {
        if matches!(
            name,
            "cuLaunchKernel" | "cuLaunchKernelEx" | "cuLaunchCooperativeKernel"
        ) {
            if call.is_entering() {
                launch::before(call);
            } else {
                launch::after(call);
            }
        } else if name.starts_with("cuStreamBeginCapture") {
            if call.is_entering() {
                launch::begin_graph_recording();
            } else if !call.has_succeeded() {
                launch::end_graph_recording();
            }
        } else if name == "cuStreamEndCapture" && !call.is_entering() {
            launch::end_graph_recording();
        } else if call.is_entering() {
            observe_entry(name, call);
        } else if call.has_succeeded() {
            observe_allocation(name, call);
            observe_module(name, call);
            observe_setting(name, call);
        }
    }
}

/// `T` must be the start of the call's parameters.
pub unsafe fn parameters<T>(call: &DriverCall) -> &T {
    // SAFETY: the caller promises that.
    unsafe { &*call.parameters.cast() }
}

/// What changes memory must not overlap with a snapshot.
unsafe fn observe_entry(name: &str, call: &DriverCall) {
    // SAFETY: the parameters are those of the name.
    let event = unsafe {
        match name {
            "cuMemFree_v2" | "cuMemFreeAsync" | "cuMemFreeHost" | "cuMemHostUnregister" => {
                Event::Freed {
                    address: *parameters(call),
                    bytes: 0,
                }
            }
            "cuMemUnmap" => {
                let &Range { address, bytes } = parameters(call);
                Event::Freed { address, bytes }
            }

            _ if name.starts_with("cuMemcpyDtoH") => return,
            _ if name.starts_with("cuMemcpy")
                || name.starts_with("cuMemset")
                || name == "cuGraphLaunch" =>
            {
                Event::Copied
            }
            _ => return,
        }
    };
    launch::wait_for_snapshot();
    queue(event);
}

unsafe fn observe_allocation(name: &str, call: &DriverCall) {
    let kind = match name {
        "cuMemMap" => MemoryKind::Mapped,
        "cuMemHostAlloc" | "cuMemAllocHost_v2" | "cuMemHostRegister_v2" => MemoryKind::PinnedHost,
        _ => MemoryKind::Device,
    };
    // SAFETY: the parameters are those of the name, and the call has written its results.
    let Range { address, bytes } = unsafe {
        match name {
            "cuMemAlloc_v2"
            | "cuMemAllocManaged"
            | "cuMemAllocAsync"
            | "cuMemAllocFromPoolAsync"
            | "cuMemHostAlloc"
            | "cuMemAllocHost_v2" => {
                let &Allocate { address, bytes } = parameters(call);
                Range {
                    address: *address,
                    bytes,
                }
            }
            "cuMemAllocPitch_v2" => {
                let pitched: &AllocatePitch = parameters(call);
                Range {
                    address: *pitched.address,
                    bytes: *pitched.pitch * pitched.height,
                }
            }
            "cuMemMap" | "cuMemHostRegister_v2" => call.parameters.cast::<Range>().read(),
            _ => return,
        }
    };
    queue(Event::Allocated {
        address,
        bytes,
        kind,
    });
}

unsafe fn observe_module(name: &str, call: &DriverCall) {
    // SAFETY: the parameters are those of the name, and the driver has just accepted the image.
    unsafe {
        match name {
            "cuModuleLoadData"
            | "cuModuleLoadDataEx"
            | "cuModuleLoadFatBinary"
            | "cuLibraryLoadData" => {
                let load: &Make<*const u8> = parameters(call);
                images::note_memory(*load.made, load.from);
            }
            "cuModuleLoad" | "cuLibraryLoadFromFile" => {
                let load: &Make<*const c_char> = parameters(call);
                images::note_file(*load.made, &text_at(load.from));
            }
            "cuLibraryGetModule" => {
                let lookup: &Make<Handle> = parameters(call);
                images::note_part(*lookup.made, lookup.from);
            }
            "cuKernelGetFunction" => {
                let lookup: &Make<Handle> = parameters(call);
                if let Some(module) = driver::module_of(*lookup.made)
                    && let Some(library) = driver::library_of(lookup.from)
                {
                    images::note_part(module, library);
                }
            }
            "cuModuleUnload" | "cuLibraryUnload" => {
                images::forget(*parameters(call));
                launch::forget_loaded_kernels();
            }
            _ => {}
        }
    }
}

unsafe fn observe_setting(name: &str, call: &DriverCall) {
    // SAFETY: the parameters are those of the name.
    unsafe {
        match name {
            "cuTensorMapEncodeTiled" => queue(Event::TensorMapEncoded {
                map: encoded_map(parameters(call)),
            }),
            "cuTexObjectCreate" | "cuSurfObjectCreate" => queue(Event::TextureCreated),

            "cuFuncSetCacheConfig" | "cuKernelSetCacheConfig" => {
                let &SetCacheConfiguration { kernel, preference } = parameters(call);
                launch::note_cache_preference(Some(kernel), preference);
            }
            "cuCtxSetCacheConfig" => launch::note_cache_preference(None, *parameters(call)),
            _ => {}
        }
    }
}

/// The driver must have accepted the parameters.
unsafe fn encoded_map(parameters: &EncodeTiled) -> EncodedMap {
    let rank = parameters.rank as usize;
    // SAFETY: the driver has read as many items of each list.
    unsafe {
        EncodedMap {
            encoded: Bytes(items_at(parameters.encoded, TENSOR_MAP_BYTES)),
            address: parameters.address,
            data_type: parameters.data_type,
            shape: items_at(parameters.shape, rank),
            strides: items_at(parameters.strides, rank.saturating_sub(1)),
            box_shape: items_at(parameters.box_shape, rank),
            element_strides: items_at(parameters.element_strides, rank),
            interleave: parameters.interleave,
            swizzle: parameters.swizzle,
            l2_promotion: parameters.l2_promotion,
            out_of_bounds: parameters.out_of_bounds,
        }
    }
}
