//! Replaces the values of a benchmark's axes with those from a matrix or from `--axis`.

use std::collections::{BTreeSet, HashSet};

use warpfleet_wording::not_among;

use super::setting::{Column, Setting};
use super::{AxisSpace, Values};
use crate::error::{Location, Result};
use crate::expression::Names;

/// New values for an axis that was named alone, and not in a key such as `"a,b"`.
struct SingleOverride<'a> {
    axis: usize,
    values: &'a Values,
    at: &'a Location,
}

impl AxisSpace {
    /// Returns a copy of these axes with the values from `settings`. `original` and `names` are those of
    /// the benchmark's own file.
    ///
    /// Setting only some of the axes that move together picks the rows that have the given values.
    pub fn overridden(&self, settings: &[Setting], original: &Self, names: &Names) -> Result<Self> {
        let mut space = self.clone();
        let mut singles = Vec::new();
        let mut seen = HashSet::new();
        for setting in settings {
            let mut axes = Vec::new();
            for column in &setting.columns {
                let at = &setting.at;
                let axis = find_axis(&column.name, names).map_err(|message| at.error(message))?;
                if !seen.insert(axis) {
                    return Err(at.error(format!("the axis `{}` is given twice", column.name)));
                }
                original
                    .check_texts(axis, column, names)
                    .map_err(|message| at.error(message))?;
                axes.push(axis);
            }

            if let [axis] = axes[..] {
                singles.push(SingleOverride {
                    axis,
                    values: &setting.columns[0].values,
                    at: &setting.at,
                });
            } else {
                space.form_group(axes, &setting.columns);
            }
        }

        for group in space.groups.clone() {
            space.override_group(&group, &singles)?;
        }
        space.groups.sort();
        space.drop_repeated_rows();
        Ok(space)
    }

    /// Where expressions compare an axis with texts, a new text must be one of the known ones. A misspelt
    /// text would fail every comparison, and so be timed as some other case.
    fn check_texts(&self, axis: usize, column: &Column, names: &Names) -> Result<(), String> {
        let Some(compared) = names.compared_texts.get(&axis) else {
            return Ok(());
        };
        let mut known: BTreeSet<_> = compared.clone();
        known.extend(self.axes[axis].values.texts());

        match column.values.texts().find(|text| !known.contains(text)) {
            Some(unknown) => Err(not_among(&column.name, &unknown, known)),
            None => Ok(()),
        }
    }

    /// Takes the axes out of their old groups, and lets them move together with the new values.
    fn form_group(&mut self, group: Vec<usize>, columns: &[Column]) {
        for (&axis, column) in group.iter().zip(columns) {
            self.axes[axis].values = column.values.clone();
        }
        for old_group in &mut self.groups {
            old_group.retain(|axis| !group.contains(axis));
        }
        self.groups.retain(|old_group| !old_group.is_empty());
        self.groups.push(group);
    }

    fn override_group(&mut self, group: &[usize], singles: &[SingleOverride]) -> Result<()> {
        let mut given = Vec::new();
        for &axis in group {
            given.extend(singles.iter().find(|single| single.axis == axis));
        }

        if given.len() < group.len() {
            for single in given {
                self.pick_rows(group, single)?;
            }
            return Ok(());
        }
        for single in &given {
            if single.values.len() != given[0].values.len() {
                let key = self.key_of(group);
                return Err(single.at.error(format!(
                    "`{key}` move together, so they need equally many values"
                )));
            }
            self.axes[single.axis].values = single.values.clone();
        }
        Ok(())
    }

    /// Keeps the rows of the group in which the overridden axis has one of the given values.
    fn pick_rows(&mut self, group: &[usize], single: &SingleOverride) -> Result<()> {
        let axis = &self.axes[single.axis];
        let present: Vec<String> = axis.values.iter().map(|value| value.to_string()).collect();
        let available: HashSet<&String> = present.iter().collect();

        let mut wanted = HashSet::new();
        for value in single.values.iter() {
            let text = value.to_string();
            if !available.contains(&text) {
                return Err(single.at.error(format!(
                    "`{}` move together, and no row has {} = {text}: set them all",
                    self.key_of(group),
                    axis.name
                )));
            }
            wanted.insert(text);
        }

        let rows: Vec<usize> = (0..present.len())
            .filter(|&row| wanted.contains(&present[row]))
            .collect();
        self.keep_rows(group, &rows);
        Ok(())
    }

    /// The group as a file names it, such as `rows,columns`.
    fn key_of(&self, group: &[usize]) -> String {
        let names: Vec<&str> = group
            .iter()
            .map(|&axis| self.axes[axis].name.as_str())
            .collect();
        names.join(",")
    }
}

/// Accepts any letter case, but an exact match wins, since a benchmark may have both `n` and `N`.
fn find_axis(name: &str, names: &Names) -> Result<usize, String> {
    let axes = &names.axes;
    axes.iter()
        .position(|axis| axis == name)
        .or_else(|| axes.iter().position(|axis| axis.eq_ignore_ascii_case(name)))
        .ok_or_else(|| not_among("axis", name, axes))
}
