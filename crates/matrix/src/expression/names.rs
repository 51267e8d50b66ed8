//! The names that an expression can read, and their values for one cell.

use std::collections::BTreeSet;
use std::sync::Arc;

use warpfleet_model::Device;

use super::Expression;
use crate::error::{Result, not_among};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Slot {
    Axis(usize),
    Let(usize),
    Device(usize),
    Index,
}

type Property = fn(&Device) -> Value;

const DEVICE: [(&str, Property); 10] = [
    ("compute_capability", |device| {
        Value::Real(f64::from(device.compute_capability.number()) / 10.0)
    }),
    ("sm_version", |device| {
        Value::Integer(device.compute_capability.number().into())
    }),
    ("sm_count", |device| Value::Integer(device.sm_count.into())),
    ("clock_mhz", |device| {
        Value::Integer(device.clock_mhz.into())
    }),
    ("memory_bytes", |device| {
        Value::Integer(device.memory_bytes.into())
    }),
    ("l2_bytes", |device| Value::Integer(device.l2_bytes.into())),
    ("pitch_alignment", |device| {
        Value::Integer(device.pitch_alignment.into())
    }),
    ("max_threads_per_block", |device| {
        Value::Integer(device.max_threads_per_block.into())
    }),
    ("max_threads_per_sm", |device| {
        Value::Integer(device.max_threads_per_sm.into())
    }),
    ("max_shared_bytes_per_block", |device| {
        Value::Integer(device.max_shared_bytes_per_block.into())
    }),
];
pub(super) const COMPUTE_CAPABILITY: Slot = Slot::Device(0);
const INDEX: &str = "i";

#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub axes: Vec<String>,
    pub lets: Vec<String>,
    /// Inside a fill, where `i` is the element's index.
    pub has_index: bool,
    /// Each axis with each text that an expression holds it against.
    pub compared_texts: BTreeSet<(usize, Arc<str>)>,
}

impl Names {
    /// Whether an axis or a `let` value can be called `name`.
    pub fn admit(&self, name: &str) -> Result<(), String> {
        let is_word =
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && name.len() <= 64;
        if !is_word || !name.starts_with(|c: char| !c.is_ascii_digit()) {
            return Err(format!(
                "`{name}` cannot be a name: use up to 64 letters, digits and `_`, and no digit first"
            ));
        }
        if DEVICE.iter().any(|(property, _)| *property == name)
            || matches!(name, "true" | "false" | "if")
        {
            return Err(format!(
                "`{name}` already has a meaning in expressions: choose another name"
            ));
        }
        if self
            .axes
            .iter()
            .chain(&self.lets)
            .any(|other| other == name)
        {
            return Err(format!("`{name}` is defined twice"));
        }
        Ok(())
    }

    pub(super) fn slot(&self, name: &str) -> Result<Slot, String> {
        let axis = self
            .axes
            .iter()
            .position(|axis| axis == name)
            .map(Slot::Axis);
        let derived = || {
            self.lets
                .iter()
                .position(|derived| derived == name)
                .map(Slot::Let)
        };
        let property = || {
            DEVICE
                .iter()
                .position(|(property, _)| *property == name)
                .map(Slot::Device)
        };
        match axis.or_else(derived).or_else(property) {
            Some(_) if self.has_index && name == INDEX => {
                Err("in a fill `i` is the element's index: give the other `i` another name".into())
            }
            None if self.has_index && name == INDEX => Ok(Slot::Index),
            Some(slot) => Ok(slot),
            None => {
                let own = self.axes.iter().chain(&self.lets).map(String::as_str);
                let known = own
                    .chain(self.has_index.then_some(INDEX))
                    .chain(DEVICE.map(|(property, _)| property));
                Err(not_among("axis or name", name, known))
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Scope<'a> {
    axes: &'a [Value],
    /// An error counts only once the value is read, so that `where` can guard a division.
    lets: Vec<Result<Value>>,
    device: &'a Device,
    pub(super) index: u64,
}

impl<'a> Scope<'a> {
    pub fn new(axes: &'a [Value], lets: &[Expression], device: &'a Device) -> Self {
        let mut scope = Self {
            axes,
            lets: Vec::with_capacity(lets.len()),
            device,
            index: 0,
        };
        for derived in lets {
            scope.lets.push(derived.evaluate(&scope));
        }
        scope
    }

    pub(super) fn get(&self, slot: Slot) -> Result<Value> {
        match slot {
            Slot::Axis(axis) => Ok(self.axes[axis].clone()),
            Slot::Let(derived) => self.lets[derived].clone(),
            Slot::Device(property) => Ok(DEVICE[property].1(self.device)),
            Slot::Index => Ok(Value::Integer(self.index.into())),
        }
    }
}
