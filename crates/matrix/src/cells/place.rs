//! Chooses the targets of each entry in a plan, and gives the entry's cells their numbers.

use std::collections::{BTreeSet, HashSet};

use warpfleet_model::Target;

use super::{Cells, Span};
use crate::axis::MAX_CELLS;
use crate::error::{Error, Result};
use crate::plan::{Entry, Plan};
use crate::targets;

impl Plan {
    /// Chooses among the fleet's cards and profiles. Placing the plan on only the chosen targets gives
    /// the same cells again.
    pub fn place(self, fleet: &[Target]) -> Result<Cells> {
        if fleet.is_empty() {
            return Err(Error::new(
                "the fleet has no targets yet: start a `warpfleet agent` first",
            ));
        }
        let candidates = self.candidates(fleet);

        let mut warnings = Vec::new();
        let mut choices = Vec::new();
        for entry in &self.entries {
            choices.push(choose_targets(entry, &candidates, &mut warnings)?);
        }
        let used: BTreeSet<usize> = choices.iter().flatten().copied().collect();
        let used = Vec::from_iter(used);

        let mut spans = Vec::new();
        let mut next_number = 0;
        for (entry, chosen) in self.entries.iter().zip(choices) {
            // An index among the candidates becomes an index among the targets that are used.
            let targets = chosen
                .iter()
                .map(|index| used.partition_point(|other| other < index));
            let span = Span::new(entry, next_number, targets.collect())?;
            next_number = span.numbers.end;
            spans.push(span);
        }

        Ok(Cells {
            plan: self,
            targets: used
                .iter()
                .map(|&index| candidates[index].clone())
                .collect(),
            warnings,
            spans,
        })
    }

    /// The targets that the plan tells apart, oldest first. Cards of one model are one target, unless
    /// the plan sets `each_device`.
    fn candidates(&self, fleet: &[Target]) -> Vec<Target> {
        let mut candidates = fleet.to_vec();
        if !self.each_device {
            for target in &mut candidates {
                target.uuid = None;
            }
        }
        if let Some(only) = &self.only
            && only.uuid.is_some()
        {
            candidates.retain(|target| target.uuid == only.uuid);
        }

        let mut seen = HashSet::new();
        candidates.retain(|target| seen.insert(target.key()));
        candidates.sort_by_cached_key(Target::age);
        candidates
    }
}

/// Returns indices into `candidates`.
fn choose_targets(
    entry: &Entry,
    candidates: &[Target],
    warnings: &mut Vec<String>,
) -> Result<Vec<usize>> {
    let mut chosen = targets::select(&entry.targets, candidates, warnings)?;

    // A host that joins the fleet must not bring a column of skipped cells into every kernel's table.
    let is_kernel_on_any_target = entry.targets.is_empty() && !entry.benchmark.is_program();
    if is_kernel_on_any_target && !candidates.iter().all(Target::is_host) {
        chosen.retain(|&index| !candidates[index].is_host());
    }
    Ok(chosen)
}

impl Span {
    fn new(entry: &Entry, first_number: u32, targets: Vec<usize>) -> Result<Self> {
        let count = entry
            .axes
            .combination_count()
            .saturating_mul(targets.len() as u64);
        let end = count.saturating_add(first_number.into());
        if end > MAX_CELLS {
            return Err(entry.at.error(format!(
                "the matrix has at least {end} cells, and the limit is {MAX_CELLS}: \
                 shorten an axis or name fewer targets"
            )));
        }
        Ok(Self {
            numbers: first_number..end as u32,
            targets,
        })
    }
}
