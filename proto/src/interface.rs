//! Modules' interfaces on the wire.

use warpfleet_model::{
    Assembled, KernelSignature, ModuleInterface, Parameter, ParameterKind, Symbol,
};

use crate::v1::parameter::Kind;
use crate::{Malformed, blob_id, v1};

/// Leaves the fields that say where the module came from to the caller.
impl From<&ModuleInterface> for v1::Module {
    fn from(interface: &ModuleInterface) -> Self {
        let parameter = |parameter: &Parameter| {
            let kind = match parameter.kind {
                ParameterKind::Untyped => Kind::Unspecified,
                ParameterKind::Integer => Kind::Integer,
                ParameterKind::Float => Kind::Float,
            };
            v1::Parameter {
                bytes: parameter.bytes,
                kind: kind.into(),
            }
        };
        let kernel = |kernel: &KernelSignature| v1::KernelSignature {
            name: kernel.name.clone(),
            entry: kernel.entry.clone(),
            parameters: kernel.parameters.iter().map(parameter).collect(),
            registers: kernel.assembled.map(|assembled| assembled.registers),
            spilled_bytes: kernel
                .assembled
                .map_or(0, |assembled| assembled.spilled_bytes),
        };
        let symbol = |symbol: &Symbol| v1::Symbol {
            name: symbol.name.clone(),
            bytes: symbol.bytes,
        };
        Self {
            blob: interface.blob.0.into(),
            compiler: interface.compiler.clone(),
            source_hash: interface.source_hash.clone(),
            kernels: interface.kernels.iter().map(kernel).collect(),
            symbols: interface.symbols.iter().map(symbol).collect(),
            ..Self::default()
        }
    }
}

impl TryFrom<&v1::Module> for ModuleInterface {
    type Error = Malformed;

    fn try_from(module: &v1::Module) -> Result<Self, Malformed> {
        let parameter = |parameter: &v1::Parameter| {
            let kind = match parameter.kind() {
                Kind::Unspecified => ParameterKind::Untyped,
                Kind::Integer => ParameterKind::Integer,
                Kind::Float => ParameterKind::Float,
            };
            Parameter {
                bytes: parameter.bytes,
                kind,
            }
        };
        let kernel = |kernel: &v1::KernelSignature| KernelSignature {
            name: kernel.name.clone(),
            entry: kernel.entry.clone(),
            parameters: kernel.parameters.iter().map(parameter).collect(),
            assembled: kernel.registers.map(|registers| Assembled {
                registers,
                spilled_bytes: kernel.spilled_bytes,
            }),
        };
        let symbol = |symbol: &v1::Symbol| Symbol {
            name: symbol.name.clone(),
            bytes: symbol.bytes,
        };
        Ok(Self {
            blob: blob_id(&module.blob)?,
            compiler: module.compiler.clone(),
            source_hash: module.source_hash.clone(),
            kernels: module.kernels.iter().map(kernel).collect(),
            symbols: module.symbols.iter().map(symbol).collect(),
        })
    }
}
