//! A benchmark file, read and checked as far as that is possible without a cell.

mod argument;
mod call;
mod compile;
mod program;

use std::time::Duration;

use warpfleet_model::{Cache, Timing};

pub(crate) use argument::KEYS as ARGUMENT_KEYS;
pub use argument::element_type;
pub(crate) use argument::{ArgumentKind, ArgumentSpec, BufferSpec, FillSpec};
pub(crate) use call::{CALL_KEYS, CHECK_KEYS, CallSpec, CheckSpec, VARIANT_KEYS, Variant};
pub(crate) use compile::CompileSpec;
pub(crate) use program::ProgramSpec;

use crate::artifacts::Build;
use crate::axis::{Axes, MAX_AXES, Setting};
use crate::document::{Fields, Node};
use crate::error::{Result, not_among};
use crate::expression::{Expression, Names, Template};
use crate::metric::{METRICS, Metric};
use crate::value::Value;

const OWN_KEYS: &[&str] = &[
    "name",
    "description",
    "axes",
    "let",
    "where",
    "require",
    "variants",
    "constants",
    "check",
    "cache",
    "precision",
    "budget",
    "time_limit",
    "show",
    "slowdown_across",
    "threshold",
    "earlier_axes",
    "tuning",
];
/// Of those, the ones that a program has no use for.
const KERNEL_KEYS: &[&str] = &[
    "variants",
    "constants",
    "check",
    "cache",
    "precision",
    "budget",
];
pub(crate) const KEYS: &[&[&str]] = &[
    OWN_KEYS,
    call::CALL_KEYS,
    call::VARIANT_KEYS,
    compile::KEYS,
    program::KEYS,
];
pub const DEFAULT_THRESHOLD: f64 = 0.01;
const VARIANT_AXIS: &str = "variant";
const MAX_ENTRIES: usize = 64;
const LONGEST_KERNEL_TIME: Duration = Duration::from_hours(1);

/// How a benchmark asks for its results to be shown and tracked.
#[derive(Clone, Debug)]
pub struct Presentation {
    pub name: String,
    pub description: String,
    pub show: Vec<String>,
    /// A cell's slowdown is against the fastest cell that differs from it in these axes alone.
    pub slowdown_across: Vec<String>,
    /// The least change that matters, as a share of the time.
    pub threshold: f64,
    /// The values that results had before these axes existed.
    pub earlier_axes: serde_json::Map<String, serde_json::Value>,
    /// Among cells that differ in these axes alone, the fastest stands for all.
    pub tuning: Vec<String>,
    pub is_program: bool,
}

#[derive(Debug)]
pub(crate) struct Benchmark {
    pub path: String,
    pub presentation: Presentation,
    pub names: Names,
    pub axes: Axes,
    pub lets: Vec<Expression>,
    pub filter: Option<Expression>,
    /// Conditions that every cell must meet, each with its meaning in words.
    pub requirements: Vec<(String, Expression)>,
    /// One with no name, unless the file has `[variants]`. A program has none.
    pub variants: Vec<Variant>,
    pub variant_axis: Option<usize>,
    pub constants: Vec<ArgumentSpec>,
    pub compile: CompileSpec,
    pub cache: Option<Template>,
    pub timing: Timing,
    pub program: Option<ProgramSpec>,
}

impl Benchmark {
    pub fn read(path: &str, root: Node<'_>) -> Result<Self> {
        let fields = root.fields(KEYS)?;
        let is_program = ["command", "build"]
            .into_iter()
            .any(|key| root.has_key(key));
        if is_program {
            let mut of_kernels = [
                KERNEL_KEYS,
                call::CALL_KEYS,
                call::VARIANT_KEYS,
                compile::KEYS,
            ]
            .concat();
            of_kernels.retain(|&key| key != "source");
            fields.forbid(&of_kernels, "for a program, which does its own timing")?;
        } else {
            fields.forbid(program::KEYS, "without a `command`")?;
        }
        let mut names = Names::default();
        let variant_nodes = fields.table("variants", MAX_ENTRIES, Ok)?;
        let axes = Axes::define(axis_settings(&fields, &variant_nodes)?, &mut names)?;
        let lets = fields.table("let", MAX_ENTRIES, |node| {
            names
                .admit(node.key)
                .map_err(|message| node.error(message))?;
            Expression::read(node, &mut names).inspect(|_| names.lets.push(node.key.into()))
        })?;
        let program = is_program
            .then(|| ProgramSpec::read(path, &fields, &mut names))
            .transpose()?;
        let variants = if is_program {
            Vec::new()
        } else {
            Variant::read_all(&fields, &variant_nodes, &mut names)?
        };
        let mut calls = variants.iter().flat_map(Variant::calls);
        if calls.all(|call| {
            call.source
                .fixed()
                .is_some_and(|source| !Build::is_compiled(source))
        }) {
            fields.forbid(compile::KEYS, "without a .cu source")?;
        }
        drop(calls);
        Ok(Self {
            path: path.into(),
            presentation: presentation(&fields, &names, &variants, is_program)?,
            variant_axis: names
                .axes
                .iter()
                .position(|axis| axis == VARIANT_AXIS && !variant_nodes.is_empty()),
            variants,
            axes,
            lets,
            filter: fields.optional("where", |node| Expression::read(node, &mut names))?,
            requirements: fields.table("require", MAX_ENTRIES, |node| {
                Ok((node.key.into(), Expression::read(node, &mut names)?))
            })?,
            constants: fields.list("constants", MAX_ENTRIES, |node| {
                ArgumentSpec::read_constant(node, &mut names)
            })?,
            compile: CompileSpec::read(&fields, &mut names)?,
            cache: fields.optional("cache", |node| Template::read(node, &mut names))?,
            timing: timing(&fields, is_program)?,
            program,
            names,
        })
    }
}

