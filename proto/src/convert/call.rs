//! Kernel calls and their arguments on the wire.

use warpfleet_model::{Argument, Call, Grouping};

use super::relocations::relocations_in;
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
            carve_out_percent: call.carve_out,
        }
    }
}

impl TryFrom<v1::Call> for Call {
    type Error = Malformed;

    fn try_from(wire: v1::Call) -> Result<Self, Malformed> {
        ensure(
            wire.carve_out_percent <= Some(100),
            "a carve-out is a percentage",
        )?;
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
            carve_out: wire.carve_out_percent,
        })
    }
}

impl From<&Argument> for v1::Argument {
    fn from(argument: &Argument) -> Self {
        let relocations = &argument.relocations;
        Self {
            value: argument.bytes.clone(),
            pointers: relocations.pointers.iter().map(Into::into).collect(),
            tensor_maps: relocations.tensor_maps.iter().map(Into::into).collect(),
        }
    }
}

impl TryFrom<v1::Argument> for Argument {
    type Error = Malformed;

    fn try_from(wire: v1::Argument) -> Result<Self, Malformed> {
        let bytes = wire.value.len() as u64;
        Ok(Self {
            relocations: relocations_in("argument", bytes, wire.pointers, wire.tensor_maps)?,
            bytes: wire.value,
        })
    }
}
