//! The plan of a run: its matrix and benchmark files, with what the command line changes in them.

mod loader;

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;
use warpfleet_model::{Narrowing, Presentation};
use warpfleet_wording::not_among;

use self::loader::Loader;
pub(crate) use self::loader::{ENTRY_KEYS, MATRIX_KEYS};
use crate::axis::{AxisListing, AxisSpace, MAX_AXES, Setting};
use crate::benchmark::{Benchmark, ProgramOrigin};
use crate::error::{Error, Location, Result};
use crate::expression::Expression;
use crate::question::Question;
use crate::targets::{MAX_PATTERNS, Pattern};

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The paths of matrix and benchmark files, and the names of built-in benchmarks.
    pub roots: Vec<String>,
    /// Patterns that replace the targets in the files.
    pub targets: Vec<String>,
    /// Each is `NAME=V1,V2`, and applies to every benchmark that has the axis.
    pub axes: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub name: String,
    pub project: String,
    /// The tuning axes whose values `--axis` has replaced.
    pub tuning_axes_set: Vec<String>,
    /// Each cell runs on every single card, and not just on one card of each model.
    pub(crate) each_device: bool,
    pub(crate) entries: Vec<Entry>,
    pub(crate) only: Option<Narrowing>,
}

/// One use of a benchmark.
#[derive(Debug)]
pub(crate) struct Entry {
    pub benchmark: Arc<Benchmark>,
    /// The benchmark's axes, with the values that the matrix and the command line give them.
    pub axes: AxisSpace,
    /// The matrix's `where`, which applies in addition to the benchmark's own.
    pub filter: Option<Expression>,
    pub targets: Vec<Pattern>,
    pub question: Option<Question>,
    pub at: Location,
}

/// Gives the text of the file at a path, or says why it cannot.
type ReadFile<'a> = &'a mut dyn FnMut(&str) -> Result<String, String>;

impl Plan {
    pub fn load(request: &Request, read: ReadFile<'_>) -> Result<Self> {
        let mut plan = Loader::new(read).load(&request.roots)?;
        if plan.entries.is_empty() {
            return Err(Error::new(
                "there is nothing to run: name a matrix, a benchmark file or a built-in",
            ));
        }
        plan.override_axes(&request.axes)?;
        plan.override_targets(&request.targets)?;
        Ok(plan)
    }

    fn override_axes(&mut self, options: &[String]) -> Result<()> {
        if options.len() > MAX_AXES {
            return Err(Error::new(format!("there may be {MAX_AXES} axes at most")));
        }
        let mut settings = Vec::new();
        for option in options {
            settings.push(Setting::parse_option(option)?);
        }
        for setting in &settings {
            self.check_is_used(setting)?;
        }

        for entry in &mut self.entries {
            let mut own_settings = settings.clone();
            own_settings.retain(|setting| entry.has_any_axis_of(setting));

            for axis in &entry.benchmark.presentation.tuning {
                if own_settings.iter().any(|setting| setting.sets_axis(axis)) {
                    self.tuning_axes_set.push(axis.clone());
                }
            }
            entry.override_axes(&own_settings)?;
        }
        Ok(())
    }

    fn check_is_used(&self, setting: &Setting) -> Result<()> {
        if self
            .entries
            .iter()
            .any(|entry| entry.has_any_axis_of(setting))
        {
            return Ok(());
        }
        let known: IndexSet<&String> = self
            .entries
            .iter()
            .flat_map(|entry| &entry.benchmark.names.axes)
            .collect();
        Err(setting
            .at
            .error(not_among("axis", &setting.columns[0].name, known)))
    }

    fn override_targets(&mut self, options: &[String]) -> Result<()> {
        if options.is_empty() {
            return Ok(());
        }
        if options.len() > MAX_PATTERNS {
            return Err(Error::new(format!(
                "there may be {MAX_PATTERNS} target patterns at most"
            )));
        }

        let at = Location::new("--target", None);
        let patterns: Vec<Pattern> = options
            .iter()
            .map(|text| Pattern {
                text: text.clone(),
                at: at.clone(),
            })
            .collect();
        for entry in &mut self.entries {
            entry.targets = patterns.clone();
        }
        Ok(())
    }

    /// Keeps only the cells that feed one series.
    pub fn narrowed(mut self, only: Narrowing) -> Self {
        self.name = format!("part of {}", self.name);
        self.entries
            .retain(|entry| entry.benchmark.name() == only.benchmark);
        self.each_device = only.uuid.is_some();
        self.only = Some(only);
        self
    }

    pub fn has_programs(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.benchmark.is_program())
    }

    /// Gives an item for each use of a benchmark. It is `None` unless the benchmark is a program with a source.
    pub fn origins(&self) -> impl Iterator<Item = Option<&ProgramOrigin>> {
        self.entries.iter().map(|entry| entry.benchmark.origin())
    }

    pub fn names_hosts(&self) -> bool {
        self.entries
            .iter()
            .flat_map(|entry| &entry.targets)
            .any(Pattern::names_hosts)
    }

    /// A caller need not start the CUDA driver for a plan that cannot use a GPU.
    pub fn may_use_gpus(&self) -> bool {
        self.entries.iter().any(|entry| {
            entry.targets.is_empty() || entry.targets.iter().any(Pattern::may_match_gpus)
        })
    }

    pub fn names_targets(&self) -> bool {
        self.entries.iter().any(|entry| !entry.targets.is_empty())
    }

    /// Lists each benchmark once, in the order of first use.
    pub fn benchmarks(&self) -> Vec<&Presentation> {
        let mut seen = HashSet::new();
        self.entries
            .iter()
            .map(|entry| &entry.benchmark.presentation)
            .filter(|presentation| seen.insert(&presentation.name))
            .collect()
    }

    /// Gives a sentence for each benchmark whose file still marks guesses.
    pub fn guess_warnings(&self) -> Vec<String> {
        let mut warnings = IndexSet::new();
        for Entry { benchmark, .. } in &self.entries {
            let guesses = benchmark.guesses.as_ref();
            warnings.extend(guesses.map(|guesses| guesses.warning(benchmark.name())));
        }
        warnings.into_iter().collect()
    }

    pub fn questions(&self) -> Vec<Question> {
        self.entries
            .iter()
            .filter_map(|entry| entry.question.clone())
            .collect()
    }

    /// The axes and their values in the first use of `benchmark`.
    pub fn axes_of(&self, benchmark: &str) -> Vec<AxisListing> {
        let entry = self
            .entries
            .iter()
            .find(|entry| entry.benchmark.name() == benchmark);
        entry.map(|entry| entry.axes.listing()).unwrap_or_default()
    }
}

impl Entry {
    /// Uses the benchmark as its own file describes it.
    fn new(benchmark: Arc<Benchmark>, at: Location) -> Self {
        Self {
            axes: benchmark.axes.clone(),
            benchmark,
            filter: None,
            targets: Vec::new(),
            question: None,
            at,
        }
    }

    fn has_any_axis_of(&self, setting: &Setting) -> bool {
        self.benchmark
            .names
            .axes
            .iter()
            .any(|axis| setting.sets_axis(axis))
    }

    fn override_axes(&mut self, settings: &[Setting]) -> Result<()> {
        self.axes = self
            .axes
            .overridden(settings, &self.benchmark.axes, &self.benchmark.names)?;
        Ok(())
    }
}
