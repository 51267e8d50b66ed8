//! `bisect`: from an alert's range of commits to the one that is to blame.

mod bench;
mod conclusion;
mod search;
mod subject;

use bench::Bench;
use conclusion::Conclusion;
use search::{Finding, Search, Step};
use serde_json::json;
use subject::Subject;
use warpfleet_matrix::number::{counted, short_commit};
use warpfleet_proto::v1;

use super::site::Site;
use crate::arguments::{Bisect, Global};
use crate::failure::Failure;
use crate::output::{self, Format, Listing};
use crate::{connection, note};

fn range(subject: &Subject, options: &Bisect) -> Result<[String; 2], Failure> {
    let alert = &subject.alert;
    let (Some(good), Some(bad)) = (
        options.good.as_ref().or(alert.commit_before.as_ref()),
        options.bad.as_ref().or(alert.commit_after.as_ref()),
    ) else {
        return Err(Failure::BadInput(format!(
            "alert {} has no range of commits; give one with --good and --bad",
            alert.id
        )));
    };
    let [good, bad] = [subject.history.commit(good)?, subject.history.commit(bad)?];
    let [earlier, later] = [&good, &bad].map(|commit| short_commit(commit));
    match subject.history.leads_to(&good, &bad) {
        true => Ok([good.clone(), bad.clone()]),
        false if good == bad => Err(Failure::BadInput(format!(
            "it was fast and is slow at the same commit, {later}, so no commit is to blame"
        ))),
        false => Err(Failure::BadInput(format!(
            "{earlier} is no ancestor of {later}; give a range with --good and --bad"
        ))),
    }
}

pub async fn bisect(global: &Global, options: &Bisect) -> Result<(), Failure> {
    let request = v1::GetBisectionRequest {
        alert: options.alert,
        benchmark: options.benchmark.clone(),
    };
    let answer = global
        .history()
        .await?
        .get_bisection(request)
        .await?
        .into_inner();
    let cause = answer
        .alert
        .as_ref()
        .and_then(|alert| alert.cause.as_deref());
    if let (Some(cause @ ("environment" | "gpu")), None) =
        (cause, options.good.as_ref().or(options.bad.as_ref()))
    {
        return Err(Failure::BadInput(format!(
            "the cause of alert {} is the {cause}, not a commit; --good and --bad search all the same",
            options.alert
        )));
    }
    let mut subject = Subject::new(answer).await?;
    let [good, bad] = range(&subject, options)?;
    let plan = subject.stored_draft()?.plan;
    let site = match global.fleet_url() {
        Some(url) => Site::fleet(global, &url, &options.profiles).await?.0,
        None => Site::machine(plan.may_use_gpus(), &options.profiles)
            .await?
            .equipped(global, &plan, &options.programs)?,
    };
    subject.choose_target(site.targets())?;
    let count = subject.history.line(&good, &bad)?.len() - 1;
    note(format!(
        "Bisecting {} in {}.",
        subject.describe(),
        counted(count, "commit")
    ));

    let mut session = site.open(global).await?;
    let mut search = Search::new(Bench::new(&subject, &mut session));
    let found = search.run([good, bad]).await;
    let steps = search.steps;
    let (channel, (finding, whole)) = (session.close().await?, found?);
    let Conclusion { blamed, sentence } = Conclusion::new(&subject, &finding, &whole, &steps)?;
    let request = v1::RecordBisectionRequest {
        alert: options.alert,
        commit: blamed,
        note: sentence.clone(),
    };
    let recorded = connection::history(channel).record_bisection(request).await;
    print(global.format, options.alert, &finding, &steps, &sentence)?;
    recorded?;
    match finding.commits.len() {
        1 => Ok(()),
        _ => Err(Failure::Failed(
            "commits that cannot be measured hide the one that is to blame".into(),
        )),
    }
}

fn print(
    format: Format,
    alert: i64,
    finding: &Finding,
    steps: &[Step],
    sentence: &str,
) -> std::io::Result<()> {
    let record = |Step {
                      commit,
                      verdict,
                      time_ns,
                      best,
                      rounds,
                      reason,
                  }: &Step| json!({"commit": commit, "verdict": verdict.to_string(), "time_ns": time_ns, "best": best, "rounds": rounds, "reason": reason});
    let records = Vec::from_iter(steps.iter().map(record));
    if format == Format::Json {
        let candidates = &finding.commits;
        let (commit, step) = (candidates.len() == 1)
            .then(|| (&candidates[0], finding.step))
            .unzip();
        let [before_ns, after_ns] = [0, 1].map(|side| step.map(|step| step.times_ns[side]));
        return output::print_json(&json!({
            "alert": alert, "commit": commit, "candidates": candidates, "before_ns": before_ns, "after_ns": after_ns,
            "change": step.map(|step| step.change()), "summary": sentence, "steps": records,
        }));
    }
    Listing {
        name: "steps",
        columns: &["commit", "verdict", "time_ns", "best", "rounds", "reason"],
        records,
        if_empty: "",
    }
    .print(format)?;
    if format == Format::Csv {
        Ok(())
    } else {
        output::print(|out| writeln!(out, "\n{}", format.prose(sentence)))
    }
}
