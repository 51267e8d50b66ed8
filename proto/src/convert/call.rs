//! Kernel calls and their arguments on the wire.

use warpfleet_model::{Argument, Call, Grouping, Pointer};

use super::{Malformed, blob_id, convert_all, ensure, required};
use crate::v1;

impl From<&Call> for v1::Call {
    fn from(call: &Call) -> Self {
        Self {
            module_blob: call.module.0.into(),
            kernel: call.kernel.clone(),
            grid: Some(call.grid.into()),
            block: Some(call.block.into()),
            dynamic_shared_bytes: call.dynamic_shared_bytes,
            arguments: call.arguments.iter().map(Into::into).collect(),
            registers: call.registers,
            cooperative: call.grouping.cooperative,
            cluster: call.grouping.cluster.map(Into::into),
        }
    }
}

impl TryFrom<v1::Call> for Call {
    type Error = Malformed;

    fn try_from(wire: v1::Call) -> Result<Self, Malformed> {
        Ok(Self {
            module: blob_id(&wire.module_blob)?,
            kernel: wire.kernel,
            grid: required(wire.grid, "grid")?.try_into()?,
            block: required(wire.block, "block")?.try_into()?,
            dynamic_shared_bytes: wire.dynamic_shared_bytes,
            arguments: convert_all(wire.arguments)?,
            registers: wire.registers,
            grouping: Grouping {
                cooperative: wire.cooperative,
                cluster: wire.cluster.map(TryInto::try_into).transpose()?,
            },
        })
    }
}

impl From<&Argument> for v1::Argument {
    fn from(argument: &Argument) -> Self {
        let mut pointers = Vec::new();
        for pointer in &argument.pointers {
            pointers.push(v1::argument::Pointer {
                at_byte: pointer.at_byte as u32,
                buffer: pointer.buffer as u32,
            });
        }
        Self {
            value: argument.bytes.clone(),
            pointers,
        }
    }
}

impl TryFrom<v1::Argument> for Argument {
    type Error = Malformed;

    fn try_from(wire: v1::Argument) -> Result<Self, Malformed> {
        let mut pointers = Vec::new();
        for pointer in wire.pointers {
            let at_byte = pointer.at_byte as usize;
            ensure(
                at_byte + size_of::<u64>() <= wire.value.len(),
                "a pointer lies outside its argument",
            )?;
            pointers.push(Pointer {
                at_byte,
                buffer: pointer.buffer as usize,
            });
        }
        Ok(Self {
            bytes: wire.value,
            pointers,
        })
    }
}
