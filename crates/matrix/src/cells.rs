//! A plan on a fleet's targets: its cells, numbered so that a number alone finds each again.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use warpfleet_model::{Launch, PROGRAM_METHOD, Reason, ReasonCode, Source, Target};

use crate::artifacts::{Artifacts, Build, Origin, Unavailable};
use crate::benchmark::{ProgramSpec, Variant};
use crate::error::{Error, Result, not_among};
use crate::expression::{Expression, Scope};
use crate::identity::contradiction;
use crate::plan::{Entry, Narrowing, Plan};
use crate::resolve::Resolver;
use crate::targets;
use crate::value::Value;

/// Counted before `where` leaves any out.
pub const MAX_CELLS: u64 = 1_000_000;

/// A queued run stores its files and its targets, not its cells, so this numbering must never change: entries in
/// order; within one, the combinations of its axes; within one of those, its targets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub number: u32,
    /// An index into `Cells::targets`.
    pub target: usize,
}

#[derive(Debug)]
pub struct Cells {
    pub plan: Plan,
    /// Those that some entry uses, oldest first.
    pub targets: Vec<Target>,
    pub warnings: Vec<String>,
    spans: Vec<Span>,
}

/// The cells of one entry.
#[derive(Debug)]
struct Span {
    first: u32,
    count: u32,
    targets: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Resolved {
    pub benchmark: String,
    pub axes: serde_json::Map<String, serde_json::Value>,
    pub target: usize,
    pub method: String,
    /// Of a program: what the names of its rows start with.
    pub prefix: Option<String>,
    pub bytes: Option<f64>,
    pub operations: Option<f64>,
    /// What the kernels were made from, which may explain a change.
    pub provenance: BTreeMap<String, String>,
    /// Or why the target cannot have one.
    pub launch: Result<Launch, Reason>,
}

impl Plan {
    /// Chooses among the fleet's cards and profiles. Placing on the chosen targets gives the same cells again.
    pub fn place(self, fleet: &[Target]) -> Result<Cells> {
        let mut fleet = fleet.to_vec();
        if fleet.is_empty() {
            return Err(Error::new(
                "the fleet has no targets yet: start a `warpfleet agent` first",
            ));
        }
        fleet
            .iter_mut()
            .filter(|_| !self.each_device)
            .for_each(|target| target.uuid = None);
        if let Some(card) = self.only.as_ref().and_then(|only| only.uuid.as_ref()) {
            fleet.retain(|target| target.uuid.as_ref() == Some(card));
        }
        let mut seen = HashSet::new();
        fleet.retain(|target| seen.insert((target.name.clone(), target.uuid.clone())));
        fleet.sort_by_cached_key(Target::age);

        let mut warnings = Vec::new();
        let chosen = self.entries.iter().map(|entry| {
            let mut chosen = targets::select(&entry.targets, &fleet, &mut warnings)?;
            // A host that joins the fleet must not bring a column of skips into every kernel's table.
            if entry.targets.is_empty()
                && entry.benchmark.program.is_none()
                && !fleet.iter().all(Target::is_host)
            {
                chosen.retain(|&index| !fleet[index].is_host());
            }
            Ok(chosen)
        });
        let chosen = chosen.collect::<Result<Vec<_>>>()?;
        let used: Vec<_> = BTreeSet::from_iter(chosen.iter().flatten().copied())
            .into_iter()
            .collect();

        let (mut spans, mut total) = (Vec::new(), 0u64);
        for (entry, chosen) in self.entries.iter().zip(chosen) {
            let count = entry
                .axes
                .combinations()
                .saturating_mul(chosen.len() as u64);
            let end = total.saturating_add(count);
            if end > MAX_CELLS {
                return Err(entry.at.error(format!(
                    "the matrix has at least {end} cells, and the limit is {MAX_CELLS}: shorten an axis or name fewer targets"
                )));
            }
            let targets = chosen
                .iter()
                .map(|index| used.partition_point(|other| other < index))
                .collect();
            spans.push(Span {
                first: total as u32,
                count: count as u32,
                targets,
            });
            total = end;
        }
        Ok(Cells {
            plan: self,
            targets: used.into_iter().map(|index| fleet[index].clone()).collect(),
            warnings,
            spans,
        })
    }
}

/// One cell, ready to have its expressions evaluated.
struct Site<'a> {
    entry: &'a Entry,
    values: &'a [Value],
    target_index: usize,
    target: &'a Target,
    scope: Scope<'a>,
}

