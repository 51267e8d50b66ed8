//! A call of a Triton kernel, as Python would make it. What Triton compiles depends on the arguments' values.
//!
//! A call's JSON is the one instance of its `Build`. Stored submissions are looked up by that text, so it
//! must stay the same in later releases.

use serde::{Deserialize, Serialize};
use warpfleet_model::Build;

/// The keyword arguments are not here, but among the build's options, each as `NAME=PYTHON`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TritonCall {
    pub kernel: String,
    pub arguments: Vec<PythonValue>,
    /// The kernel's file may ask for these two properties of the device.
    pub sm_count: u32,
    pub max_shared_bytes: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PythonValue {
    None(()),
    Bool(bool),
    Integer(i128),
    /// It is text, because JSON has no infinity.
    Float(String),
    Tuple(Vec<PythonValue>),
    Tensor(PythonTensor),
    /// As in Triton's `TensorDescriptor`, the outermost dimension comes first, and strides count elements.
    Descriptor {
        base: PythonTensor,
        shape: Vec<u64>,
        strides: Vec<u64>,
        block_shape: Vec<u32>,
        pads_with_nan: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PythonTensor {
    /// The place among the call's pointers and tensor maps.
    pub number: usize,
    /// PyTorch's name for the type of the elements.
    pub dtype: String,
    /// The address modulo 256, to which buffers are aligned.
    pub misalignment: u8,
}

impl TritonCall {
    pub fn of(build: &Build) -> Option<Self> {
        serde_json::from_str(build.instances.first()?).ok()
    }

    pub(crate) fn to_instance(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}
