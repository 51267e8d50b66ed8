//! Reads a benchmark file, and checks it as far as that is possible without a cell.
//!
//! A type whose name ends in `Spec` still holds expressions. `resolve` evaluates them for one cell.

mod argument;
mod buffer;
mod call;
mod check;
mod command;
mod compile;
mod guesses;
mod presentation;
mod program;
mod quantities;
mod steps;
mod sustain;
mod tensor_map;
mod triton;
mod variant;

use std::time::Duration;

use warpfleet_model::{Build, Presentation, Timing};

pub(crate) use self::argument::{ARGUMENT_KEYS, ArgumentKind, ArgumentSpec};
pub(crate) use self::buffer::{
    BufferSpec, FillSpec, NormalSpec, PLACE_KEYS, POINTER_KEYS, RandomSpec, SlotContents, SlotSpec,
};
pub(crate) use self::call::{CALL_KEYS, CallSpec};
pub(crate) use self::check::{CHECK_KEYS, CheckSpec, ExpectedSpec, PART_KEYS};
pub use self::compile::NVCC_OPTION;
use self::compile::{COMPILE_KEYS, CompileSpec};
use self::guesses::Guesses;
pub use self::guesses::MAX_GUESSES;
use self::program::PROGRAM_KEYS;
pub use self::program::ProgramOrigin;
pub(crate) use self::program::ProgramSpec;
use self::quantities::{read_duration, read_percentage};
pub(crate) use self::steps::{LoopSpec, STEP_KEYS, Step, calls_in};
use self::sustain::Sustain;
pub(crate) use self::tensor_map::{ByteCount, TENSOR_MAP_KEYS, TensorMapSpec};
pub(crate) use self::variant::{VARIANT_KEYS, Variant};
use crate::axis::{AxisSpace, Setting};
use crate::document::{Fields, Node};
use crate::error::Result;
use crate::expression::{Expression, Names, Template};
use crate::value::Value;

/// Every key that a benchmark file may have at its top level.
pub(crate) const KEYS: &[&[&str]] = &[
    TOP_LEVEL_KEYS,
    CALL_KEYS,
    STEP_KEYS,
    VARIANT_KEYS,
    COMPILE_KEYS,
    PROGRAM_KEYS,
];
const TOP_LEVEL_KEYS: &[&str] = &[
    "name",
    "description",
    "guessed",
    "axes",
    "let",
    "where",
    "require",
    "variants",
    "buffers",
    "constants",
    "check",
    "cache",
    "precision",
    "budget",
    "sustain",
    "time_limit",
    "show",
    "slowdown_across",
    "threshold",
    "earlier_axes",
    "tuning",
];
/// The top-level keys that a program has no use for.
const KERNEL_KEYS: &[&str] = &[
    "variants",
    "buffers",
    "constants",
    "check",
    "cache",
    "precision",
    "budget",
    "sustain",
];

const VARIANT_AXIS: &str = "variant";
const MAX_ENTRIES: usize = 64;
const MAX_BUFFERS: usize = 4096;
const MAX_KERNEL_TIME: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub(crate) struct Benchmark {
    pub path: String,
    pub presentation: Presentation,
    pub guesses: Option<Guesses>,
    /// The file states its operations, and leaves it to the defaults how they are shown.
    pub shows_operations_by_default: bool,
    pub names: Names,
    pub axes: AxisSpace,
    /// The expressions under `[let]`, in the order of `names.lets`.
    pub lets: Vec<Expression>,
    /// The condition under `where`.
    pub filter: Option<Expression>,
    pub requirements: Vec<Requirement>,
    /// A file without `[variants]` has one variant, and a program has none.
    pub variants: Vec<Variant>,
    /// The index of the axis that chooses the variant, if the file has `[variants]`.
    pub variant_axis: Option<usize>,
    /// The buffers that are described for arguments to name. One that nothing names is not allocated.
    pub buffers: Vec<ArgumentSpec>,
    pub constants: Vec<ArgumentSpec>,
    pub compile: CompileSpec,
    pub cache: Option<Template>,
    pub timing: Timing,
    pub sustain: Option<Sustain>,
    pub program: Option<ProgramSpec>,
}

/// A condition that every cell must meet.
#[derive(Debug)]
pub(crate) struct Requirement {
    /// The condition in words, for the message.
    pub meaning: String,
    pub condition: Expression,
}

