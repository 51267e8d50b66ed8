//! Matrix files, and what the command line adds to them, read into one plan.

use std::collections::HashMap;
use std::sync::Arc;

use crate::artifacts::Origin;
use crate::axis::{Axes, MAX_AXES, Setting};
use crate::benchmark::{self, Benchmark, Presentation};
use crate::built_in;
use crate::document::{Document, Fields, Node, has_extension, path_from};
use crate::error::{Error, Location, Result, not_among};
use crate::expression::Expression;
use crate::targets::Pattern;

pub(crate) const MATRIX_KEYS: &[&str] = &["name", "project", "targets", "each_device", "benchmark"];
pub(crate) const ENTRY_KEYS: &[&str] = &["use", "axes", "where", "targets"];
const MAX_ENTRIES: usize = 1000;
const MAX_PATTERNS: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Matrix files, benchmark files and built-ins' names.
    pub roots: Vec<String>,
    /// Patterns that replace those in the files.
    pub targets: Vec<String>,
    /// Each is `NAME=V1,V2`, for every benchmark that has the axis.
    pub axes: Vec<String>,
}

/// Keeps the cells that feed one series.
#[derive(Clone, Debug)]
pub struct Narrowing {
    pub benchmark: String,
    /// A cell stays unless it has another value for one of these.
    pub axes: serde_json::Map<String, serde_json::Value>,
    /// The card that must run them.
    pub uuid: Option<String>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub name: String,
    pub project: String,
    /// Every single card gets each cell, not just one card of each model.
    pub(crate) each_device: bool,
    pub(crate) entries: Vec<Entry>,
    pub(crate) only: Option<Narrowing>,
    /// Those whose values `--axis` has replaced.
    pub tuning_axes_set: Vec<String>,
}

/// One use of a benchmark.
#[derive(Debug)]
pub(crate) struct Entry {
    pub benchmark: Arc<Benchmark>,
    pub axes: Axes,
    pub filter: Option<Expression>,
    pub targets: Vec<Pattern>,
    pub at: Location,
}

/// Gives a file's text, or says why it cannot.
type Read<'a> = &'a mut dyn FnMut(&str) -> Result<String, String>;

impl Plan {
    pub fn load(request: &Request, read: Read<'_>) -> Result<Self> {
        let mut loader = Loader {
            read,
            benchmarks: HashMap::new(),
            plan: Self::default(),
        };
        let names = request
            .roots
            .iter()
            .map(|root| loader.root(root))
            .collect::<Result<Vec<_>>>()?;
        let mut plan = Self {
            name: names.join(" + "),
            ..loader.plan
        };
        if plan.entries.is_empty() {
            return Err(Error::new(
                "there is nothing to run: name a matrix, a benchmark file or a built-in",
            ));
        }
        plan.apply_axes(&request.axes)?;
        if request.targets.len() > MAX_PATTERNS {
            return Err(Error::new(format!(
                "there may be {MAX_PATTERNS} target patterns at most"
            )));
        }
        if !request.targets.is_empty() {
            let at = Location::new("--target", None);
            let patterns: Vec<_> = request
                .targets
                .iter()
                .map(|text| Pattern {
                    text: text.clone(),
                    at: at.clone(),
                })
                .collect();
            plan.entries
                .iter_mut()
                .for_each(|entry| entry.targets = patterns.clone());
        }
        Ok(plan)
    }

    fn apply_axes(&mut self, options: &[String]) -> Result<()> {
        if options.len() > MAX_AXES {
            return Err(Error::new(format!("there may be {MAX_AXES} axes at most")));
        }
        let settings = options
            .iter()
            .map(|option| Setting::parse(option))
            .collect::<Result<Vec<_>>>()?;
        let applies = |setting: &Setting, entry: &Entry| {
            let known = &entry.benchmark.names.axes;
            setting.columns.iter().any(|column| {
                known
                    .iter()
                    .any(|axis| axis.eq_ignore_ascii_case(&column.name))
            })
        };
        if let Some(unused) = settings
            .iter()
            .find(|setting| !self.entries.iter().any(|entry| applies(setting, entry)))
        {
            let known: indexmap::IndexSet<_> = self
                .entries
                .iter()
                .flat_map(|entry| &entry.benchmark.names.axes)
                .collect();
            return Err(unused
                .at
                .error(not_among("axis", &unused.columns[0].name, known)));
        }
        for entry in &mut self.entries {
            let own: Vec<_> = settings
                .iter()
                .filter(|setting| applies(setting, entry))
                .cloned()
                .collect();
            let is_set = |axis: &&String| {
                own.iter()
                    .flat_map(|setting| &setting.columns)
                    .any(|column| column.name.eq_ignore_ascii_case(axis))
            };
            self.tuning_axes_set.extend(
                entry
                    .benchmark
                    .presentation
                    .tuning
                    .iter()
                    .filter(is_set)
                    .cloned(),
            );
            entry.axes = entry.axes.overridden(&own, &entry.benchmark)?;
        }
        Ok(())
    }

