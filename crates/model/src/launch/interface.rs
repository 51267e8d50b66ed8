//! What a module offers its callers, so that arguments can be checked without the module at hand.

use crate::{Arithmetic, BlobId, TritonLaunch};

#[derive(Clone, Debug, PartialEq)]
pub struct ModuleInterface {
    pub blob: BlobId,
    /// What made the module, such as "NVRTC 12.4 for sm_90". It is empty for a PTX file or a cubin.
    pub compiler: String,
    /// The hash of the source and its own headers, which tells a change of code from a change of
    /// compiler. It is empty if it is not known.
    pub source_hash: String,
    pub kernels: Vec<KernelSignature>,
    /// The `__constant__` and `__device__` variables.
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelSignature {
    /// The kernel's name in a benchmark file, such as `scale<float>`.
    pub name: String,
    /// The kernel's name in the module, such as `_Z5scaleIfEvPT_i`.
    pub entry: String,
    pub parameters: Vec<Parameter>,
    /// A kernel has this only if it was assembled for the very architecture that will run it.
    pub assembled: Option<Assembled>,
    /// A kernel lacks this if it has no multiply-add of floats and no tensor instruction.
    pub arithmetic: Option<Arithmetic>,
    /// A kernel has this only if it was compiled from Python, for one call.
    pub triton: Option<TritonLaunch>,
}

/// What the assembler reports that each thread of a kernel uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assembled {
    pub registers: u32,
    /// The bytes of spill stores in the code. Each store counts once, however often it is executed.
    pub spilled_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub bytes: u64,
    pub kind: ParameterKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// Only the size is known.
    Untyped,
    /// A pointer counts as an integer.
    Integer,
    Float,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    pub name: String,
    pub bytes: u64,
}
