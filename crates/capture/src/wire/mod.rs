//! The messages between the injected library and the recorder. Both compile this module.
//!
//! The library sends events. After a `Launch` or a `Launched` it answers requests, until it is told to proceed.

mod encoding;

pub use self::encoding::{Bytes, Wire};
use self::encoding::{choice, record};

/// The path of the recorder's socket.
pub const SOCKET_VARIABLE: &str = "WARPFLEET_CAPTURE_SOCKET";
/// The paths of the CUPTI libraries to try, separated as in `PATH`.
pub const CUPTI_VARIABLE: &str = "WARPFLEET_CAPTURE_CUPTI";

choice! {
    pub enum Event {
        /// The library cannot watch this process.
        Problem { text: String } = 0,
        Allocated { address: u64, bytes: u64, kind: MemoryKind } = 1,
        /// If `bytes` is 0, the whole allocation at `address` was freed.
        Freed { address: u64, bytes: u64 } = 2,
        CubinLoaded { cubin: Bytes } = 3,
        TensorMapEncoded { map: EncodedMap } = 4,
        TextureCreated = 5,
        /// The host has copied or set some memory since the last launch.
        Copied = 6,
        Timed { time: KernelTime } = 7,
        /// The launch is about to be made.
        Launch { call: LaunchCall } = 8,
        /// This follows a launch that got `ProceedAndReport`.
        Launched { has_succeeded: bool } = 9,
    }
}

choice! {
    pub enum MemoryKind {
        Device = 0,
        /// Device memory that the program has mapped itself. A tensor may span neighbouring mappings.
        Mapped = 1,
        PinnedHost = 2,
    }
}

choice! {
    pub enum Request {
        Proceed = 0,
        /// Make the launch, and then report `Launched`. The program's other threads wait meanwhile.
        ProceedAndReport = 1,
        /// Wait until the GPU is idle.
        Synchronise = 2,
        ReadMemory { address: u64, bytes: u64 } = 3,
        /// Look a variable up in the module of the launch's kernel.
        FindVariable { name: String } = 4,
        /// Give what the program loaded that module from.
        ReadImage = 5,
    }
}

choice! {
    pub enum Answer {
        Done = 0,
        Failed { text: String } = 1,
        Memory { contents: Bytes } = 2,
        Variable { address: u64, bytes: u64 } = 3,
        /// The image is a cubin, a fatbin or PTX, and is empty if it is not known. Triton keeps its PTX in `triton_cache`.
        Image { image: Bytes, triton_cache: String } = 4,
    }
}

record! {
    pub struct LaunchCall {
        /// CUPTI's number for the launch, which its time has too.
        pub correlation: u32,
        /// The mangled name.
        pub kernel: String,
        /// Tells kernels of one name apart.
        pub module: u64,
        pub device_uuid: Bytes,
        pub grid: [u32; 3],
        pub block: [u32; 3],
        pub shared_bytes: u32,
        pub is_cooperative: bool,
        pub cluster: Option<[u32; 3]>,
        pub carve_out: Option<u32>,
        pub parameters: Vec<Bytes>,
    }
}

record! {
    pub struct KernelTime {
        pub correlation: u32,
        pub kernel: String,
        pub grid: [u32; 3],
        pub block: [u32; 3],
        pub duration_ns: u64,
    }
}

record! {
    /// The arguments of `cuTensorMapEncodeTiled`, with the numbers of its enums, and its result.
    pub struct EncodedMap {
        pub encoded: Bytes,
        pub address: u64,
        pub data_type: u32,
        pub shape: Vec<u64>,
        pub strides: Vec<u64>,
        pub box_shape: Vec<u32>,
        pub element_strides: Vec<u32>,
        pub interleave: u32,
        pub swizzle: u32,
        pub l2_promotion: u32,
        pub out_of_bounds: u32,
    }
}
