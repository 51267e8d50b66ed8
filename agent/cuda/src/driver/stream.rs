//! The one stream that all work goes through, and events on it.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUlaunchAttributeID, CUresult};
use warpfleet_model::Grouping;

use super::error::check;
use super::{Context, Function, Result, Span, query};

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub grouping: Grouping,
}

impl Shape {
    pub fn line(blocks: u32, threads: u32) -> Self {
        Self {
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            dynamic_shared_bytes: 0,
            grouping: Grouping::default(),
        }
    }
}

/// It lasts as long as the process.
#[derive(Clone, Copy)]
pub struct Stream(sys::CUstream);

impl Stream {
    pub fn new(_: &Context) -> Result<Self> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: a context is current and the pointer is to a live handle.
        query(null_mut(), |stream| unsafe {
            sys::cuStreamCreate(stream, flags)
        })
        .map(Self)
    }

    /// `arguments` must match the kernel's parameters in number and size.
    pub fn launch(
        self,
        function: &Function,
        shape: Shape,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        let mut pointers: Vec<*mut c_void> = arguments
            .iter()
            .map(|bytes| bytes.as_ref().as_ptr().cast_mut().cast())
            .collect();
        let mut attributes = Vec::new();
        // SAFETY: all zeroes is a valid attribute, which is a plain C union behind the id for "ignore".
        let blank: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
        if shape.grouping.cooperative {
            let mut attribute = sys::CUlaunchAttribute {
                id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                ..blank
            };
            attribute.value.cooperative = 1;
            attributes.push(attribute);
        }
        if let Some([x, y, z]) = shape.grouping.cluster {
            let mut attribute = sys::CUlaunchAttribute {
                id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                ..blank
            };
            (
                attribute.value.clusterDim.x,
                attribute.value.clusterDim.y,
                attribute.value.clusterDim.z,
            ) = (x, y, z);
            attributes.push(attribute);
        }
        let config = sys::CUlaunchConfig {
            gridDimX: shape.grid[0],
            gridDimY: shape.grid[1],
            gridDimZ: shape.grid[2],
            blockDimX: shape.block[0],
            blockDimY: shape.block[1],
            blockDimZ: shape.block[2],
            sharedMemBytes: shape.dynamic_shared_bytes,
            hStream: self.0,
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };
        // SAFETY: the driver only reads the arguments, and does so before it returns. The coordinator has held them
        // against the kernel's signature; if that was forged, the driver reads too far and this process is replaced.
        check(unsafe {
            sys::cuLaunchKernelEx(
                &raw const config,
                function.handle,
                pointers.as_mut_ptr(),
                null_mut(),
            )
        })
    }

    pub fn set_bytes(self, span: Span, byte: u8) -> Result<()> {
        // SAFETY: the driver checks device addresses.
        check(unsafe { sys::cuMemsetD8Async(span.address, byte, span.bytes, self.0) })
    }

    pub fn copy(self, from: Span, to: Span) -> Result<()> {
        // SAFETY: the driver checks device addresses.
        check(unsafe {
            sys::cuMemcpyDtoDAsync_v2(to.address, from.address, from.bytes.min(to.bytes), self.0)
        })
    }

    pub fn upload(self, bytes: &[u8], to: Span) -> Result<()> {
        // SAFETY: no more than `bytes` is read, and pageable memory is staged before the call returns.
        check(unsafe {
            sys::cuMemcpyHtoDAsync_v2(
                to.address,
                bytes.as_ptr().cast(),
                bytes.len().min(to.bytes),
                self.0,
            )
        })
    }

    /// Waits for the stream, with no limit.
    pub fn download(self, from: Span) -> Result<Vec<u8>> {
        let mut bytes = vec![0; from.bytes];
        // SAFETY: `bytes` is long enough, and a copy into pageable memory has ended when the call returns.
        check(unsafe {
            sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from.address, from.bytes, self.0)
        })?;
        Ok(bytes)
    }

    pub fn record(self, event: &Event) -> Result<()> {
        // SAFETY: both are live.
        check(unsafe { sys::cuEventRecord(event.0, self.0) })
    }

    /// An error here is a kernel's fault, and lasts.
    pub fn is_idle(self) -> Result<bool> {
        // SAFETY: the stream is live.
        is_ready(unsafe { sys::cuStreamQuery(self.0) })
    }
}

fn is_ready(result: CUresult) -> Result<bool> {
    if result == CUresult::CUDA_ERROR_NOT_READY {
        Ok(false)
    } else {
        check(result).map(|()| true)
    }
}

/// It lasts as long as the process.
pub struct Event(sys::CUevent);

impl Event {
    pub fn new() -> Result<Self> {
        // SAFETY: the pointer is to a live handle. The default flags turn timing on.
        query(null_mut(), |event| unsafe { sys::cuEventCreate(event, 0) }).map(Self)
    }

    pub fn has_happened(&self) -> Result<bool> {
        // SAFETY: the event is live.
        is_ready(unsafe { sys::cuEventQuery(self.0) })
    }

    pub fn nanoseconds_since(&self, start: &Self) -> Result<f64> {
        // SAFETY: both events are live and the pointer is to a live float.
        let milliseconds = query(0.0, |elapsed| unsafe {
            sys::cuEventElapsedTime(elapsed, start.0, self.0)
        })?;
        Ok((f64::from(milliseconds) * 1e6).round())
    }
}
