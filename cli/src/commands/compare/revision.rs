//! `compare --against`: runs the files as they were at a git revision, and as they are now.

use warpfleet_matrix::Request;
use warpfleet_model::{BeforeAfter, Revision};
use warpfleet_results::difference::{Contrast, Side, pair_up};
use warpfleet_submitter::{Draft, Prepared};
use warpfleet_wording::short_commit;

use super::counters::{self, Scope};
use super::interleave::measure_in_rounds;
use super::{differences_of, print_and_judge};
use crate::arguments::{Compare, Tags};
use crate::console::warn_of;
use crate::context::Context;
use crate::execution::{Session, Site};
use crate::failure::Failure;
use crate::git::Export;

pub async fn compare_with_revision(
    context: &Context,
    options: &Compare,
    revision: &str,
) -> Result<(), Failure> {
    let request = Request {
        roots: options.operands.clone(),
        targets: options.targets.clone(),
        axes: options.axes.clone(),
    };
    let current = Draft::load(request.clone())?;
    let export = Export::new(&request.roots, revision)?;
    let baseline = load_baseline(&export, request, revision)?;

    let may_use_gpus = current.plan.may_use_gpus() || baseline.plan.may_use_gpus();
    let mut site = Site::choose(context, may_use_gpus, &options.profiles).await?;
    site.enable_programs(context, &current.plan, &options.programs)?;
    site.enable_programs(context, &baseline.plan, &options.programs)?;
    warn_of(&current.plan.guess_warnings());
    let after = site.prepare(current)?;
    let before = prepare_baseline(&site, baseline, &export, revision)?;

    let name = baseline_name(revision, &export.commit);
    let mut session = Session::open(context, site).await?;
    let outcome = run_and_compare(
        context,
        options,
        &mut session,
        BeforeAfter { before, after },
        name,
    )
    .await;
    session.close().await?;
    outcome
}

fn load_baseline(export: &Export, request: Request, revision: &str) -> Result<Draft, Failure> {
    let roots: Vec<String> = request
        .roots
        .iter()
        .filter_map(|root| export.counterpart(root))
        .collect();
    if roots.is_empty() {
        return Err(Failure::Failed(format!(
            "none of these files exists at {revision}, so there is nothing to compare"
        )));
    }
    export
        .load(Request { roots, ..request })
        .map_err(|error| export.bad_input(&error.to_string(), revision))
}

fn prepare_baseline(
    site: &Site,
    draft: Draft,
    export: &Export,
    revision: &str,
) -> Result<Prepared, Failure> {
    let mut prepared = site
        .prepare(draft)
        .map_err(|failure| export.bad_input(&failure.to_string(), revision))?;
    export
        .forbid_working_tree(&prepared.files())
        .map_err(|problem| export.bad_input(&problem, revision))?;
    prepared.submission.revision = Some(Revision {
        commit: export.commit.clone(),
        ..Revision::default()
    });
    Ok(prepared)
}

/// Names the baseline as in `origin/main (1a2b3c4d5e)`, or by its commit alone if the user gave a hash.
fn baseline_name(revision: &str, commit: &str) -> String {
    if commit.starts_with(revision) {
        short_commit(commit).into()
    } else {
        format!("{revision} ({})", short_commit(commit))
    }
}

async fn run_and_compare(
    context: &Context,
    options: &Compare,
    session: &mut Session,
    prepared: BeforeAfter<Prepared>,
    baseline_name: String,
) -> Result<(), Failure> {
    let before = session.run(prepared.before, &Tags::default()).await?;
    let after = session.run(prepared.after, &Tags::default()).await?;
    let sides = BeforeAfter {
        before: Side::whole(&before, baseline_name),
        after: Side::whole(&after, "the working tree".into()),
    };

    let mut pairs = pair_up(&sides, Contrast::Runs)?;
    measure_in_rounds(
        session,
        BeforeAfter {
            before: &before,
            after: &after,
        },
        &mut pairs,
    )
    .await?;

    let mut differences = differences_of(options, &sides, pairs);
    let scope = if options.counters {
        Scope::AllCells
    } else {
        Scope::SlowerCells
    };
    counters::count(session, &mut differences, scope).await;
    print_and_judge(context, options, &differences)
}
