//! The names that an expression can read. The parser resolves each to a slot, so evaluation looks up no text.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use strum::{EnumString, VariantNames};
use warpfleet_wording::not_among;

const INDEX_NAME: &str = "i";
const KEYWORDS: [&str; 3] = ["true", "false", "if"];
const MAX_NAME_BYTES: usize = 64;

/// Where the value of a name is found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Slot {
    Axis(usize),
    Let(usize),
    LoopIndex(usize),
    Device(DeviceProperty),
    /// The index of the element that a fill is evaluated for.
    Index,
}

/// A property's name in expressions is its variant's name in snake case.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(super) enum DeviceProperty {
    ComputeCapability,
    SmVersion,
    SmCount,
    ClockMhz,
    MemoryBytes,
    L2Bytes,
    PitchAlignment,
    MaxThreadsPerBlock,
    MaxThreadsPerSm,
    MaxSharedBytesPerBlock,
}

/// The names that a benchmark has defined so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub axes: Vec<String>,
    pub lets: Vec<String>,
    /// Several loops may share one of these names.
    pub loop_indices: Vec<String>,
    /// This is set while a value for a kernel is parsed, which may be `inf` or `nan`.
    pub has_non_finite: bool,
    /// This is set while a fill is parsed, where `i` is the element's index.
    pub has_index: bool,
    /// The texts that expressions compare an axis with, by the axis's index.
    pub compared_texts: BTreeMap<usize, BTreeSet<Arc<str>>>,
}

impl Names {
    /// Checks that an axis or a `let` value can be called `name`.
    pub fn check_new_name(&self, name: &str) -> Result<(), String> {
        let starts_with_non_digit = name.starts_with(|character: char| !character.is_ascii_digit());
        if !starts_with_non_digit
            || name.len() > MAX_NAME_BYTES
            || !name.chars().all(is_name_character)
        {
            return Err(format!(
                "`{name}` cannot be a name: use up to {MAX_NAME_BYTES} letters, digits and `_`, and no digit first"
            ));
        }
        if DeviceProperty::VARIANTS.contains(&name) || KEYWORDS.contains(&name) {
            return Err(format!(
                "`{name}` already has a meaning in expressions: choose another name"
            ));
        }
        if self.find(name).is_some() {
            return Err(format!("`{name}` is defined twice"));
        }
        Ok(())
    }

    pub(super) fn resolve(&self, name: &str) -> Result<Slot, String> {
        let slot = self.find(name);
        if self.has_index && name == INDEX_NAME {
            if matches!(slot, Some(Slot::Axis(_) | Slot::Let(_))) {
                return Err(
                    "in a fill `i` is the element's index: give the other `i` another name".into(),
                );
            }
            return Ok(Slot::Index);
        }
        slot.ok_or_else(|| not_among("axis or name", name, self.all()))
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The number that a word such as `inf` stands for, unless the benchmark has a name of that spelling.
    pub(super) fn non_finite(&self, word: &str) -> Option<f64> {
        let is_allowed = self.has_non_finite && !self.is_defined(word);
        word.parse().ok().filter(|_| is_allowed)
    }

    fn find(&self, name: &str) -> Option<Slot> {
        if let Some(index) = self.axes.iter().position(|known| known == name) {
            return Some(Slot::Axis(index));
        }
        if let Some(index) = self.lets.iter().position(|known| known == name) {
            return Some(Slot::Let(index));
        }
        if let Some(number) = self.loop_indices.iter().position(|known| known == name) {
            return Some(Slot::LoopIndex(number));
        }
        name.parse().ok().map(Slot::Device)
    }

    fn all(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self
            .axes
            .iter()
            .chain(&self.lets)
            .chain(&self.loop_indices)
            .map(String::as_str)
            .collect();
        if self.has_index {
            names.push(INDEX_NAME);
        }
        names.extend(DeviceProperty::VARIANTS);
        names
    }
}

/// Whether a benchmark can have an axis of this name, and use that in a fill too.
pub fn is_free_name(name: &str) -> bool {
    name != INDEX_NAME && Names::default().check_new_name(name).is_ok()
}

pub(crate) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
