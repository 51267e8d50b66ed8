//! Makes one alert of all the findings that have the same cause.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use warpfleet_model::{AlertCause, AlertKind, AxesKey, BeforeAfter, Run, Target};
use warpfleet_store::alerts::{NewAlert, NewCell};
use warpfleet_wording::{short_commit, signed_percent};

use super::cause::{self, Cause};
use super::screening::ComparedTargets;
use super::suspect::Past;
use super::verdict::Finding;

/// An alert, and the findings that it was made of.
pub struct Group<'a> {
    pub alert: NewAlert,
    pub findings: Vec<&'a Finding<'a>>,
}

/// `targets` are those of the run.
pub fn group<'a>(
    run: &Run,
    targets: &[Target],
    findings: &'a [Finding<'a>],
    compared: &ComparedTargets,
) -> Vec<Group<'a>> {
    let twins = EmulatedTwins::new(findings, targets);
    let mut by_topic = BTreeMap::<String, Vec<&Finding>>::new();
    for finding in findings {
        by_topic.entry(topic(finding)).or_default().push(finding);
    }

    let mut groups = Vec::new();
    for (topic, mut findings) in by_topic {
        findings.sort_by(|first, second| {
            second
                .times_ns
                .relative_change()
                .total_cmp(&first.times_ns.relative_change())
        });
        let worst = findings[0];
        // The finding with the oldest good result has the widest range of commits, which covers the others'
        // ranges.
        let pasts = findings
            .iter()
            .filter_map(|finding| finding.suspect.past.as_ref());
        let widest_past = pasts.min_by_key(|past| past.last_good_point.at);

        let alert = NewAlert {
            cause: Some(public_cause(&worst.cause)),
            run: Some(run.id),
            schedule: run.schedule.clone(),
            commits: widest_past.map(commit_range).unwrap_or_default(),
            examined: compared_targets_of(&findings, compared),
            cells: findings
                .iter()
                .map(|finding| alert_cell(finding, &twins))
                .collect(),
            ..NewAlert::new(
                &run.project,
                AlertKind::Regression,
                topic,
                statement(worst, widest_past),
            )
        };
        groups.push(Group { alert, findings });
    }
    groups
}

/// Findings with the same topic share an alert, also across runs. Alerts are stored with these texts, so
/// they must not change.
fn topic(finding: &Finding<'_>) -> String {
    let suspect = finding.suspect;
    let anomaly = &suspect.anomaly;
    match &finding.cause {
        Cause::Code => {
            let first_bad = suspect
                .past
                .as_ref()
                .map_or(&suspect.current, |past| &past.first_bad);
            match &first_bad.revision {
                Some(revision) if !revision.dirty => format!("commit {}", revision.commit),
                _ => format!("code of run {}", first_bad.cell.run),
            }
        }
        Cause::Compiler(compilers) => format!("compiler {}", compilers.after),
        Cause::Driver(drivers) => format!("driver {}", drivers.after),
        Cause::Clock(_) => format!("clocks of {}", anomaly.series.identity.target),
        Cause::Gpu => format!("card {}", anomaly.point.source),
        Cause::Unknown => match &anomaly.open_topic {
            Some(topic) => topic.clone(),
            None => format!("run {}", suspect.current.cell.run),
        },
    }
}

fn public_cause(cause: &Cause) -> AlertCause {
    match cause {
        Cause::Code => AlertCause::Code,
        Cause::Compiler(_) | Cause::Driver(_) | Cause::Clock(_) => AlertCause::Environment,
        Cause::Gpu => AlertCause::Gpu,
        Cause::Unknown => AlertCause::Unknown,
    }
}

/// The sentence that names an alert's cause.
fn statement(finding: &Finding<'_>, past: Option<&Past>) -> String {
    match &finding.cause {
        Cause::Code => format!(
            "Cause: the code{}.",
            past.map(where_code_changed).unwrap_or_default()
        ),
        Cause::Compiler(compilers) => environment_statement("compiler", compilers, ""),
        Cause::Driver(drivers) => environment_statement("driver", drivers, ""),
        Cause::Clock(clock) => environment_statement(clock.title, &clock.mhz, " MHz"),
        Cause::Gpu => {
            let card = &finding.suspect.anomaly.point.source;
            match finding.suspect.current.fact("host") {
                Some(host) => format!("Cause: this one GPU, {card} in {host}."),
                None => format!("Cause: this one GPU, {card}."),
            }
        }
        Cause::Unknown => "The cause is unknown.".into(),
    }
}

