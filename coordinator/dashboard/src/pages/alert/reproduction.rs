//! The commands that reproduce an alert's first cell, and that find the commit to blame.

use std::borrow::Cow;

use maud::{Markup, html};
use warpfleet_model::{Alert, AlertCause, EMULATED_PREFIX, Method, Target};
use warpfleet_store::provenance::Provenance;
use warpfleet_wording::short_commit;

use crate::explainer::Explainer;
use crate::html::values;
use crate::kernel::StoredKernel;

/// `result` is the one that put the cell into the alert.
pub fn section(
    alert: &Alert,
    kernel: &StoredKernel,
    result: &Provenance,
    explainer: &dyn Explainer,
) -> Markup {
    let good_commit = match alert.cause {
        Some(AlertCause::Code) => alert.commit_before.as_deref(),
        _ => None,
    };
    let can_bisect = good_commit.is_some()
        && alert.commit_before != alert.commit_after
        && alert.bisected_commit.is_none();

    // If a program has its own repository, the commits belong to that repository. They then say
    // nothing about the checkout of the benchmark file, in which the command runs.
    let has_own_repository = result.fact("commit").is_some();
    let baseline = good_commit.filter(|_| !has_own_repository);
    let revision = result.revision.as_ref().filter(|_| !has_own_repository);

    let host = result.fact("host").filter(|_| !kernel.target.is_emulated());
    let permission = if kernel.resolved.method == Method::Program {
        " --allow-programs"
    } else {
        ""
    };

    html! {
        h2 { "Reproduce it" }
        p.muted {
            "In the folder that the run was submitted from"
            @if let Some(revision) = revision {
                ", at " (values::commit(&revision.commit))
                @if revision.dirty { " with its uncommitted changes" }
            }
            @if let Some(host) = host {
                ", on " (host) " or with " code { "--coordinator" }
            }
            @if is_custom_profile(&kernel.target, explainer) {
                ", with " code { "--profile" } " and the file of this profile"
            }
            ":"
        }
        pre #reproduce {
            code { (command(alert, kernel, baseline)) (permission) }
        }
        @if can_bisect {
            p.muted { "To find the one commit:" }
            pre {
                code { "warpfleet bisect " (alert.id) (permission) }
            }
        }
    }
}

/// Whether the target is an emulated profile that is not built in.
fn is_custom_profile(target: &Target, explainer: &dyn Explainer) -> bool {
    match target.name.strip_prefix(EMULATED_PREFIX) {
        Some(profile) => profile != explainer.profile_for(target),
        None => false,
    }
}

/// The command compares the cell with the `baseline` commit if there is one, and otherwise just
/// runs it.
fn command(alert: &Alert, kernel: &StoredKernel, baseline: Option<&str>) -> String {
    let benchmark = quote(kernel.benchmark_argument());
    let mut command = match baseline {
        Some(commit) => format!(
            "warpfleet compare {benchmark} --against {}",
            quote(short_commit(commit))
        ),
        None => format!("warpfleet run {benchmark}"),
    };
    command += &format!(" --target {}", quote(&kernel.target.name));

    let tuning_values = alert
        .cells
        .first()
        .and_then(|cell| cell.best_after.as_ref());
    for (axis, value) in &kernel.resolved.axes {
        // The fastest configuration may have changed, so a tuning axis keeps all of its values.
        if tuning_values.is_some_and(|values| values.contains_key(axis)) {
            continue;
        }
        // `--axis` would split a value at its commas, so such an axis keeps the file's values.
        let setting = format!("{axis}={value}");
        if !setting.contains(',') {
            command += &format!(" --axis {}", quote(&setting));
        }
    }
    command
}

/// Quotes a word for a shell. `shlex` alone would also quote harmless words such as `n=4`.
fn quote(word: &str) -> Cow<'_, str> {
    let is_harmless = word
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "-_=:./".contains(character));
    if is_harmless {
        word.into()
    } else {
        shlex::try_quote(word).unwrap_or_default()
    }
}