/// `[variants]` brings an axis of their names, unless the file lists it itself.
fn axis_settings(fields: &Fields<'_>, variants: &[Node<'_>]) -> Result<Vec<Setting>> {
    let mut settings = fields.table("axes", MAX_AXES, Setting::read)?;
    let is_listed = settings
        .iter()
        .flat_map(|setting| &setting.columns)
        .any(|column| column.name == VARIANT_AXIS);
    if let (Some(first), false) = (variants.first(), is_listed) {
        let rows = variants
            .iter()
            .map(|variant| vec![Value::Text(variant.key.into()).into_axis_value()]);
        settings.push(Setting::of_rows(VARIANT_AXIS, rows.collect(), first.at())?);
    }
    Ok(settings)
}

fn presentation(
    fields: &Fields<'_>,
    names: &Names,
    variants: &[Variant],
    is_program: bool,
) -> Result<Presentation> {
    let has_bytes = variants.iter().any(|variant| variant.bytes.is_some());
    let has_operations = variants.iter().any(|variant| variant.operations.is_some());
    let mut show = fields.list("show", METRICS.len(), |node| {
        Metric::named(node.text()?)
            .map(|metric| metric.name)
            .map_err(|message| node.error(message))
    })?;
    if show.is_empty() {
        show.push("time");
        show.extend(has_bytes.then_some("gb_per_s"));
        show.extend(has_operations.then_some("giga_operations_per_s"));
        show.extend((variants.len() > 1).then_some("slowdown"));
    }
    // A program's rows bring axes that nobody knows yet.
    let known = |node: Node<'_>, axis: &str| match is_program
        || names.axes.iter().any(|known| known == axis)
    {
        true => Ok(axis.to_owned()),
        false => Err(node.error(not_among("axis", axis, &names.axes))),
    };
    let tuning = fields.list("tuning", MAX_AXES, |node| known(node, &node.name()?))?;
    let mut slowdown_across = fields.list("slowdown_across", MAX_AXES, |node| {
        known(node, &node.name()?)
    })?;
    if slowdown_across.is_empty() {
        slowdown_across = match variants.len() {
            _ if !tuning.is_empty() => tuning.clone(),
            2.. => vec![VARIANT_AXIS.into()],
            _ => names.axes.clone(),
        };
    }
    let earlier_axes = fields.table("earlier_axes", MAX_AXES, |node| {
        match known(node, node.key)? {
            axis if tuning.contains(&axis) => {
                Err(node.error("a tuning axis starts no new series, so it needs no earlier value"))
            }
            axis => Ok((axis, node.value()?.into_axis_value().to_json())),
        }
    })?;
    let description = fields
        .optional("description", Node::text)?
        .unwrap_or_default();
    Ok(Presentation {
        name: fields.require("name")?.name()?,
        description: description
            .split(char::is_control)
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" "),
        show: show.into_iter().map(Into::into).collect(),
        slowdown_across,
        threshold: fields
            .optional("threshold", share)?
            .unwrap_or(DEFAULT_THRESHOLD),
        earlier_axes: earlier_axes.into_iter().collect(),
        tuning,
        is_program,
    })
}

/// A bare 0.5 could be half or half a percent.
fn share(node: Node<'_>) -> Result<f64> {
    let percent = node
        .as_text()
        .and_then(|text| text.trim().strip_suffix('%')?.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.001..=100.0).contains(percent));
    percent
        .map(|percent| percent / 100.0)
        .ok_or_else(|| node.must_be("a percentage in quotes, such as \"0.5%\""))
}

fn duration(node: Node<'_>, longest: Duration) -> Result<Duration> {
    let duration = match node.number() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => node
            .text()?
            .to_lowercase()
            .parse::<jiff::SignedDuration>()
            .ok()
            .and_then(|span| span.try_into().ok()),
    };
    duration
        .filter(|duration| (Duration::from_millis(1)..=longest).contains(duration))
        .ok_or_else(|| {
            node.must_be(&format!(
                "from \"1ms\" to \"{}h\", such as \"2s\"",
                longest.as_secs() / 3600
            ))
        })
}

fn timing(fields: &Fields<'_>, is_program: bool) -> Result<Timing> {
    let default = Timing::default();
    let (limit, longest) = if is_program {
        (program::DEFAULT_LIMIT, program::LONGEST_LIMIT)
    } else {
        (default.limit, LONGEST_KERNEL_TIME)
    };
    Ok(Timing {
        precision: fields
            .optional("precision", share)?
            .unwrap_or(default.precision),
        budget: fields
            .optional("budget", |node| duration(node, longest))?
            .unwrap_or(default.budget),
        limit: fields
            .optional("time_limit", |node| duration(node, longest))?
            .unwrap_or(limit),
    })
}

pub(crate) fn cache(text: &str) -> Result<Cache, String> {
    text.parse()
        .map_err(|_| not_among("cache", text, ["cold", "warm"]))
}
