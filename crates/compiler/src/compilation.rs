//! What one run of a compiler puts out.

use std::collections::BTreeMap;

/// The cache stores this message as it is, which is why the cache's key holds Warpfleet's version.
#[derive(Clone, prost::Message)]
pub struct Compilation {
    /// The compiler's name and version, such as "NVRTC 12.9".
    #[prost(string, tag = 1)]
    pub compiler: String,
    #[prost(string, tag = 2)]
    pub ptx: String,
    #[prost(bytes, tag = 3)]
    pub cubin: Vec<u8>,
    /// Maps each kernel's name in the benchmark file to its mangled name in the module.
    #[prost(btree_map = "string, string", tag = 4)]
    pub entries: BTreeMap<String, String>,
    #[prost(string, tag = 5)]
    pub log: String,
    /// If nvcc was the compiler, this is what `Nvcc::hash_of_inputs` gave just before.
    #[prost(string, optional, tag = 6)]
    pub nvcc_inputs: Option<String>,
}
