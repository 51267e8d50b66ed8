//! The values that the names in expressions have for one cell.

use std::collections::BTreeMap;

use warpfleet_model::Device;

use super::Expression;
use super::evaluate::Fault;
use super::names::{DeviceProperty, Slot};
use crate::error::Result;
use crate::value::Value;

#[derive(Clone)]
pub(crate) struct Scope<'a> {
    axes: &'a [Value],
    /// An error in a `let` value is raised only when the value is read, so that `where` can guard a
    /// division.
    lets: Vec<Result<Value>>,
    device: &'a Device,
    index: u64,
    /// The present value of each loop's index, by its number in `Names::loop_indices`.
    loop_indices: BTreeMap<usize, u64>,
}

impl<'a> Scope<'a> {
    pub fn new(axes: &'a [Value], lets: &[Expression], device: &'a Device) -> Self {
        let mut scope = Self {
            axes,
            lets: Vec::with_capacity(lets.len()),
            device,
            index: 0,
            loop_indices: BTreeMap::new(),
        };
        for expression in lets {
            scope.lets.push(expression.evaluate(&scope));
        }
        scope
    }

    pub fn device(&self) -> &'a Device {
        self.device
    }

    pub fn with_loop_index(&self, number: usize, value: u64) -> Self {
        let mut scope = self.clone();
        scope.loop_indices.insert(number, value);
        scope
    }

    pub fn with_index(&self, index: u64) -> Self {
        Self {
            index,
            ..self.clone()
        }
    }

    pub(super) fn get(&self, slot: Slot) -> Result<Value, Fault> {
        match slot {
            Slot::Axis(index) => Ok(self.axes[index].clone()),
            Slot::Let(index) => self.lets[index].clone().map_err(Fault::InLet),
Slot::LoopIndex(number) => match self.loop_indices.get(&number) {
Some(&value) => Ok(Value::Integer(value.into())),
None => Err(Fault::InExpression("a loop's index has a value only in the shapes and arguments of that loop's calls, and not".into())),
},
            Slot::Device(property) => Ok(property_of(self.device, property)),
            Slot::Index => Ok(Value::Integer(self.index.into())),
        }
    }
}

fn property_of(device: &Device, property: DeviceProperty) -> Value {
    let sm_version = device.compute_capability.number();
    let integer = match property {
        DeviceProperty::ComputeCapability => return Value::Real(f64::from(sm_version) / 10.0),
        DeviceProperty::SmVersion => sm_version.into(),
        DeviceProperty::SmCount => device.sm_count.into(),
        DeviceProperty::ClockMhz => device.clock_mhz.into(),
        DeviceProperty::MemoryBytes => device.memory_bytes.into(),
        DeviceProperty::L2Bytes => device.l2_bytes.into(),
        DeviceProperty::PitchAlignment => device.pitch_alignment.into(),
        DeviceProperty::MaxThreadsPerBlock => device.max_threads_per_block.into(),
        DeviceProperty::MaxThreadsPerSm => device.max_threads_per_sm.into(),
        DeviceProperty::MaxSharedBytesPerBlock => device.max_shared_bytes_per_block.into(),
    };
    Value::Integer(integer)
}
