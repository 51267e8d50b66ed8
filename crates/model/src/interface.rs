//! What a module offers its callers, so that arguments can be held against it without the module at hand.

use crate::BlobId;

#[derive(Clone, Debug, PartialEq)]
pub struct ModuleInterface {
    pub blob: BlobId,
    /// Such as "NVRTC 12.4 for sm_90"; empty for a module that came ready-made.
    pub compiler: String,
    /// Of the source and its own headers, which tells a change of code from one of compiler. Empty if unknown.
    pub source_hash: String,
    pub kernels: Vec<KernelSignature>,
    /// The `__constant__` and `__device__` variables.
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelSignature {
    /// As a benchmark file names it, such as `scale<float>`.
    pub name: String,
    /// As the module names it, such as `_Z5scaleIfEvPT_i`.
    pub entry: String,
    pub parameters: Vec<Parameter>,
    /// Where the assembler reported on this kernel for the very architecture that will run it.
    pub assembled: Option<Assembled>,
}

/// For each thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assembled {
    pub registers: u32,
    /// The bytes of spill stores in the code, however often they run.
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
    /// Pointers too.
    Integer,
    Float,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    pub name: String,
    pub bytes: u64,
}
