//! `explain`: emulates cells in this process, and measures those of real GPUs as `run` does.

use std::sync::atomic::AtomicBool;

use rayon::prelude::*;
use warpfleet_emulator::{Emulator, Explanation, Profile, UnusedShared};
use warpfleet_matrix::{Request, Resolved};
use warpfleet_model::Target;
use warpfleet_results::Results;
use warpfleet_submitter::{Draft, DroppedShared, Prepared};

use super::site::Site;
use super::{run, runs};
use crate::arguments::{Global, Matrix, Tags};
use crate::failure::Failure;
use crate::output::{self, Explained};
use crate::{connection, note};

const PROFILE_WITHOUT_A_GPU: &str = "h100";

pub async fn explain(global: &Global, matrix: &Matrix) -> Result<(), Failure> {
    let draft = Draft::load(matrix.request())?;
    if draft.plan.has_programs() {
        return Err(Failure::BadInput(
            "`explain` takes kernels, and one of these benchmarks is a program".into(),
        ));
    }
    let site = match draft.plan.may_use_gpus() {
        true => Site::chosen(global, true, &Default::default()).await?,
        false => Site::machine(false, &Default::default()).await?,
    };
    let mut targets: Vec<_> = site
        .targets()
        .into_iter()
        .filter(|target| !target.is_emulated() && !target.is_host())
        .collect();
    let profiles = match draft.plan.names_targets() {
        true => matrix.profiles.all()?,
        false if targets.is_empty() && matrix.profiles.profile_files.is_empty() => matrix
            .profiles
            .with_built_ins(&[PROFILE_WITHOUT_A_GPU.into()])?,
        false => matrix.profiles.with_built_ins(&[])?,
    };
    targets.extend(profiles.iter().map(Profile::target));

    let prepared = site.prepare_for(draft.for_explaining(), &targets)?;
    let measured = measure(global, site, matrix, &prepared).await?;
    let cells = prepared
        .list
        .iter()
        .map(|&cell| prepared.resolve(cell))
        .collect::<Result<Vec<_>, _>>()?;
    let (emulator, blobs, targets) = (
        Emulator::default(),
        &prepared.blobs,
        &prepared.cells.targets,
    );
    let dropped = prepared.dropped_shared();
    let explain = |Resolved {
                       benchmark,
                       axes,
                       target,
                       launch,
                       ..
                   }| {
        let target: &Target = &targets[target];
        let own = profiles
            .iter()
            .find(|profile| profile.target().name == target.name);
        let profile = own
            .cloned()
            .unwrap_or_else(|| Profile::nearest(&target.device));
        let explanation = launch
            .and_then(|launch| emulator.explain(&launch, blobs, &profile, &AtomicBool::new(false)));
        Explained {
            explanation: explanation.map(|explanation| with_dropped(explanation, &dropped)),
            measured: measured
                .as_ref()
                .and_then(|results| results.outcome_of(&benchmark, &axes, target))
                .cloned(),
            profile: profile.name().into(),
            target: target.name.clone(),
            benchmark,
            axes,
        }
    };
    let explained: Vec<_> =
        tokio::task::block_in_place(|| cells.into_par_iter().map(explain).collect());
    output::print_explanations(&explained, global.format)?;
    match explained.iter().filter(|cell| cell.has_failed()).count() {
        0 if explained.iter().all(|cell| cell.explanation.is_err()) => {
            Err(Failure::Failed("every cell was skipped".into()))
        }
        0 => Ok(()),
        failed => Err(Failure::Failed(format!(
            "{failed} of {} cells failed",
            explained.len()
        ))),
    }
}

fn with_dropped(mut explanation: Explanation, dropped: &[DroppedShared]) -> Explanation {
    for call in &mut explanation.calls {
        for shared in dropped {
            let files = call
                .accesses
                .iter()
                .filter_map(|access| access.place.file.as_deref());
            if shared.belongs_to(&call.kernel, files)
                && call
                    .unused_shared
                    .iter()
                    .all(|known| known.variable != shared.variable)
            {
                let cause = if shared.is_written {
                    "written but never read"
                } else {
                    "declared but never used"
                };
                call.unused_shared.push(UnusedShared {
                    variable: shared.variable.clone(),
                    bytes: 0,
                    cause: format!(
                        "{cause}, at {}:{}",
                        shared.at.file,
                        shared.at.line.unwrap_or(1)
                    ),
                    cure: "the compiler has dropped it, so use it or remove it".into(),
                });
            }
        }
    }
    explanation
}

async fn measure(
    global: &Global,
    site: Site,
    matrix: &Matrix,
    prepared: &Prepared,
) -> Result<Option<Results>, Failure> {
    let gpus = prepared
        .cells
        .targets
        .iter()
        .filter(|target| !target.is_emulated());
    let targets: Vec<_> = gpus.map(|target| target.name.clone()).collect();
    if targets.is_empty() {
        return Ok(None);
    }
    let draft = Draft::load(Request {
        targets,
        ..matrix.request()
    })?;
    let (channel, run) = run::carry_out(global, site, draft, &Tags::default()).await?;
    let results = runs::fetch(
        &mut connection::client(channel),
        Some(run),
        &mut Default::default(),
    )
    .await?;
    run::require_done(&results.run)?;
    note(format!("The measured times are run {run}."));
    Ok(Some(results))
}
