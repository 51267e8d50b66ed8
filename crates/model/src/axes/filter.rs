//! The option `--axis NAME=V1,V2`, as a test of a cell's axes.

use std::str::FromStr;

use super::{Axes, AxisValue};

/// Picks the cells that have one of the given values on an axis.
#[derive(Clone, Debug)]
pub struct AxisFilter {
    pub name: String,
    /// These are normalized.
    values: Vec<AxisValue>,
}

impl FromStr for AxisFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            Some((name, values)) if !name.trim().is_empty() && !values.trim().is_empty() => {
                Ok(Self {
                    name: name.trim().into(),
                    values: values.split(',').map(AxisValue::parse).collect(),
                })
            }
            _ => Err(format!("write an axis as NAME=V1,V2, not `{text}`")),
        }
    }
}

impl AxisFilter {
    pub fn matches(&self, axes: &Axes) -> bool {
        axes.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case(&self.name) && self.values.contains(&value.normalized())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches_four(filter: &str) -> bool {
        let axes = Axes::from_json(r#"{"n": 4}"#).unwrap();
        filter.parse::<AxisFilter>().unwrap().matches(&axes)
    }

    #[test]
    fn a_filter_goes_by_value() {
        assert!(matches_four("N=2, 4.0"));
        assert!(!matches_four("n=2"));
        assert!(!matches_four("m=4"));
    }
}
