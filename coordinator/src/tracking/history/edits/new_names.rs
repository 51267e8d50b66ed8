//! Checks the new names that a user has given, and applies them to a series' identity.

use std::collections::HashMap;

use indexmap::IndexSet;
use warpfleet_matrix::matches_target;
use warpfleet_model::{Axes, AxisValue, Renaming, SeriesIdentity, SeriesSelection, describe_cell};
use warpfleet_wording::not_among;

use super::plan::SeriesEdit;
use crate::error::{Error, Result, require_name};

pub fn describe(identity: &SeriesIdentity) -> String {
    let cell = describe_cell(&identity.benchmark, &identity.axes);
    format!("{cell} on {}, {}", identity.target, identity.method)
}

/// A `Renaming` that has been checked and parsed.
pub struct NewNames {
    benchmark: Option<String>,
    target: Option<String>,
    method: Option<String>,
    renamed_axes: HashMap<String, String>,
    set_axes: Axes,
    dropped_axes: Vec<String>,
}

fn checked_name(what: &str, name: &str) -> Result<String> {
    require_name(what, name)?;
    Ok(name.trim().into())
}

fn optional_name(what: &str, name: Option<&String>) -> Result<Option<String>> {
    name.map(|name| checked_name(what, name)).transpose()
}

/// `form` shows the user what to write.
fn split_pair(text: &str, form: &str) -> Result<(String, String)> {
    let Some((left, right)) = text.split_once('=') else {
        return Err(Error::invalid(format!("write {form}, not `{text}`")));
    };
    let what = format!("each side of {form}");
    Ok((checked_name(&what, left)?, checked_name(&what, right)?))
}

impl NewNames {
    pub fn new(renaming: &Renaming, edits: &[SeriesEdit]) -> Result<Self> {
        if *renaming == Renaming::default() {
            return Err(Error::invalid(
                "say what changes, with --to, --to-target, --to-method, --rename-axis, --set-axis or --drop-axis",
            ));
        }

        let mut names = Self {
            benchmark: optional_name("a benchmark's name", renaming.benchmark.as_ref())?,
            target: optional_name("a target's name", renaming.target.as_ref())?,
            method: optional_name("a method's name", renaming.method.as_ref())?,
            renamed_axes: HashMap::new(),
            set_axes: Axes::default(),
            dropped_axes: renaming.dropped_axes.clone(),
        };
        for text in &renaming.renamed_axes {
            let (old, new) = split_pair(text, "OLD=NEW")?;
            names.renamed_axes.insert(old, new);
        }
        for text in &renaming.set_axes {
            let (name, value) = split_pair(text, "NAME=VALUE")?;
            names.set_axes.insert(name, AxisValue::parse(&value));
        }
        names.require_known_axes(edits)?;
        Ok(names)
    }

    fn require_known_axes(&self, edits: &[SeriesEdit]) -> Result<()> {
        let known: IndexSet<&String> = edits
            .iter()
            .flat_map(|edit| edit.series.identity.axes.keys())
            .collect();
        for name in self.renamed_axes.keys().chain(&self.dropped_axes) {
            if !known.contains(name) {
                return Err(Error::invalid(not_among("axis", name, known)));
            }
        }
        Ok(())
    }

    pub fn apply(
        &self,
        old: &SeriesIdentity,
        selection: &SeriesSelection,
    ) -> Result<SeriesIdentity> {
        let mut new = old.clone();
        if let Some(benchmark) = &self.benchmark {
            new.benchmark = new_benchmark(&old.benchmark, benchmark, &selection.benchmarks);
        }
        if let Some(target) = &self.target {
            new.target.clone_from(target);
        }
        if let Some(method) = &self.method {
            new.method = method.as_str().into();
        }

        new.axes.clear();
        for (name, value) in &old.axes {
            if self.dropped_axes.contains(name) {
                continue;
            }
            let name = self.renamed_axes.get(name).unwrap_or(name);
            if new.axes.insert(name.clone(), value.clone()).is_some() {
                return Err(Error::invalid(format!(
                    "{} would have two axes `{name}`",
                    describe(old)
                )));
            }
        }
        new.axes.extend(self.set_axes.clone());
        Ok(new)
    }
}

/// If a program's name has selected its row `program/row`, the row keeps its own part of the name.
fn new_benchmark(old: &str, new: &str, patterns: &[String]) -> String {
    match old.split_once('/') {
        Some((program, row)) if patterns.iter().any(|own| matches_target(own, program)) => {
            format!("{new}/{row}")
        }
        _ => new.into(),
    }
}
