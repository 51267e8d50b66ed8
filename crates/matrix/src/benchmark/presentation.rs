//! Reads the keys that say how a benchmark's results are shown and tracked.

use warpfleet_model::{Axes, DEFAULT_THRESHOLD, DerivedMetric, Metric, Presentation};
use warpfleet_wording::not_among;

use super::quantities::read_percentage;
use super::{VARIANT_AXIS, Variant};
use crate::axis::MAX_AXES;
use crate::document::{Fields, Node};
use crate::error::Result;

/// The axes that these keys may name.
struct KnownAxes<'a> {
    names: &'a [String],
    /// For a program any name is accepted, because its rows can add axes that are unknown until it has
    /// run. The coordinator checks the names when the rows arrive.
    accepts_any: bool,
}

pub(super) fn read(
    fields: &Fields<'_>,
    axis_names: &[String],
    variants: &[Variant],
    is_program: bool,
) -> Result<Presentation> {
    let mut show = fields.list("show", Metric::all().count(), read_metric)?;
    if show.is_empty() {
        show = default_metrics(variants);
    }

    let known = KnownAxes {
        names: axis_names,
        accepts_any: is_program,
    };
    let tuning = fields.list("tuning", MAX_AXES, |node| known.read_name(node))?;
    let mut slowdown_across =
        fields.list("slowdown_across", MAX_AXES, |node| known.read_name(node))?;
    if slowdown_across.is_empty() {
        slowdown_across = if !tuning.is_empty() {
            tuning.clone()
        } else if variants.len() > 1 {
            vec![VARIANT_AXIS.into()]
        } else {
            axis_names.to_vec()
        };
    }
    let earlier_axes = read_earlier_axes(fields, &known, &tuning)?;

    let description = fields
        .optional("description", Node::text)?
        .unwrap_or_default();
    let name = fields.require("name")?.name()?;
    let threshold = fields.optional("threshold", read_percentage)?;
    Ok(Presentation {
        program: is_program.then(|| name.clone()),
        name,
        description: join_lines(description),
        show,
        slowdown_across,
        threshold: threshold.unwrap_or(DEFAULT_THRESHOLD),
        earlier_axes,
        tuning,
        declared_axes: Some(axis_names.to_vec()),
    })
}

impl KnownAxes<'_> {
    fn read_name(&self, node: Node<'_>) -> Result<String> {
        let name = node.name()?;
        self.check(&name, node)?;
        Ok(name)
    }

    fn check(&self, name: &str, node: Node<'_>) -> Result<()> {
        if self.accepts_any || self.names.iter().any(|known| known == name) {
            return Ok(());
        }
        Err(node.error(not_among("axis", name, self.names)))
    }
}

fn read_metric(node: Node<'_>) -> Result<Metric> {
    node.text()?
        .parse::<Metric>()
        .map_err(|message| node.error(message))
}

fn default_metrics(variants: &[Variant]) -> Vec<Metric> {
    let mut metrics = vec![Metric::TIME];
    if variants.iter().any(|variant| variant.bytes.is_some()) {
        metrics.push(Metric::Derived(DerivedMetric::GbPerS));
    }
    if variants.iter().any(|variant| variant.operations.is_some()) {
        metrics.push(Metric::Derived(DerivedMetric::GigaOperationsPerS));
    }
    if variants.len() > 1 {
        metrics.push(Metric::Derived(DerivedMetric::Slowdown));
    }
    metrics
}

fn read_earlier_axes(
    fields: &Fields<'_>,
    known: &KnownAxes<'_>,
    tuning: &[String],
) -> Result<Axes> {
    let mut axes = Axes::default();
    for node in fields.entries_of("earlier_axes", MAX_AXES)? {
        known.check(node.key, node)?;
        if tuning.iter().any(|axis| axis == node.key) {
            return Err(
                node.error("a tuning axis starts no new series, so it needs no earlier value")
            );
        }
        axes.insert(node.key.into(), node.unquoted_value()?.to_axis_value());
    }
    Ok(axes)
}

fn join_lines(text: &str) -> String {
    let lines: Vec<&str> = text
        .split(char::is_control)
        .filter(|line| !line.is_empty())
        .collect();
    lines.join(" ")
}
