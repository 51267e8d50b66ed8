//! Makes one alert of all findings with one cause.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use warpfleet_matrix::axes_key;
use warpfleet_matrix::number::{short_commit, signed_percent};
use warpfleet_model::Target;
use warpfleet_proto::v1;

use super::cause::{self, Cause};
use super::verdict::Finding;
use crate::store::alerts::{Kind, NewAlert, NewCell};

/// For each benchmark, the targets on which it had a result and a past to hold it against.
pub type Examined = HashMap<String, BTreeSet<String>>;

fn topic(finding: &Finding<'_>) -> String {
    let suspect = finding.suspect;
    let first_bad = suspect
        .past
        .as_ref()
        .map_or(&suspect.now, |past| &past.first_bad);
    match (&finding.cause, &first_bad.revision) {
        (
            Cause::Code,
            Some(v1::Revision {
                commit,
                dirty: false,
                ..
            }),
        ) => format!("commit {commit}"),
        (Cause::Code, _) => format!("code of run {}", first_bad.cell.run),
        (Cause::Compiler { new, .. }, _) => format!("compiler {new}"),
        (Cause::Driver { new, .. }, _) => format!("driver {new}"),
        (Cause::Clock { .. }, _) => format!("clocks of {}", suspect.series.identity.target),
        (Cause::Gpu, _) => format!("card {}", suspect.point.source),
        (Cause::Unknown, _) => suspect
            .open_topic
            .clone()
            .unwrap_or_else(|| format!("run {}", suspect.now.cell.run)),
    }
}

/// The range that holds every finding's own.
fn commits(findings: &[&Finding<'_>]) -> ([Option<String>; 2], String) {
    let pasts = findings
        .iter()
        .filter_map(|finding| finding.suspect.past.as_ref());
    let Some(past) = pasts.min_by_key(|past| &past.last_good.at) else {
        return Default::default();
    };
    let (before, after, run) = (
        past.last_good.commit.as_deref(),
        past.first_bad.revision.as_ref(),
        past.first_bad.cell.run,
    );
    let words = match (
        before.map(short_commit),
        after.map(|after| (short_commit(&after.commit), after.dirty)),
    ) {
        (Some(before), Some((after, false))) if before != after => {
            format!(", in the commits {before}..{after}")
        }
        (Some(before), Some((after, true))) if before != after => {
            format!(", in the commits {before}..{after} or in uncommitted changes")
        }
        (_, Some((after, true))) => format!(", in uncommitted changes to {after}"),
        _ => format!(", which changed with run {run}"),
    };
    (
        [
            before.map(Into::into),
            after.map(|after| after.commit.clone()),
        ],
        words,
    )
}

/// The public name of the cause, and a sentence.
fn statement(finding: &Finding<'_>, commits: &str) -> (&'static str, String) {
    let environment = |what: &str, old, new| {
        (
            "environment",
            format!("Cause: the environment; the {what} went from {old} to {new}."),
        )
    };
    match &finding.cause {
        Cause::Code => ("code", format!("Cause: the code{commits}.")),
        Cause::Compiler { old, new } => environment("compiler", old, new.clone()),
        Cause::Driver { old, new } => environment("driver", old, new.clone()),
        Cause::Clock { name, old, new } => environment(name, old, format!("{new} MHz")),
        Cause::Gpu => {
            let host = finding
                .suspect
                .now
                .fact("host")
                .map(|host| format!(" in {host}"))
                .unwrap_or_default();
            (
                "gpu",
                format!(
                    "Cause: this one GPU, {}{host}.",
                    finding.suspect.point.source
                ),
            )
        }
        Cause::Unknown => ("unknown", "The cause is unknown.".into()),
    }
}

fn cell_key(finding: &Finding<'_>) -> (String, String) {
    let identity = &finding.suspect.series.identity;
    (identity.benchmark.clone(), axes_key(&identity.axes))
}

fn growth(finding: &Finding<'_>) -> f64 {
    finding.times_ns[1] / finding.times_ns[0] - 1.0
}

/// What moved in the same cell on the profile that is nearest to the finding's GPU.
fn twin(finding: &Finding<'_>, twins: &[&Finding<'_>], targets: &[Target]) -> Option<String> {
    let generation = |finding: &Finding<'_>| {
        let target = targets
            .iter()
            .find(|target| target.name == finding.suspect.series.identity.target);
        target.map_or(0, |target| target.device.compute_capability.number())
    };
    let twin = twins
        .iter()
        .min_by_key(|twin| generation(twin).abs_diff(generation(finding)))?;
    let (target, growth) = (
        &twin.suspect.series.identity.target,
        signed_percent(growth(twin)),
    );
    Some(format!(
        "Its twin on {target} moved too ({growth}): {}.",
        cause::moved(twin.suspect)?
    ))
}

/// Each with the findings that it was made of.
pub fn alerts<'a>(
    run: &v1::Run,
    findings: &'a [Finding<'a>],
    examined: &Examined,
    targets: &[Target],
) -> Vec<(NewAlert, Vec<&'a Finding<'a>>)> {
    let (mut groups, mut emulated) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for finding in findings {
        groups.entry(topic(finding)).or_default().push(finding);
        if finding.suspect.series.is_emulated() {
            emulated.entry(cell_key(finding)).or_default().push(finding);
        }
    }
    let cell = |finding: &&Finding<'_>| {
        let suspect = finding.suspect;
        let has_twins = !suspect.series.is_emulated() && suspect.previous_revision().is_some();
        let twins = emulated.get(&cell_key(finding)).filter(|_| has_twins);
        NewCell {
            series: suspect.series.id,
            source: suspect.point.source.clone(),
            result: suspect.now.result,
            earlier_result: suspect.past.as_ref().and_then(|past| past.last_good.result),
            at: suspect.point.at.clone(),
            times_ns: Some(finding.times_ns),
            is_confirmed: finding.is_confirmed,
            is_of_card: finding.is_of_card,
            evidence: finding
                .evidence
                .iter()
                .cloned()
                .chain(twins.and_then(|twins| twin(finding, twins, targets)))
                .collect(),
        }
    };
    let alert = |(topic, mut findings): (String, Vec<&'a Finding<'a>>)| {
        findings.sort_by(|a, b| growth(b).total_cmp(&growth(a)));
        let (commits, words) = commits(&findings);
        let ((cause, statement), cells) = (
            statement(findings[0], &words),
            Vec::from_iter(findings.iter().map(cell)),
        );
        let benchmarks = BTreeSet::from_iter(
            findings
                .iter()
                .map(|finding| &finding.suspect.series.identity.benchmark),
        );
        let alert = NewAlert {
            cause: Some(cause),
            run: Some(run.id),
            schedule: run.schedule.clone(),
            commits,
            examined: benchmarks
                .into_iter()
                .filter_map(|benchmark| examined.get(benchmark))
                .flatten()
                .cloned()
                .collect(),
            cells,
            ..NewAlert::new(&run.project, Kind::Regression, topic, statement)
        };
        (alert, findings)
    };
    groups.into_iter().map(alert).collect()
}
