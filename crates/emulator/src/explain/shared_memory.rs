//! Faults in the use of shared memory that cost correctness or room rather than time.

use std::collections::BTreeSet;

use super::{MOST_LISTED, Place, SharedRace, Subject, UnusedShared, demangled};
use crate::lanes::WARP_SIZE;
use crate::program::{Action, Memory};

const DYNAMIC: &str = "dynamic shared memory";

impl Subject<'_> {
    /// One for each variable and pair of lines.
    pub(super) fn races(&self) -> Vec<SharedRace> {
        let (program, mut listed, mut races) = (self.totals.program, BTreeSet::new(), Vec::new());
        for (sites, race) in &self.seen.races {
            let index = program.shared_variable_at(race.byte);
            let [first, second] = sites.map(|site| program.site(site));
            let mut lines = [first, second]
                .map(|(op, access)| (&op.origin.source, access.action == Action::Load));
            lines.sort_unstable();
            if races.len() == MOST_LISTED || !listed.insert((index, lines)) {
                continue;
            }
            let variable = program.shared_variables.get(index);
            let byte = race.byte.saturating_sub(
                variable
                    .and_then(|found| found.address)
                    .unwrap_or(program.dynamic_shared_at),
            );
            let [did, does] = [first, second].map(|(_, access)| {
                if access.action == Action::Load {
                    "reads"
                } else {
                    "writes"
                }
            });
            let ([one, other], name) = (
                race.threads,
                self.name_at(Memory::Shared, race.byte).unwrap_or_default(),
            );
            let cure = match one / WARP_SIZE == other / WARP_SIZE {
                _ if sites[0] == sites[1] => "let only one thread write it, or use an atomic",
                true => {
                    "put `__syncwarp()` or `__syncthreads()` between them; a warp's lanes need not run in step"
                }
                false => "put `__syncthreads()` between them",
            };
            races.push(SharedRace {
                variable: variable.map_or(DYNAMIC.into(), |variable| demangled(&variable.name)),
                places: [first, second].map(|(op, _)| Place::of(op)),
                cause: format!(
                    "thread {one} {did} byte {byte} of {name} and thread {other} {does} it, in no fixed order"
                ),
                cure: cure.into(),
            });
        }
        races
    }

    pub(super) fn unused_shared(&self) -> Vec<UnusedShared> {
        let variables = self.totals.program.shared_variables.iter();
        let variables = variables.map(|variable| (demangled(&variable.name), variable.bytes));
        let dynamic = (DYNAMIC.into(), self.step.call.dynamic_shared_bytes.into());
        let unused = variables.chain([dynamic]).zip(&self.seen.variables);
        let unused = unused.filter(|((_, bytes), uses)| *bytes > 0 && !uses.is_read);
        let scope = if self.totals.is_sample() {
            " in the blocks that were sampled"
        } else {
            ""
        };
        let report = unused.map(|((variable, bytes), uses)| UnusedShared {
            variable,
            bytes,
            cause: format!(
                "{}{scope}",
                if uses.is_written {
                    "written but never read"
                } else {
                    "declared but never used"
                }
            ),
            cure: "remove it, unless it is meant to lower occupancy".into(),
        });
        report.take(MOST_LISTED).collect()
    }
}