impl Benchmark {
    pub fn read(path: &str, root: Node<'_>) -> Result<Self> {
        let fields = root.fields(KEYS)?;
        let is_program = fields.has("command") || fields.has("build");
        if is_program {
            forbid_kernel_keys(&fields)?;
        } else {
            fields.forbid(PROGRAM_KEYS, "without a `command`")?;
        }

        let mut names = Names::default();
        let variant_tables = fields.entries_of("variants", MAX_ENTRIES)?;
        let axes = AxisSpace::define(read_axes(&fields, &variant_tables)?, &mut names)?;
        let lets = read_lets(&fields, &mut names)?;

        let mut program = None;
        let mut variants = Vec::new();
        if is_program {
            program = Some(ProgramSpec::read(path, &fields, &mut names)?);
        } else {
            steps::declare_loop_indices(root, &mut names)?;
            variants = Variant::read_all(&fields, &variant_tables, &mut names)?;
        }
        forbid_unused_compile_keys(&fields, &variants)?;
        let variant_axis = if variant_tables.is_empty() {
            None
        } else {
            names.axes.iter().position(|axis| axis == VARIANT_AXIS)
        };

        let guesses = Guesses::read(&fields)?;
        let mut presentation = presentation::read(&fields, &names.axes, &variants, is_program)?;
        if let Some(guesses) = &guesses {
            presentation.description = guesses.mark(&presentation.description);
        }

        Ok(Self {
            path: path.into(),
            presentation,
            guesses,
            shows_operations_by_default: !fields.has("show")
                && variants.iter().any(|variant| variant.operations.is_some()),
            variant_axis,
            variants,
            axes,
            lets,
            filter: Expression::read_optional(&fields, "where", &mut names)?,
            requirements: read_requirements(&fields, &mut names)?,
            buffers: fields.list("buffers", MAX_BUFFERS, |node| {
                ArgumentSpec::read_buffer(node, &mut names)
            })?,
            constants: fields.list("constants", MAX_ENTRIES, |node| {
                ArgumentSpec::read_constant(node, &mut names)
            })?,
            compile: CompileSpec::read(&fields, &mut names)?,
            cache: fields.optional("cache", |node| Template::read(node, &mut names))?,
            timing: read_timing(&fields, is_program)?,
            sustain: fields.optional("sustain", |node| Sustain::read(node, &mut names))?,
            program,
            names,
        })
    }

    pub fn name(&self) -> &str {
        &self.presentation.name
    }

    pub fn is_program(&self) -> bool {
        self.program.is_some()
    }

    pub fn origin(&self) -> Option<&ProgramOrigin> {
        self.program.as_ref()?.origin.as_ref()
    }
}

fn forbid_kernel_keys(fields: &Fields<'_>) -> Result<()> {
    let mut keys = [
        KERNEL_KEYS,
        CALL_KEYS,
        STEP_KEYS,
        VARIANT_KEYS,
        COMPILE_KEYS,
    ]
    .concat();
    keys.retain(|&key| key != "source");
    fields.forbid(&keys, "for a program, which does its own timing")
}

/// A source whose path depends on the cell may turn out to be CUDA.
fn forbid_unused_compile_keys(fields: &Fields<'_>, variants: &[Variant]) -> Result<()> {
    let calls = variants.iter().flat_map(Variant::calls);
    let compiled: Vec<_> = calls
        .flat_map(|call| &call.sources)
        .filter(|source| source.fixed().is_none_or(Build::is_compiled))
        .collect();
    if compiled.is_empty() {
        fields.forbid(COMPILE_KEYS, "without a .cu source")?;
    }
    if compiled
        .iter()
        .all(|source| Build::is_triton(source.ending()))
    {
        fields.forbid(
            &["options", "defines"],
            "for a Triton kernel, which takes `constexprs`",
        )?;
    }
    Ok(())
}

/// `[variants]` adds an axis of the variants' names, unless the file lists that axis itself.
fn read_axes(fields: &Fields<'_>, variant_tables: &[Node<'_>]) -> Result<Vec<Setting>> {
    let mut settings = Setting::read_all(fields)?;

    let mut columns = settings.iter().flat_map(|setting| &setting.columns);
    let lists_variants = columns.any(|column| column.name == VARIANT_AXIS);
    if !lists_variants && let Some(first) = variant_tables.first() {
        let rows = variant_tables
            .iter()
            .map(|table| vec![Value::parse(table.key)]);
        settings.push(Setting::of_rows(VARIANT_AXIS, rows.collect(), first.at())?);
    }
    Ok(settings)
}

/// Each name is added only after its expression is read, so an expression can use earlier names but not
/// its own.
fn read_lets(fields: &Fields<'_>, names: &mut Names) -> Result<Vec<Expression>> {
    let mut lets = Vec::new();
    for node in fields.entries_of("let", MAX_ENTRIES)? {
        names
            .check_new_name(node.key)
            .map_err(|message| node.error(message))?;
        lets.push(Expression::read(node, names)?);
        names.lets.push(node.key.into());
    }
    Ok(lets)
}

fn read_requirements(fields: &Fields<'_>, names: &mut Names) -> Result<Vec<Requirement>> {
    let mut requirements = Vec::new();
    for node in fields.entries_of("require", MAX_ENTRIES)? {
        requirements.push(Requirement {
            meaning: node.key.into(),
            condition: Expression::read(node, names)?,
        });
    }
    Ok(requirements)
}

fn read_timing(fields: &Fields<'_>, is_program: bool) -> Result<Timing> {
    let mut timing = Timing::default();
    let mut longest = MAX_KERNEL_TIME;
    if is_program {
        timing.limit = program::DEFAULT_TIME_LIMIT;
        longest = program::MAX_TIME_LIMIT;
    }

    if let Some(node) = fields.get("precision") {
        timing.precision = read_percentage(node)?;
    }
    if let Some(node) = fields.get("budget") {
        timing.budget = read_duration(node, longest)?;
    }
    if let Some(node) = fields.get("time_limit") {
        timing.limit = read_duration(node, longest)?;
    }
    Ok(timing)
}