    pub fn narrowed(mut self, only: Narrowing) -> Self {
        self.entries
            .retain(|entry| entry.benchmark.presentation.name == only.benchmark);
        Self {
            name: format!("part of {}", self.name),
            each_device: only.uuid.is_some(),
            only: Some(only),
            ..self
        }
    }

    pub fn has_programs(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.benchmark.program.is_some())
    }

    /// One for each use of a benchmark: where it comes from, if it is a program with a source.
    pub fn origins(&self) -> impl Iterator<Item = Option<&(Origin, Location)>> {
        self.entries
            .iter()
            .map(|entry| entry.benchmark.program.as_ref()?.origin.as_ref())
    }

    pub fn names_hosts(&self) -> bool {
        self.entries
            .iter()
            .flat_map(|entry| &entry.targets)
            .any(Pattern::names_hosts)
    }

    /// If not, there is no need to wake the driver.
    pub fn may_use_gpus(&self) -> bool {
        self.entries.iter().any(|entry| {
            entry.targets.is_empty() || entry.targets.iter().any(Pattern::may_match_gpus)
        })
    }

    pub fn names_targets(&self) -> bool {
        self.entries.iter().any(|entry| !entry.targets.is_empty())
    }

    /// Each benchmark once, in the order of first use.
    pub fn benchmarks(&self) -> Vec<&Presentation> {
        let all = self
            .entries
            .iter()
            .map(|entry| &entry.benchmark.presentation);
        all.map(|shown| (&shown.name, shown))
            .collect::<indexmap::IndexMap<_, _>>()
            .into_values()
            .collect()
    }

    /// The names and values of the axes in the first use of `benchmark`.
    pub fn axes_of(&self, benchmark: &str) -> Vec<(String, Vec<serde_json::Value>)> {
        let entry = self
            .entries
            .iter()
            .find(|entry| entry.benchmark.presentation.name == benchmark);
        entry.map(|entry| entry.axes.listing()).unwrap_or_default()
    }
}

struct Loader<'a> {
    read: Read<'a>,
    /// By path, each with its text.
    benchmarks: HashMap<String, (Arc<Benchmark>, String)>,
    plan: Plan,
}