impl Cells {
    fn at<T>(&self, number: u32, work: impl FnOnce(&Site<'_>) -> Result<T>) -> Result<T> {
        let index = self
            .spans
            .partition_point(|span| span.first + span.count <= number);
        let span = self
            .spans
            .get(index)
            .ok_or_else(|| Error::new(format!("the matrix has no cell {number}")))?;
        let (entry, offset) = (&self.plan.entries[index], (number - span.first) as usize);
        let values = &entry.axes.combination(offset / span.targets.len());
        let target_index = span.targets[offset % span.targets.len()];
        let target = &self.targets[target_index];
        let scope = Scope::new(values, &entry.benchmark.lets, &target.device);
        let site = Site {
            entry,
            values,
            target_index,
            target,
            scope,
        };
        work(&site).map_err(|error| Error {
            message: format!("{}\n  in the cell {}", error.message, site.describe()),
            ..error
        })
    }

    /// The cells that `where` keeps, without those that an earlier use of the same benchmark has too.
    pub fn list(&self) -> Result<Vec<Cell>> {
        let (mut cells, mut seen) = (Vec::new(), HashSet::new());
        for (entry, span) in self.plan.entries.iter().zip(&self.spans) {
            let path = &entry.benchmark.path;
            let is_reused = self
                .plan
                .entries
                .iter()
                .filter(|other| other.benchmark.path == *path)
                .count()
                > 1;
            let mut is_any_kept = false;
            for number in span.first..span.first + span.count {
                self.at(number, |site| {
                    let is_wanted =
                        |only: &Narrowing| contradiction(&site.axes(), &only.axes).is_none();
                    if self.plan.only.as_ref().is_none_or(is_wanted) && site.is_kept()? {
                        is_any_kept = true;
                        if !is_reused || seen.insert((site.describe(), site.target_index)) {
                            cells.push(Cell {
                                number,
                                target: site.target_index,
                            });
                        }
                    }
                    Ok(())
                })?;
            }
            if !is_any_kept && self.plan.only.is_none() {
                let at = entry
                    .filter
                    .as_ref()
                    .or(entry.benchmark.filter.as_ref())
                    .map_or(&entry.at, |filter| &filter.at);
                return Err(at.error(format!(
                    "`where` leaves no cell of `{}`",
                    entry.benchmark.presentation.name
                )));
            }
        }
        if cells.is_empty() {
            Err(Error::new("the files have no such cell"))
        } else {
            Ok(cells)
        }
    }

    fn entry_of(&self, number: u32) -> Option<&Entry> {
        self.plan.entries.get(
            self.spans
                .partition_point(|span| span.first + span.count <= number),
        )
    }

    pub fn benchmark_of(&self, number: u32) -> &str {
        self.entry_of(number)
            .map_or("", |entry| &entry.benchmark.presentation.name)
    }

    pub fn is_program(&self, number: u32) -> bool {
        self.entry_of(number)
            .is_some_and(|entry| entry.benchmark.program.is_some())
    }

    pub fn origin_of(&self, number: u32) -> Option<&Origin> {
        Some(
            &self
                .entry_of(number)?
                .benchmark
                .program
                .as_ref()?
                .origin
                .as_ref()?
                .0,
        )
    }

    /// The path of the benchmark file that the cell comes from.
    pub fn file_of(&self, number: u32) -> Result<String> {
        self.at(number, |site| Ok(site.entry.benchmark.path.clone()))
    }

    /// The modules that the cell needs, so that they can be made side by side before it is resolved.
    pub fn builds(&self, cell: Cell, artifacts: &dyn Artifacts) -> Result<Vec<Build>> {
        self.at(cell.number, |site| {
            if site.entry.benchmark.program.is_some() || site.target.is_host() {
                return Ok(Vec::new());
            }
            let builds = Resolver::new(
                &site.entry.benchmark,
                site.variant()?,
                &site.scope,
                artifacts,
            )?
            .builds()?;
            Ok(builds.into_iter().map(|(build, _)| build).collect())
        })
    }

    pub fn resolve(&self, number: u32, artifacts: &dyn Artifacts) -> Result<Resolved> {
        self.at(number, |site| {
            if let Some(program) = &site.entry.benchmark.program {
                return site.resolve_program(program, artifacts);
            }
            let (benchmark, variant) = (&*site.entry.benchmark, site.variant()?);
            let mut resolver = Resolver::new(benchmark, variant, &site.scope, artifacts)?;
            let method = resolver.launch.cache.to_string();
            if site.target.is_host() {
                let reason = Reason::new(
                    ReasonCode::UnsupportedByDevice,
                    "a host runs programs, not kernels",
                );
                return Ok(site.resolved(method, Err(reason)));
            }
            let skipped = resolver.resolve(site.target)?;
            let amount = |amount: &Expression| match amount.real(&site.scope)? {
                ..0.0 => Err(amount.error("a negative amount")),
                value => Ok(value),
            };
            let mut provenance = BTreeMap::new();
            if let Some((build, module)) = resolver.modules.first() {
                let facts = [
                    ("kernel_hash", module.blob.to_string()),
                    ("source_hash", module.source_hash.clone()),
                    ("compiler", module.compiler.clone()),
                    ("compiler_options", build.options.join(" ")),
                ];
                provenance.extend(
                    facts
                        .into_iter()
                        .filter(|(_, fact)| !fact.is_empty())
                        .map(|(key, fact)| (key.into(), fact)),
                );
            }
            Ok(Resolved {
                bytes: variant.bytes.as_ref().map(amount).transpose()?,
                operations: variant.operations.as_ref().map(amount).transpose()?,
                provenance,
                ..site.resolved(method, skipped.map(|()| resolver.launch))
            })
        })
    }
}

impl Site<'_> {
    fn axes(&self) -> serde_json::Map<String, serde_json::Value> {
        self.entry
            .benchmark
            .names
            .axes
            .iter()
            .cloned()
            .zip(self.values.iter().map(Value::to_json))
            .collect()
    }

