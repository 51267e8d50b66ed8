//! Evaluates a benchmark for one cell: its conditions, its variant, and its kernels or its program.

use std::collections::BTreeMap;

use warpfleet_model::{Axes, Build, Launch, Method, Reason, ReasonCode, Source, Target};
use warpfleet_wording::not_among;

use super::Resolved;
use crate::artifacts::{Artifacts, Unavailable};
use crate::benchmark::{ProgramSpec, Variant};
use crate::error::Result;
use crate::expression::{Expression, Scope};
use crate::plan::Entry;
use crate::resolve::Resolver;
use crate::value::Value;

pub(super) struct CellContext<'a> {
    pub entry: &'a Entry,
    /// The value of each axis, in the benchmark's order.
    pub values: &'a [Value],
    pub target_index: usize,
    pub target: &'a Target,
    pub scope: Scope<'a>,
}

impl CellContext<'_> {
    fn named_values(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.entry.benchmark.names.axes.iter().zip(self.values)
    }

    pub fn axes(&self) -> Axes {
        self.named_values()
            .map(|(name, value)| (name.clone(), value.to_axis_value()))
            .collect()
    }

    /// Names the cell in a message, as in `gather blocks=16 on emulated:a100`.
    pub fn describe(&self) -> String {
        let mut description = self.entry.benchmark.name().to_owned();
        for (name, value) in self.named_values() {
            description += &format!(" {name}={value}");
        }
        format!("{description} on {}", self.target.name)
    }

    /// Whether `where` keeps the cell. A cell that is kept and does not meet a requirement is an error.
    pub fn passes_filters(&self) -> Result<bool> {
        let benchmark = &self.entry.benchmark;
        // A kernel's conditions may read properties of a GPU, which a host lacks. So on a host they are
        // not evaluated: the cell is kept, and later skipped.
        if self.target.is_host() && !benchmark.is_program() {
            return Ok(true);
        }

        for filter in self.entry.filter.iter().chain(&benchmark.filter) {
            if !filter.is_true(&self.scope)? {
                return Ok(false);
            }
        }
        for requirement in &benchmark.requirements {
            if !requirement.condition.is_true(&self.scope)? {
                let message = format!(
                    "`{}` requires that {}",
                    benchmark.name(),
                    requirement.meaning
                );
                return Err(self.entry.at.error(message));
            }
        }
        Ok(true)
    }

    /// A program has no variant, so this must be called only for kernels.
    fn variant(&self) -> Result<&Variant> {
        let variants = &self.entry.benchmark.variants;
        let Some(axis) = self.entry.benchmark.variant_axis else {
            return Ok(&variants[0]);
        };

        let name = self.values[axis].to_string();
        if let Some(variant) = variants.iter().find(|variant| variant.name == name) {
            return Ok(variant);
        }
        let known = variants.iter().map(|variant| &variant.name);
        Err(self.entry.at.error(not_among("variant", &name, known)))
    }

    pub fn builds(&self, artifacts: &dyn Artifacts) -> Result<Vec<Build>> {
        let benchmark = &self.entry.benchmark;
        if benchmark.is_program() || self.target.is_host() {
            return Ok(Vec::new());
        }
        let mut resolver = Resolver::new(benchmark, self.variant()?, &self.scope, artifacts)?;
        Ok(resolver
            .needed_builds()?
            .into_iter()
            .map(|needed| needed.build)
            .collect())
    }

    pub fn resolve(&self, artifacts: &dyn Artifacts) -> Result<Resolved> {
        match &self.entry.benchmark.program {
            Some(program) => self.resolve_program(program, artifacts),
            None => self.resolve_kernels(artifacts),
        }
    }

    fn resolve_kernels(&self, artifacts: &dyn Artifacts) -> Result<Resolved> {
        let variant = self.variant()?;
        let mut resolver = Resolver::new(&self.entry.benchmark, variant, &self.scope, artifacts)?;
        let method = resolver.method();
        if self.target.is_host() {
            let reason = Reason::new(
                ReasonCode::UnsupportedByDevice,
                "a host runs programs, not kernels",
            );
            return Ok(self.resolved(method, Err(reason)));
        }

        let skip_reason = resolver.load_modules(self.target)?;
        let mut provenance = resolver.provenance();
        if let Some(guesses) = &self.entry.benchmark.guesses {
            provenance.insert("guessed".into(), guesses.subjects.clone());
        }
        if skip_reason.is_none() {
            resolver.resolve_calls()?;
        }
        let arithmetic = variant.operations.as_ref().and(resolver.arithmetic());
        let launch = match skip_reason {
            Some(reason) => Err(reason),
            None => Ok(resolver.into_launch()),
        };
        Ok(Resolved {
            bytes: self.amount(variant.bytes.as_ref())?,
            operations: self.amount(variant.operations.as_ref())?,
            arithmetic,
            provenance,
            ..self.resolved(method, launch)
        })
    }

    fn amount(&self, expression: Option<&Expression>) -> Result<Option<f64>> {
        expression
            .map(|expression| expression.non_negative(&self.scope, "amount"))
            .transpose()
    }

    fn resolve_program(&self, spec: &ProgramSpec, artifacts: &dyn Artifacts) -> Result<Resolved> {
        if self.target.is_emulated() {
            let reason = Reason::new(
                ReasonCode::UnsupportedByEmulator,
                "a program needs a real GPU or a host",
            );
            return Ok(self.resolved(Method::Program, Err(reason)));
        }
        let source = match &spec.origin {
            None => Source::Nothing,
            Some(named) => match artifacts.source(&named.origin) {
                Ok(source) => source,
                Err(Unavailable::Skipped(reason)) => {
                    return Ok(self.resolved(Method::Program, Err(reason)));
                }
                Err(Unavailable::Invalid(error)) => return Err(named.at.error(error.message)),
            },
        };

        let benchmark = &self.entry.benchmark;
        let provenance = provenance_of(&source);
        let launch = Launch {
            program: Some(Box::new(spec.resolve(source, &self.scope)?)),
            timing: benchmark.timing,
            ..Launch::default()
        };
        let prefix = spec.prefix.as_deref().unwrap_or(benchmark.name());
        Ok(Resolved {
            prefix: Some(prefix.into()),
            provenance,
            ..self.resolved(Method::Program, Ok(launch))
        })
    }

    /// Fills in what kernels and programs have in common.
    fn resolved(&self, method: Method, launch: Result<Launch, Reason>) -> Resolved {
        Resolved {
            benchmark: self.entry.benchmark.name().into(),
            axes: self.axes(),
            target: self.target_index,
            method,
            prefix: None,
            bytes: None,
            operations: None,
            arithmetic: None,
            provenance: BTreeMap::new(),
            launch,
        }
    }
}

fn provenance_of(source: &Source) -> BTreeMap<String, String> {
    match source {
        Source::Nothing => BTreeMap::new(),
        Source::Archive(id) => BTreeMap::from([("source_hash".into(), id.to_string())]),
        Source::Git { commit, .. } => BTreeMap::from([("commit".into(), commit.clone())]),
    }
}
