//! `bisect`: narrows an alert's range of commits down to the one that is to blame.

mod conclusion;
mod finding;
mod measurer;
mod report;
mod search;
mod steps;
mod subject;

use warpfleet_model::{Alert, AlertCause, BeforeAfter};
use warpfleet_wording::{counted, short_commit};

use self::conclusion::Conclusion;
use self::measurer::Measurer;
use self::search::Search;
use self::subject::Subject;
use crate::arguments::Bisect;
use crate::console::note;
use crate::context::Context;
use crate::execution::{Session, Site};
use crate::failure::Failure;

pub async fn bisect(context: &Context, options: &Bisect) -> Result<(), Failure> {
    let client = context.client().await?;
    let bisection = client
        .bisection(options.alert, options.benchmark.clone())
        .await?;
    require_code_as_possible_cause(&bisection.alert, options)?;

    let mut subject = Subject::new(bisection).await?;
    let range = commit_range(&subject, options)?;
    let site = choose_site(context, &subject, options).await?;
    subject.choose_target(site.targets())?;
    let commits = subject.history.path(&range.before, &range.after)?.len() - 1;
    note(format!(
        "Bisecting {} in {}.",
        subject.describe(),
        counted(commits, "commit")
    ));

    let mut session = Session::open(context, site).await?;
    let finding = Search::new(Measurer::new(&subject, &mut session), options.check_all)
        .run(range)
        .await;
    let client = session.close().await?;
    let finding = finding?;

    // The finding is printed even if it cannot be recorded.
    let Conclusion {
        blamed_commit,
        summary,
    } = Conclusion::new(&subject, &finding)?;
    let recorded = client
        .record_bisection(options.alert, blamed_commit, summary.clone())
        .await;
    report::print(options.alert, &finding, &summary, context.format)?;
    recorded?;

    if finding.suspects.sole_commit().is_none() {
        return Err(Failure::Failed(
            "commits that cannot be measured hide the one that is to blame".into(),
        ));
    }
    Ok(())
}

fn require_code_as_possible_cause(alert: &Alert, options: &Bisect) -> Result<(), Failure> {
    let has_own_range = options.good.is_some() || options.bad.is_some();
    match &alert.cause {
        Some(cause @ (AlertCause::Environment | AlertCause::Gpu)) if !has_own_range => {
            Err(Failure::BadInput(format!(
                "the cause of alert {} is the {cause}, not a commit; --good and --bad search all the same",
                alert.id
            )))
        }
        _ => Ok(()),
    }
}

/// The commit that was fast, and a later one that is slow.
fn commit_range(subject: &Subject, options: &Bisect) -> Result<BeforeAfter<String>, Failure> {
    let alert = &subject.alert;
    let revisions = BeforeAfter {
        before: options.good.as_ref().or(alert.commit_before.as_ref()),
        after: options.bad.as_ref().or(alert.commit_after.as_ref()),
    };
    let Some(revisions) = revisions.both() else {
        return Err(Failure::BadInput(format!(
            "alert {} has no range of commits; give one with --good and --bad",
            alert.id
        )));
    };

    let good = subject.history.commit(revisions.before)?;
    let bad = subject.history.commit(revisions.after)?;
    if good == bad {
        return Err(Failure::BadInput(format!(
            "it was fast and is slow at the same commit, {}, so no commit is to blame",
            short_commit(&bad)
        )));
    }
    if !subject.history.is_ancestor(&good, &bad) {
        return Err(Failure::BadInput(format!(
            "{} is no ancestor of {}; give a range with --good and --bad",
            short_commit(&good),
            short_commit(&bad)
        )));
    }
    Ok(BeforeAfter {
        before: good,
        after: bad,
    })
}

async fn choose_site(
    context: &Context,
    subject: &Subject,
    options: &Bisect,
) -> Result<Site, Failure> {
    let plan = subject.stored_draft()?.plan;
    let mut site = match context.fleet_url() {
        Some(url) => Site::fleet_at(context, &url, &options.profiles).await?,
        None => Site::machine(plan.may_use_gpus(), &options.profiles).await?,
    };
    site.enable_programs(context, &plan, &options.programs)?;
    Ok(site)
}
