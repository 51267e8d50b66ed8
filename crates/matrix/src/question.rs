//! A question that a matrix asks about one of its benchmarks, with the way to answer it from a run's results.

use indexmap::IndexMap;
use warpfleet_model::{Axes, Metric};
use warpfleet_wording::not_among;

use crate::axis::MAX_AXES;
use crate::benchmark::Benchmark;
use crate::document::{Fields, Node};
use crate::error::Result;
use crate::expression::for_each_placeholder;
use crate::targets::{Pattern, matches_target};

pub(crate) const QUESTION_KEYS: &[&str] = &["ask", "targets", "cells", "answer", "reason"];
const MAX_CELLS: usize = 16;
const MAX_FIGURES: usize = 16;

#[derive(Clone, Debug)]
pub struct Question {
    pub benchmark: String,
    pub ask: String,
    /// The sentence that is written once for each target.
    pub answer: Vec<AnswerPart>,
    /// The explanation, which is printed unchanged after the answers.
    pub reason: Option<String>,
    targets: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AnswerPart {
    Text(String),
    /// A figure of the one cell that has these values on its axes.
    Figure {
        axes: Axes,
        metric: Metric,
    },
}

impl Question {
    pub(crate) fn read(node: Node<'_>, benchmark: &Benchmark) -> Result<Self> {
        let fields = node.fields(&[QUESTION_KEYS])?;
        let cells = read_cells(&fields, &benchmark.names.axes)?;
        Ok(Self {
            benchmark: benchmark.name().into(),
            ask: fields.require("ask")?.text()?.trim().into(),
            answer: read_answer(fields.require("answer")?, &cells)?,
            reason: fields.optional("reason", |node| Ok(node.text()?.trim().into()))?,
            targets: Pattern::read_all(&fields)?,
        })
    }

    /// A question that names no targets is answered for all of them.
    pub fn is_about(&self, target: &str) -> bool {
        let mut patterns = self.targets.iter();
        self.targets.is_empty() || patterns.any(|pattern| matches_target(&pattern.text, target))
    }
}

/// Reads the names that the answer uses for cells, each with the values that pick its cell.
fn read_cells<'a>(fields: &Fields<'a>, known_axes: &[String]) -> Result<IndexMap<&'a str, Axes>> {
    let mut cells = IndexMap::new();
    for cell in fields.entries_of("cells", MAX_CELLS)? {
        let mut axes = Axes::default();
        for axis in cell.entries_up_to(MAX_AXES)? {
            if !known_axes.iter().any(|known| known == axis.key) {
                return Err(axis.error(not_among("axis", axis.key, known_axes)));
            }
            axes.insert(axis.key.into(), axis.unquoted_value()?.to_axis_value());
        }
        cells.insert(cell.key, axes);
    }
    Ok(cells)
}

fn read_answer(node: Node<'_>, cells: &IndexMap<&str, Axes>) -> Result<Vec<AnswerPart>> {
    let answer = node.text()?.trim();
    if answer.matches('{').count() > MAX_FIGURES {
        return Err(node.error(format!("an answer may have {MAX_FIGURES} figures at most")));
    }

    let mut parts = Vec::new();
    let tail = for_each_placeholder(answer, node, |text, placeholder| {
        parts.push(AnswerPart::Text(text.into()));
        parts.push(read_figure(placeholder, cells).map_err(|message| node.error(message))?);
        Ok(())
    })?;
    parts.push(AnswerPart::Text(tail.into()));
    Ok(parts)
}

/// Reads `CELL.METRIC`, or `CELL` alone for its time.
fn read_figure(placeholder: &str, cells: &IndexMap<&str, Axes>) -> Result<AnswerPart, String> {
    let (name, metric) = match placeholder.split_once('.') {
        Some((name, metric)) => (name.trim(), metric.parse()?),
        None => (placeholder.trim(), Metric::TIME),
    };
    let Some(axes) = cells.get(name) else {
        return Err(not_among("cell", name, cells.keys()));
    };
    Ok(AnswerPart::Figure {
        axes: axes.clone(),
        metric,
    })
}
