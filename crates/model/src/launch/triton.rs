//! How a kernel that Triton has compiled for one call must be launched.

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TritonLaunch {
    pub threads: u32,
    pub shared_bytes: u32,
    /// Each program of the call's grid is a cluster of this many blocks.
    pub cluster: [u32; 3],
    pub cooperative: bool,
    /// There is one for each of the compiled kernel's parameters. Triton drops the arguments that it has
    /// made constants, expands others, and adds some of its own.
    pub parameters: Vec<TritonParameter>,
}

/// Where a parameter gets its value. A `number` counts the call's pointers and tensor maps together, from 0.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TritonParameter {
    Bytes(Vec<u8>),
    Pointer {
        number: u32,
    },
    /// The compiler chooses the box and the swizzle, to suit its layout of shared memory.
    TensorMap {
        number: u32,
        box_shape: Vec<u32>,
        swizzle_bytes: u32,
    },
    /// A pointer to memory for the kernel's own use, such as for the tensor maps that it makes.
    Scratch {
        bytes_per_block: u32,
    },
}