    fn resolved(&self, method: String, launch: Result<Launch, Reason>) -> Resolved {
        Resolved {
            benchmark: self.entry.benchmark.presentation.name.clone(),
            axes: self.axes(),
            target: self.target_index,
            method,
            prefix: None,
            bytes: None,
            operations: None,
            provenance: BTreeMap::new(),
            launch,
        }
    }

    fn resolve_program(&self, spec: &ProgramSpec, artifacts: &dyn Artifacts) -> Result<Resolved> {
        let ended = |reason| Ok(self.resolved(PROGRAM_METHOD.into(), Err(reason)));
        if self.target.is_emulated() {
            return ended(Reason::new(
                ReasonCode::UnsupportedByEmulator,
                "a program needs a real GPU or a host",
            ));
        }
        let source = match spec
            .origin
            .as_ref()
            .map(|(origin, at)| (artifacts.source(origin), at))
        {
            None => Source::Nothing,
            Some((Ok(source), _)) => source,
            Some((Err(Unavailable::Skipped(reason)), _)) => return ended(reason),
            Some((Err(Unavailable::Invalid(error)), at)) => return Err(at.error(error.message)),
        };
        let facts = match source.clone() {
            Source::Nothing => Vec::new(),
            Source::Archive(id) => vec![("source_hash", id.to_string())],
            Source::Git { commit, .. } => vec![("commit", commit)],
        };
        let (benchmark, program) = (&self.entry.benchmark, spec.resolve(source, &self.scope)?);
        let launch = Launch {
            program: Some(program.into()),
            timing: benchmark.timing,
            ..Launch::default()
        };
        Ok(Resolved {
            prefix: Some(
                spec.prefix
                    .as_ref()
                    .unwrap_or(&benchmark.presentation.name)
                    .clone(),
            ),
            provenance: facts
                .into_iter()
                .map(|(name, fact)| (name.into(), fact))
                .collect(),
            ..self.resolved(PROGRAM_METHOD.into(), Ok(launch))
        })
    }

    fn describe(&self) -> String {
        let benchmark = &self.entry.benchmark;
        let axes = benchmark
            .names
            .axes
            .iter()
            .zip(self.values)
            .map(|(name, value)| format!(" {name}={value}"));
        format!(
            "{}{} on {}",
            benchmark.presentation.name,
            String::from_iter(axes),
            self.target.name
        )
    }

    fn is_kept(&self) -> Result<bool> {
        // The cell will be skipped, and a kernel's conditions take a GPU for granted.
        if self.target.is_host() && self.entry.benchmark.program.is_none() {
            return Ok(true);
        }
        for filter in self.entry.filter.iter().chain(&self.entry.benchmark.filter) {
            if !filter.is_true(&self.scope)? {
                return Ok(false);
            }
        }
        for (meaning, condition) in &self.entry.benchmark.requirements {
            if !condition.is_true(&self.scope)? {
                return Err(self.entry.at.error(format!(
                    "`{}` requires that {meaning}",
                    self.entry.benchmark.presentation.name
                )));
            }
        }
        Ok(true)
    }

    fn variant(&self) -> Result<&Variant> {
        let variants = &self.entry.benchmark.variants;
        let Some(axis) = self.entry.benchmark.variant_axis else {
            return Ok(&variants[0]);
        };
        let name = self.values[axis].to_string();
        let unknown = || {
            self.entry.at.error(not_among(
                "variant",
                &name,
                variants.iter().map(|variant| &variant.name),
            ))
        };
        variants
            .iter()
            .find(|variant| variant.name == name)
            .ok_or_else(unknown)
    }
}
