//! When two cells' axes are the same, whichever run or file they came from.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json};

use crate::error::{Error, Result};
use crate::value::Value;

/// 4, 4.0 and "4" are one value.
fn canonical(value: &Json) -> Json {
    Value::Text(
        value
            .as_str()
            .map_or_else(|| value.to_string(), Into::into)
            .into(),
    )
    .into_axis_value()
    .to_json()
}

/// Equal for equal axes in any order. Databases hold these texts, so they must never change.
pub fn axes_key(axes: &Map<String, Json>) -> String {
    Json::from_iter(BTreeMap::from_iter(
        axes.iter()
            .map(|(name, value)| (name.clone(), canonical(value))),
    ))
    .to_string()
}

/// Such as `gather blocks=16 table=shared`.
pub fn describe_cell(benchmark: &str, axes: &Map<String, Json>) -> String {
    let pair = |(name, value): (&String, &Json)| match value {
        Json::String(text) => format!(" {name}={text}"),
        other => format!(" {name}={other}"),
    };
    benchmark.to_owned() + &String::from_iter(axes.iter().map(pair))
}

/// Which of a benchmark's results feed one series.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    pub earlier_axes: Map<String, Json>,
    pub tuning: Vec<String>,
}

impl Lineage {
    /// Those of the result's series, and the values of its tuning axes.
    pub fn split(&self, axes: &Map<String, Json>) -> [Map<String, Json>; 2] {
        let (tuned, mut kept): (_, Map<_, _>) = axes
            .clone()
            .into_iter()
            .partition(|(axis, _)| self.tuning.contains(axis));
        self.earlier_axes
            .iter()
            .for_each(|(axis, value)| _ = kept.entry(axis).or_insert_with(|| value.clone()));
        [kept, tuned]
    }

    pub fn series_key(&self, axes: &Map<String, Json>) -> String {
        axes_key(&self.split(axes)[0])
    }
}

/// The first of `axes` for which `others` has another value.
pub fn contradiction<'a>(
    axes: &'a Map<String, Json>,
    others: &Map<String, Json>,
) -> Option<&'a String> {
    let differs = |(name, value): &(&String, &Json)| {
        others
            .get(*name)
            .is_some_and(|other| canonical(other) != canonical(value))
    };
    axes.iter().find(differs).map(|(name, _)| name)
}

/// Whether `axes` has every value of `part`.
pub fn covers(axes: &Map<String, Json>, part: &Map<String, Json>) -> bool {
    part.keys().all(|axis| axes.contains_key(axis)) && contradiction(axes, part).is_none()
}

/// Picks the cells that have one of some values on an axis.
#[derive(Clone, Debug)]
pub struct AxisFilter {
    pub name: String,
    values: Vec<Json>,
}

impl AxisFilter {
    /// From `NAME=V1,V2`.
    pub fn parse(text: &str) -> Result<Self> {
        let pair = text
            .split_once('=')
            .filter(|(name, values)| !name.trim().is_empty() && !values.trim().is_empty());
        let (name, values) =
            pair.ok_or_else(|| Error::new(format!("write an axis as NAME=V1,V2, not `{text}`")))?;
        Ok(Self {
            name: name.trim().into(),
            values: values
                .split(',')
                .map(|value| canonical(&value.into()))
                .collect(),
        })
    }

    pub fn admits(&self, axes: &Map<String, Json>) -> bool {
        axes.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case(&self.name) && self.values.contains(&canonical(value))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(text: &str) -> Map<String, Json> {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn a_key_ignores_order_and_spelling() {
        for axes in [
            r#"{"n": 4, "T": "float"}"#,
            r#"{"T": "float", "n": 4.0}"#,
            r#"{"n": "4", "T": "float"}"#,
        ] {
            assert_eq!(axes_key(&map(axes)), r#"{"T":"float","n":4}"#);
        }
        assert_eq!(
            axes_key(&map(r#"{"tile": 16, "id": "007"}"#)),
            r#"{"id":"007","tile":16}"#
        );
    }

    #[test]
    fn a_filter_goes_by_value() {
        let admits = |filter, axes| AxisFilter::parse(filter).unwrap().admits(&map(axes));
        assert!(
            admits("N=2, 4.0", r#"{"n": 4}"#)
                && !admits("n=2", r#"{"n": 4}"#)
                && !admits("m=4", r#"{"n": 4}"#)
        );
    }
}
