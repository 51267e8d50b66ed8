//! Queues launches, copies and events on a stream.

use std::ffi::c_void;
use std::ptr::null_mut;

use warpfleet_model::Grouping;

use super::error::{NOT_READY, check};
use super::sys::{self, CUlaunchAttributeID, Status};
use super::{Context, Function, Result, Span, query};

#[derive(Clone, Copy)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub grouping: Grouping,
}

impl LaunchConfig {
    /// Describes a one-dimensional grid of one-dimensional blocks.
    pub fn linear(blocks: u32, threads: u32) -> Self {
        Self {
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            dynamic_shared_bytes: 0,
            grouping: Grouping::default(),
        }
    }
}

/// A stream is never destroyed, so its handle can be copied freely.
#[derive(Clone, Copy)]
pub struct Stream {
    handle: sys::CUstream,
}

impl Stream {
    pub fn new(_: &Context) -> Result<Self> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: a context is current and the pointer is to a live handle.
        let handle = query(null_mut(), |stream| unsafe {
            sys::cuStreamCreate(stream, flags)
        })?;
        Ok(Self { handle })
    }

    /// Queues a kernel. `arguments` must match the kernel's parameters in number and size.
    pub fn launch(
        self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        let mut pointers: Vec<*mut c_void> = arguments
            .iter()
            .map(|bytes| bytes.as_ref().as_ptr().cast_mut().cast())
            .collect();
        let mut attributes = launch_attributes(config.grouping);
        let raw_config = sys::CUlaunchConfig {
            gridDimX: config.grid[0],
            gridDimY: config.grid[1],
            gridDimZ: config.grid[2],
            blockDimX: config.block[0],
            blockDimY: config.block[1],
            blockDimZ: config.block[2],
            sharedMemBytes: config.dynamic_shared_bytes,
            hStream: self.handle,
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };

        // SAFETY: the driver only reads the arguments, and does so before it returns. The coordinator
        // has checked them against the kernel's signature. If that signature was forged, the driver
        // reads too far and this process is replaced.
        check(unsafe {
            sys::cuLaunchKernelEx(
                &raw const raw_config,
                function.handle,
                pointers.as_mut_ptr(),
                null_mut(),
            )
        })
    }

    pub fn set_bytes(self, span: Span, byte: u8) -> Result<()> {
        // SAFETY: the driver checks device addresses.
        check(unsafe { sys::cuMemsetD8Async(span.address, byte, span.bytes, self.handle) })
    }

    pub fn copy(self, from: Span, to: Span) -> Result<()> {
        // SAFETY: the driver checks device addresses.
        check(unsafe {
            sys::cuMemcpyDtoDAsync_v2(
                to.address,
                from.address,
                from.bytes.min(to.bytes),
                self.handle,
            )
        })
    }

    pub fn upload(self, bytes: &[u8], to: Span) -> Result<()> {
        // SAFETY: no more than `bytes` is read, and pageable memory is staged before the call returns.
        check(unsafe {
            sys::cuMemcpyHtoDAsync_v2(
                to.address,
                bytes.as_ptr().cast(),
                bytes.len().min(to.bytes),
                self.handle,
            )
        })
    }

    /// Copies `from` to the host. This waits for all queued work, with no time limit.
    pub fn download(self, from: Span) -> Result<Vec<u8>> {
        let mut bytes = vec![0; from.bytes];
        // SAFETY: `bytes` is long enough, and a copy into pageable memory has ended when the call returns.
        check(unsafe {
            sys::cuMemcpyDtoHAsync_v2(
                bytes.as_mut_ptr().cast(),
                from.address,
                from.bytes,
                self.handle,
            )
        })?;
        Ok(bytes)
    }

    pub fn record(self, event: &Event) -> Result<()> {
        // SAFETY: the event and the stream are never destroyed.
        check(unsafe { sys::cuEventRecord(event.handle, self.handle) })
    }

    /// Tells whether all queued work has ended. An error means that a kernel has faulted, and every
    /// later call in this process fails too.
    pub fn is_idle(self) -> Result<bool> {
        // SAFETY: the stream is live.
        is_ready(unsafe { sys::cuStreamQuery(self.handle) })
    }
}

fn launch_attributes(grouping: Grouping) -> Vec<sys::CUlaunchAttribute> {
    // SAFETY: all zeroes is a valid attribute, which is a plain C union behind the id for "ignore".
    let blank: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
    let mut attributes = Vec::new();

    if grouping.cooperative {
        let mut attribute = blank;
        attribute.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        attribute.value.cooperative = 1;
        attributes.push(attribute);
    }

    if let Some([x, y, z]) = grouping.cluster {
        let mut attribute = blank;
        attribute.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        attribute.value.clusterDim.x = x;
        attribute.value.clusterDim.y = y;
        attribute.value.clusterDim.z = z;
        attributes.push(attribute);
    }
    attributes
}

/// Interprets the result of querying a stream or an event, for which "not ready" is no error.
fn is_ready(status: Status) -> Result<bool> {
    if status == Status::Code(NOT_READY) {
        return Ok(false);
    }
    check(status)?;
    Ok(true)
}

/// A point in the stream at which the GPU records the time. An event is never destroyed.
pub struct Event {
    handle: sys::CUevent,
}

impl Event {
    pub fn new() -> Result<Self> {
        // SAFETY: the pointer is to a live handle. The default flags turn timing on.
        let handle = query(null_mut(), |event| unsafe { sys::cuEventCreate(event, 0) })?;
        Ok(Self { handle })
    }

    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event is live.
        is_ready(unsafe { sys::cuEventQuery(self.handle) })
    }

    pub fn nanoseconds_since(&self, start: &Self) -> Result<f64> {
        // SAFETY: both events are live and the pointer is to a live float.
        let milliseconds = query(0.0, |elapsed| unsafe {
            sys::cuEventElapsedTime(elapsed, start.handle, self.handle)
        })?;
        Ok((f64::from(milliseconds) * 1e6).round())
    }
}
