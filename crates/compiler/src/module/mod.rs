//! Reads what a module offers its callers, and decides which targets can load it.

mod arithmetic;
mod compiled;
mod cubin;
mod format;
mod prebuilt;
mod ptx;

pub(crate) use self::compiled::CompiledModule;
pub use self::cubin::{CubinVariable, cubin_architecture, cubin_variables};
pub(crate) use self::format::architecture_number;
pub use self::prebuilt::{PrebuiltModule, kernel_signatures};