impl Loader<'_> {
    /// The path and the text of a built-in, or of the file `name` as written in the file `from`.
    fn open(&mut self, name: &str, from: &str) -> Result<(String, String), String> {
        let path = built_in::path(name).unwrap_or_else(|| path_from(from, name));
        if let Some((_, text)) = self.benchmarks.get(&path) {
            return Ok((path, text.clone()));
        }
        match (self.read)(&path) {
            Ok(text) => Ok((path, text)),
            Err(_) if !name.contains(['/', '\\', '.']) => {
                Err(not_among("benchmark", name, built_in::NAMES))
            }
            Err(message) => Err(message),
        }
    }

    /// Adds the file's entries, and gives its name.
    fn root(&mut self, name: &str) -> Result<String> {
        if ["cu", "cuh", "ptx", "cubin"]
            .into_iter()
            .any(|extension| has_extension(name, extension))
        {
            return Err(Location::new(name, None).error(
                "this is a kernel's source; `warpfleet init` writes a benchmark file for it",
            ));
        }
        let (path, text) = self.open(name, "").map_err(Error::new)?;
        let document = Document::parse(&path, &text)?;
        let root = document.root();
        if is_matrix(root) {
            return self.matrix(&path, &root.fields(&[MATRIX_KEYS])?);
        }
        let benchmark = self.benchmark(&path, &text)?;
        let name = benchmark.presentation.name.clone();
        let at = Location::new(&path, None);
        self.add(Entry {
            axes: benchmark.axes.clone(),
            benchmark,
            filter: None,
            targets: Vec::new(),
            at,
        })?;
        Ok(name)
    }

    fn matrix(&mut self, path: &str, fields: &Fields<'_>) -> Result<String> {
        let project = fields.optional("project", Node::name)?.unwrap_or_default();
        if !self.plan.entries.is_empty() && self.plan.project != project {
            return Err(fields
                .get("project")
                .unwrap_or(fields.table)
                .error("the files of one run must belong to one project"));
        }
        self.plan.project = project;
        self.plan.each_device |= fields
            .optional("each_device", Node::flag)?
            .unwrap_or_default();
        let targets = patterns(fields)?;
        let uses = fields.list("benchmark", MAX_ENTRIES, |node| node.fields(&[ENTRY_KEYS]))?;
        if uses.is_empty() {
            return Err(fields
                .table
                .error("a matrix needs a [[benchmark]] with `use`"));
        }
        for entry in uses {
            let used = entry.require("use")?;
            let (path, text) = self
                .open(used.text()?, path)
                .map_err(|message| used.error(message))?;
            let benchmark = self.benchmark(&path, &text)?;
            let own_targets = patterns(&entry)?;
            self.add(Entry {
                axes: benchmark
                    .axes
                    .overridden(&entry.table("axes", MAX_AXES, Setting::read)?, &benchmark)?,
                filter: entry.optional("where", |node| {
                    Expression::read(node, &mut benchmark.names.clone())
                })?,
                targets: if own_targets.is_empty() {
                    targets.clone()
                } else {
                    own_targets
                },
                at: used.at(),
                benchmark,
            })?;
        }
        let stem = || {
            path.rsplit('/')
                .next()
                .unwrap_or(path)
                .trim_end_matches(".toml")
                .to_owned()
        };
        Ok(fields.optional("name", Node::name)?.unwrap_or_else(stem))
    }

    fn benchmark(&mut self, path: &str, text: &str) -> Result<Arc<Benchmark>> {
        if let Some((known, _)) = self.benchmarks.get(path) {
            return Ok(known.clone());
        }
        let document = Document::parse(path, text)?;
        if is_matrix(document.root()) {
            return Err(document
                .root()
                .error("this is a matrix, but `use` needs a benchmark file"));
        }
        let benchmark = Arc::new(Benchmark::read(path, document.root())?);
        self.benchmarks
            .insert(path.into(), (benchmark.clone(), text.into()));
        Ok(benchmark)
    }

    fn add(&mut self, entry: Entry) -> Result<()> {
        let Benchmark {
            path,
            presentation: Presentation { name, .. },
            ..
        } = &*entry.benchmark;
        let earlier = self.plan.entries.iter().map(|earlier| &earlier.benchmark);
        if let Some(other) = earlier
            .into_iter()
            .find(|other| other.presentation.name == *name && other.path != *path)
        {
            return Err(entry.at.error(format!(
                "{path} and {} are both called `{name}`, so their results would mix",
                other.path
            )));
        }
        if self.plan.entries.len() == MAX_ENTRIES {
            return Err(entry
                .at
                .error(format!("a run may have {MAX_ENTRIES} benchmarks at most")));
        }
        self.plan.entries.push(entry);
        Ok(())
    }
}

/// By the keys that it has more of, so that one misspelt key gets the right suggestion.
fn is_matrix(root: Node<'_>) -> bool {
    let count = |keys: &[&str]| keys.iter().filter(|key| root.has_key(key)).count();
    count(MATRIX_KEYS) + count(&["benchmarks", "target"]) > count(&benchmark::KEYS.concat())
}

fn patterns(fields: &Fields<'_>) -> Result<Vec<Pattern>> {
    if let Some(empty) = fields.get("targets").filter(|node| node.items().is_empty()) {
        return Err(empty.error("`targets` is empty; leave it out to take every target"));
    }
    fields.list("targets", MAX_PATTERNS, |node| {
        Ok(Pattern {
            text: node.name()?,
            at: node.at(),
        })
    })
}
