//! The axes of a cell: the named values that tell it from the other cells of its benchmark.

mod filter;
mod value;

use std::collections::BTreeMap;
use std::fmt;

use derive_more::{Deref, DerefMut, IntoIterator};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use self::filter::AxisFilter;
pub use self::value::AxisValue;

/// Values by axis name, in the order in which the benchmark lists them.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Deref, DerefMut, IntoIterator, Serialize, Deserialize,
)]
#[into_iterator(owned, ref)]
pub struct Axes(IndexMap<String, AxisValue>);

/// A text that is equal for equal axes, whatever their order and spelling.
///
/// Databases hold these texts as part of a series' identity, so their form must never change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AxesKey(String);

impl AxesKey {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Axes {
    /// Reads a JSON object, which is how gRPC and the database hold axes.
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    pub fn to_json(&self) -> String {
        // A map with text keys always serializes.
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn key(&self) -> AxesKey {
        let sorted: BTreeMap<&String, AxisValue> = self
            .iter()
            .map(|(name, value)| (name, value.normalized()))
            .collect();
        AxesKey(serde_json::to_string(&sorted).unwrap_or_default())
    }

    /// The first of these axes for which `other` has a different value.
    pub fn first_conflict(&self, other: &Self) -> Option<&str> {
        for (name, value) in self {
            if other
                .get(name)
                .is_some_and(|theirs| !theirs.is_same_as(value))
            {
                return Some(name);
            }
        }
        None
    }

    /// Whether these axes have every value that `part` has.
    pub fn covers(&self, part: &Self) -> bool {
        part.keys().all(|name| self.contains_key(name)) && self.first_conflict(part).is_none()
    }

    /// Adds each of `defaults` for which these axes have no value.
    pub fn fill_in(&mut self, defaults: &Self) {
        for (name, value) in defaults {
            if !self.contains_key(name) {
                self.insert(name.clone(), value.clone());
            }
        }
    }
}

impl FromIterator<(String, AxisValue)> for Axes {
    fn from_iter<I: IntoIterator<Item = (String, AxisValue)>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

/// Writes the axes for a table, as in `tile=32 warps=4`.
impl fmt::Display for Axes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, value)) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { " " };
            // Spaces separate the axes, so a list inside one value is written without them.
            let value = value.to_string().replace(", ", ",");
            write!(formatter, "{separator}{name}={value}")?;
        }
        Ok(())
    }
}

/// Names a cell in a message, as in `gather blocks=16 table=shared`.
pub fn describe_cell(benchmark: &str, axes: &Axes) -> String {
    let mut description = benchmark.to_owned();
    for (name, value) in axes {
        description += &format!(" {name}={value}");
    }
    description
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_of(json: &str) -> String {
        Axes::from_json(json).unwrap().key().0
    }

    #[test]
    fn a_key_ignores_order_and_spelling() {
        for json in [
            r#"{"n": 4, "T": "float"}"#,
            r#"{"T": "float", "n": 4.0}"#,
            r#"{"n": "4", "T": "float"}"#,
        ] {
            assert_eq!(key_of(json), r#"{"T":"float","n":4}"#);
        }
    }

    #[test]
    fn keys_have_the_form_that_databases_hold() {
        assert_eq!(
            key_of(
                r#"{"tile": 16, "id": "007", "p": "0.50", "on": "TRUE", "list": [1, 2], "none": null}"#
            ),
            r#"{"id":"007","list":"[1,2]","none":"null","on":true,"p":0.5,"tile":16}"#
        );
    }
}
