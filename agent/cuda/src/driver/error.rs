//! Translates the driver's error codes into reasons that a kernel's author can act on.

use cudarc::driver::sys::CUresult;
use warpfleet_model::{Reason, ReasonCode};

pub(super) fn check(result: CUresult) -> super::Result<()> {
    use CUresult::*;
    use ReasonCode::*;

    let (code, text) = match result {
        CUDA_SUCCESS => return Ok(()),
        CUDA_ERROR_ILLEGAL_ADDRESS | CUDA_ERROR_INVALID_ADDRESS_SPACE => (
            IllegalAddress,
            "an access to an illegal address; are the buffers long enough?",
        ),
        CUDA_ERROR_MISALIGNED_ADDRESS => (IllegalAddress, "an access to a misaligned address"),
        CUDA_ERROR_ASSERT => (KernelTrap, "a failed assertion"),
        CUDA_ERROR_LAUNCH_FAILED | CUDA_ERROR_ILLEGAL_INSTRUCTION | CUDA_ERROR_INVALID_PC => {
            (KernelTrap, "a trap or an illegal instruction")
        }
        CUDA_ERROR_HARDWARE_STACK_ERROR => (KernelTrap, "a stack overflow"),
        CUDA_ERROR_LAUNCH_TIMEOUT => (TimeLimit, "the display driver's watchdog ended the kernel"),
        CUDA_ERROR_OUT_OF_MEMORY => (AllocationFailed, "the GPU is out of memory"),
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => (
            TooManyRegisters,
            "a block needs more registers than an SM has",
        ),
        CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => (
            GridTooLarge,
            "a cooperative launch needs all its blocks resident at once, and these do not fit",
        ),
        CUDA_ERROR_INVALID_CLUSTER_SIZE => (
            UnsupportedByDevice,
            "this GPU or this kernel refuses the cluster's size",
        ),
        CUDA_ERROR_NO_BINARY_FOR_GPU => (
            UnsupportedByDevice,
            "the module was built for another architecture",
        ),
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION => (BadModule, "the PTX is newer than this driver"),
        CUDA_ERROR_INVALID_PTX | CUDA_ERROR_INVALID_IMAGE | CUDA_ERROR_INVALID_SOURCE => (
            BadModule,
            "the driver refused the module; was it made by a newer CUDA than the driver's?",
        ),
        CUDA_ERROR_NOT_FOUND => (BadLaunch, "the module lacks a name that the launch uses"),
        CUDA_ERROR_INVALID_VALUE => (BadLaunch, "the driver refused a value"),
        _ => (DriverError, "the driver failed"),
    };
    Err(Reason::new(code, format!("{text} ({result:?})")))
}