fn environment_statement(what: &str, values: &BeforeAfter<String>, unit: &str) -> String {
    let BeforeAfter { before, after } = values;
    format!("Cause: the environment; the {what} went from {before} to {after}{unit}.")
}

fn commit_range(past: &Past) -> BeforeAfter<Option<String>> {
    BeforeAfter {
        before: past.last_good_point.commit.clone(),
        after: past
            .first_bad
            .revision
            .as_ref()
            .map(|revision| revision.commit.clone()),
    }
}

/// A phrase that follows "the code", with its comma.
fn where_code_changed(past: &Past) -> String {
    if let Some(revision) = &past.first_bad.revision {
        let after = short_commit(&revision.commit);
        let before = past.last_good_point.commit.as_deref().map(short_commit);
        match before.filter(|&before| before != after) {
            Some(before) if revision.dirty => {
                return format!(", in the commits {before}..{after} or in uncommitted changes");
            }
            Some(before) => return format!(", in the commits {before}..{after}"),
            None if revision.dirty => return format!(", in uncommitted changes to {after}"),
            None => {}
        }
    }
    format!(", which changed with run {}", past.first_bad.cell.run)
}

/// The targets on which the findings' benchmarks were compared with their past. An alert can then name the
/// targets that were checked and did not get slower.
fn compared_targets_of(findings: &[&Finding<'_>], compared: &ComparedTargets) -> BTreeSet<String> {
    let benchmarks: BTreeSet<_> = findings
        .iter()
        .map(|finding| &finding.suspect.anomaly.series.identity.benchmark)
        .collect();
    let targets = benchmarks
        .into_iter()
        .filter_map(|benchmark| compared.get(benchmark));
    targets.flatten().cloned().collect()
}

fn alert_cell(finding: &Finding<'_>, twins: &EmulatedTwins<'_>) -> NewCell {
    let suspect = finding.suspect;
    let mut evidence = finding.evidence.clone();
    evidence.extend(twins.evidence_for(finding));
    NewCell {
        series: suspect.anomaly.series.id,
        source: suspect.anomaly.point.source.clone(),
        result: suspect.current.result,
        earlier_result: suspect
            .past
            .as_ref()
            .and_then(|past| past.last_good_point.result),
        at: suspect.anomaly.point.at,
        times_ns: Some(finding.times_ns),
        is_confirmed: finding.is_confirmed,
        is_of_card: finding.is_of_card,
        evidence,
    }
}

/// A cell, whichever target it ran on.
#[derive(PartialEq, Eq, Hash)]
struct CellKey {
    benchmark: String,
    axes: AxesKey,
}

impl CellKey {
    fn of(finding: &Finding<'_>) -> Self {
        let identity = &finding.suspect.anomaly.series.identity;
        Self {
            benchmark: identity.benchmark.clone(),
            axes: identity.axes.key(),
        }
    }
}

/// The findings on emulated targets. A GPU's result has no counters, so the emulator's counters for the same
/// cell (its twin) are used to explain the GPU's slowdown.
struct EmulatedTwins<'a> {
    by_cell: HashMap<CellKey, Vec<&'a Finding<'a>>>,
    targets: &'a [Target],
}

impl<'a> EmulatedTwins<'a> {
    fn new(findings: &'a [Finding<'a>], targets: &'a [Target]) -> Self {
        let mut by_cell = HashMap::<_, Vec<_>>::new();
        for finding in findings
            .iter()
            .filter(|finding| finding.suspect.is_emulated())
        {
            by_cell
                .entry(CellKey::of(finding))
                .or_default()
                .push(finding);
        }
        Self { by_cell, targets }
    }

    /// Says what moved in the same cell on the profile that is nearest to the finding's GPU.
    fn evidence_for(&self, finding: &Finding<'_>) -> Option<String> {
        if finding.suspect.is_emulated() || finding.suspect.previous_revision().is_none() {
            return None;
        }
        let own_architecture = self.architecture_of(finding);
        let twins = self.by_cell.get(&CellKey::of(finding))?;
        let twin = twins
            .iter()
            .min_by_key(|twin| self.architecture_of(twin).abs_diff(own_architecture))?;

        let target = &twin.suspect.anomaly.series.identity.target;
        let change = signed_percent(twin.times_ns.relative_change());
        let metrics = cause::changed_metrics(twin.suspect)?;
        Some(format!(
            "Its twin on {target} moved too ({change}): {metrics}."
        ))
    }

    fn architecture_of(&self, finding: &Finding<'_>) -> u32 {
        let name = &finding.suspect.anomaly.series.identity.target;
        let target = self.targets.iter().find(|target| target.name == *name);
        target.map_or(0, |target| target.device.compute_capability.number())
    }
}
