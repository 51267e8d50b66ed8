//! `explain`: emulates cells in this process, and measures those of real GPUs as `run --counters` does.

use std::sync::atomic::AtomicBool;

use rayon::prelude::*;
use warpfleet_compiler::DroppedShared;
use warpfleet_emulator::{Emulator, Profile};
use warpfleet_matrix::{Plan, Request, Resolved};
use warpfleet_model::explanation::{CallExplanation, UnusedShared};
use warpfleet_model::{Blobs, Target};
use warpfleet_results::Results;
use warpfleet_submitter::{Draft, Prepared};

use crate::arguments::{Matrix, Profiles, Tags};
use crate::console::{note, warn_of};
use crate::context::Context;
use crate::execution::progress::require_done;
use crate::execution::{Session, Site, profiles};
use crate::failure::Failure;
use crate::output::{self, ExplainedCell};

const PROFILE_WITHOUT_A_GPU: &str = "h100";

pub async fn explain(context: &Context, matrix: &Matrix) -> Result<(), Failure> {
    let draft = Draft::load(matrix.request())?;
    if draft.plan.has_programs() {
        return Err(Failure::BadInput(
            "`explain` takes kernels, and one of these benchmarks is a program".into(),
        ));
    }

    // The site supplies only GPUs. Profiles are always emulated here, even if the site is a fleet.
    let may_use_gpus = draft.plan.may_use_gpus();
    let site = if may_use_gpus {
        Site::choose(context, may_use_gpus, &Profiles::default()).await?
    } else {
        Site::machine(may_use_gpus, &Profiles::default()).await?
    };
    let mut targets = site.targets();
    targets.retain(|target| !target.is_emulated() && !target.is_host());
    let has_gpus = !targets.is_empty();
    let mut profiles = choose_profiles(&draft.plan, &matrix.profiles, &targets)?;
    targets.extend(profiles.iter().map(Profile::target));
    if has_gpus {
        profiles.extend(profiles::saved());
    }

    let prepared = site.prepare_for(draft.for_explaining(), &targets)?;
    let measured = measure_on_gpus(context, site, matrix, &prepared).await?;
    let explained = explain_cells(&prepared, &profiles, measured.as_ref())?;
    output::print_explanations(&explained, context.format)?;
    warn_of(&prepared.cells.plan.guess_warnings());
    judge(&explained)
}

/// If the files name targets, all profiles are offered. Otherwise the cells run on the GPUs and on the
/// user's own profiles, or on one built-in profile if there are neither.
fn choose_profiles(
    plan: &Plan,
    options: &Profiles,
    gpus: &[Target],
) -> Result<Vec<Profile>, Failure> {
    if plan.names_targets() {
        profiles::all(options)
    } else if gpus.is_empty() && options.profile_files.is_empty() {
        profiles::matching(options, &[PROFILE_WITHOUT_A_GPU.into()])
    } else {
        profiles::matching(options, &[])
    }
}

/// Returns `None` if no cell is on a real GPU.
async fn measure_on_gpus(
    context: &Context,
    site: Site,
    matrix: &Matrix,
    prepared: &Prepared,
) -> Result<Option<Results>, Failure> {
    let gpus: Vec<String> = prepared
        .cells
        .targets
        .iter()
        .filter(|target| !target.is_emulated())
        .map(|target| target.name.clone())
        .collect();
    if gpus.is_empty() {
        return Ok(None);
    }

    let draft = Draft::load(Request {
        targets: gpus,
        ..matrix.request()
    })?;
    let (run, client) =
        Session::run_once(context, site, draft.with_counters(), &Tags::default()).await?;
    let results = client.results(Some(run)).await?;
    require_done(&results.run)?;
    note(format!("The measured times are run {run}."));
    Ok(Some(results))
}

fn explain_cells(
    prepared: &Prepared,
    profiles: &[Profile],
    measured: Option<&Results>,
) -> Result<Vec<ExplainedCell>, Failure> {
    let mut cells = Vec::new();
    for &cell in &prepared.list {
        cells.push(prepared.resolve(cell)?);
    }

    let explainer = CellExplainer {
        emulator: Emulator::default(),
        blobs: &prepared.blobs,
        targets: &prepared.cells.targets,
        profiles,
        dropped_variables: prepared.dropped_shared(),
        measured,
    };
    Ok(tokio::task::block_in_place(|| {
        cells
            .into_par_iter()
            .map(|cell| explainer.explain(cell))
            .collect()
    }))
}

/// What the threads that explain cells have in common.
struct CellExplainer<'a> {
    emulator: Emulator,
    blobs: &'a Blobs,
    targets: &'a [Target],
    profiles: &'a [Profile],
    /// The variables in shared memory that the compiler has removed, which the emulator therefore cannot see.
    dropped_variables: Vec<DroppedShared>,
    measured: Option<&'a Results>,
}

impl CellExplainer<'_> {
    fn explain(&self, cell: Resolved) -> ExplainedCell {
        let target = &self.targets[cell.target];
        let profile = profiles::own_or_nearest(self.profiles, target);

        let never_stop = AtomicBool::new(false);
        let mut skipped_calls = Vec::new();
        let mut explanation = cell.launch.and_then(|launch| {
            let explanation = self
                .emulator
                .explain(&launch, self.blobs, &profile, &never_stop);
            if explanation
                .as_ref()
                .is_err_and(|reason| reason.code.is_skip())
            {
                // A launch that does not fit the card has no occupancy, and its reason says why.
                skipped_calls = self
                    .emulator
                    .occupancies(&launch, self.blobs, &profile)
                    .unwrap_or_default();
            }
            explanation
        });
        if let Ok(explanation) = &mut explanation {
            for call in &mut explanation.calls {
                self.add_dropped_variables(call);
            }
        }

        let measured = self
            .measured
            .and_then(|results| results.outcome_of(&cell.benchmark, &cell.axes, target));
        ExplainedCell {
            benchmark: cell.benchmark,
            axes: cell.axes,
            target: target.name.clone(),
            profile: profile.name().into(),
            is_own_profile: profiles::is_own(&profile, target),
            explanation,
            skipped_calls,
            measured: measured.cloned(),
        }
    }

    fn add_dropped_variables(&self, call: &mut CallExplanation) {
        for dropped in &self.dropped_variables {
            let files = call
                .accesses
                .iter()
                .filter_map(|access| access.place.file.as_deref());
            let is_known = call
                .unused_shared
                .iter()
                .any(|known| known.variable == dropped.variable);
            if !is_known && dropped.belongs_to(&call.kernel, files) {
                call.unused_shared.push(as_unused(dropped));
            }
        }
    }
}

fn as_unused(dropped: &DroppedShared) -> UnusedShared {
    let cause = if dropped.is_written {
        "written but never read"
    } else {
        "declared but never used"
    };
    let line = dropped.at.line.unwrap_or(1);
    UnusedShared {
        variable: dropped.variable.clone(),
        bytes: 0,
        cause: format!("{cause}, at {}:{line}", dropped.at.file),
        cure: "the compiler has dropped it, so use it or remove it".into(),
    }
}

fn judge(cells: &[ExplainedCell]) -> Result<(), Failure> {
    let failed = cells.iter().filter(|cell| cell.has_failed()).count();
    if failed > 0 {
        return Err(Failure::Failed(format!(
            "{failed} of {} cells failed",
            cells.len()
        )));
    }
    if cells.iter().all(|cell| !cell.is_explained()) {
        return Err(Failure::Failed("every cell was skipped".into()));
    }
    Ok(())
}
