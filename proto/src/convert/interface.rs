//! Modules' interfaces on the wire.

use warpfleet_model::{
    Arithmetic, Assembled, KernelSignature, ModuleInterface, Parameter, ParameterKind, Symbol,
    TritonLaunch, TritonParameter,
};

use super::{Malformed, blob_id};
use crate::v1;
use crate::v1::parameter::Kind;
use crate::v1::triton_parameter::{Map, Value};

/// The caller fills in the fields that say where the module came from.
impl From<&ModuleInterface> for v1::Module {
    fn from(interface: &ModuleInterface) -> Self {
        Self {
            blob: interface.blob.0.into(),
            compiler: interface.compiler.clone(),
            source_hash: interface.source_hash.clone(),
            kernels: interface.kernels.iter().map(Into::into).collect(),
            symbols: interface.symbols.iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

impl TryFrom<&v1::Module> for ModuleInterface {
    type Error = Malformed;

    fn try_from(module: &v1::Module) -> Result<Self, Malformed> {
        Ok(Self {
            blob: blob_id(&module.blob)?,
            compiler: module.compiler.clone(),
            source_hash: module.source_hash.clone(),
            kernels: module
                .kernels
                .iter()
                .map(TryInto::try_into)
                .collect::<Result<_, _>>()?,
            symbols: module.symbols.iter().map(Into::into).collect(),
        })
    }
}

impl From<&KernelSignature> for v1::KernelSignature {
    fn from(kernel: &KernelSignature) -> Self {
        Self {
            name: kernel.name.clone(),
            entry: kernel.entry.clone(),
            parameters: kernel.parameters.iter().map(Into::into).collect(),
            registers: kernel.assembled.map(|assembled| assembled.registers),
            spilled_bytes: kernel
                .assembled
                .map_or(0, |assembled| assembled.spilled_bytes),
            arithmetic: kernel.arithmetic.map(|kind| kind.to_string()),
            triton: kernel.triton.as_ref().map(Into::into),
        }
    }
}

impl TryFrom<&v1::KernelSignature> for KernelSignature {
    type Error = Malformed;

    fn try_from(kernel: &v1::KernelSignature) -> Result<Self, Malformed> {
        Ok(Self {
            name: kernel.name.clone(),
            entry: kernel.entry.clone(),
            parameters: kernel.parameters.iter().map(Into::into).collect(),
            assembled: kernel.registers.map(|registers| Assembled {
                registers,
                spilled_bytes: kernel.spilled_bytes,
            }),
            arithmetic: kernel.arithmetic.as_deref().map(Arithmetic::from_name),
            triton: kernel.triton.as_ref().map(TryInto::try_into).transpose()?,
        })
    }
}

impl From<&TritonLaunch> for v1::TritonLaunch {
    fn from(launch: &TritonLaunch) -> Self {
        Self {
            threads: launch.threads,
            shared_bytes: launch.shared_bytes,
            cluster: launch.cluster.into(),
            cooperative: launch.cooperative,
            parameters: launch.parameters.iter().map(Into::into).collect(),
        }
    }
}

impl TryFrom<&v1::TritonLaunch> for TritonLaunch {
    type Error = Malformed;

    fn try_from(launch: &v1::TritonLaunch) -> Result<Self, Malformed> {
        let cluster = launch.cluster.as_slice().try_into();
        let parameters = launch.parameters.iter().map(TryInto::try_into);
        Ok(Self {
            threads: launch.threads,
            shared_bytes: launch.shared_bytes,
            cluster: cluster.map_err(|_| Malformed::new("a cluster must have three sides"))?,
            cooperative: launch.cooperative,
            parameters: parameters.collect::<Result<_, _>>()?,
        })
    }
}

impl From<&TritonParameter> for v1::TritonParameter {
    fn from(parameter: &TritonParameter) -> Self {
        let value = match parameter.clone() {
            TritonParameter::Bytes(bytes) => Value::Literal(bytes),
            TritonParameter::Pointer { number } => Value::PointerNumber(number),
            TritonParameter::TensorMap {
                number,
                box_shape,
                swizzle_bytes,
            } => Value::TensorMap(Map {
                number,
                box_shape,
                swizzle_bytes,
            }),
            TritonParameter::Scratch { bytes_per_block } => {
                Value::ScratchBytesPerBlock(bytes_per_block)
            }
        };
        Self { value: Some(value) }
    }
}

impl TryFrom<&v1::TritonParameter> for TritonParameter {
    type Error = Malformed;

    fn try_from(parameter: &v1::TritonParameter) -> Result<Self, Malformed> {
        Ok(match parameter.value.clone() {
            Some(Value::Literal(bytes)) => Self::Bytes(bytes),
            Some(Value::PointerNumber(number)) => Self::Pointer { number },
            Some(Value::TensorMap(map)) => Self::TensorMap {
                number: map.number,
                box_shape: map.box_shape,
                swizzle_bytes: map.swizzle_bytes,
            },
            Some(Value::ScratchBytesPerBlock(bytes_per_block)) => Self::Scratch { bytes_per_block },
            None => return Err(Malformed::new("a Triton kernel's parameter has no value")),
        })
    }
}

impl From<&Parameter> for v1::Parameter {
    fn from(parameter: &Parameter) -> Self {
        let kind = match parameter.kind {
            ParameterKind::Untyped => Kind::Unspecified,
            ParameterKind::Integer => Kind::Integer,
            ParameterKind::Float => Kind::Float,
        };
        Self {
            bytes: parameter.bytes,
            kind: kind.into(),
        }
    }
}

impl From<&v1::Parameter> for Parameter {
    fn from(parameter: &v1::Parameter) -> Self {
        let kind = match parameter.kind() {
            Kind::Unspecified => ParameterKind::Untyped,
            Kind::Integer => ParameterKind::Integer,
            Kind::Float => ParameterKind::Float,
        };
        Self {
            bytes: parameter.bytes,
            kind,
        }
    }
}

impl From<&Symbol> for v1::Symbol {
    fn from(symbol: &Symbol) -> Self {
        Self {
            name: symbol.name.clone(),
            bytes: symbol.bytes,
        }
    }
}

impl From<&v1::Symbol> for Symbol {
    fn from(symbol: &v1::Symbol) -> Self {
        Self {
            name: symbol.name.clone(),
            bytes: symbol.bytes,
        }
    }
}
