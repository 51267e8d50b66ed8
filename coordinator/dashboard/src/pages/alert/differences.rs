//! What differs between the last good result of an alert's first cell and its bad one.

use std::collections::BTreeSet;

use maud::{Markup, html};
use serde::Serialize;
use warpfleet_model::BeforeAfter;
use warpfleet_store::provenance::Provenance;
use warpfleet_store::{Connection, SqlResult};

use crate::html::url;
use crate::kernel::{Files, StoredKernel};
use crate::parts::source;
use crate::problem::Problem;
use crate::view::{Column, Field, View};

/// These facts are not compared: they vary from one result to the next, or only repeat what the
/// diff of the files shows.
const IGNORED_FACTS: [&str; 5] = [
    "temperature_c",
    "power_w",
    "attempts",
    "kernel_hash",
    "source_hash",
];

#[derive(Serialize)]
struct ChangedFact<'a> {
    fact: &'a str,
    before: Option<&'a str>,
    after: Option<&'a str>,
}

/// Without a good result nothing is shown, but the empty table of facts can still be exported.
pub fn section(
    connection: &Connection,
    view: &View,
    last_good: Option<&Provenance>,
    bad: &Provenance,
    bad_kernel: Option<&StoredKernel>,
) -> Result<Markup, Problem> {
    let Some(good) = last_good else {
        return fact_table(view, &[]);
    };

    let files = stored_files(connection, good, bad_kernel)?;
    let facts = changed_facts(good, bad);
    Ok(html! {
        h2 { "What differs" }
        p.muted {
            "Between the "
            a href=(url::result(good.key())) { "last good result" }
            " of the first cell and the "
            a href=(url::result(bad.key())) { (if bad.outcome.is_ok() { "slow one" } else { "one without a time" }) }
            "."
        }
        h3 { (if bad.is_of_program { "In the program" } else { "In the kernel" }) }
        @match files {
            Some(files) if files.before != files.after => (source::diffs(&files)),
            _ => p { (without_differing_files(good, bad)) },
        }
        h3 { "In the environment" }
        @if facts.is_empty() {
            p { "Nothing that is recorded." }
        }
        (fact_table(view, &facts)?)
    })
}

/// Returns `None` unless the launches of both results can be rebuilt.
fn stored_files(
    connection: &Connection,
    good: &Provenance,
    bad_kernel: Option<&StoredKernel>,
) -> SqlResult<Option<BeforeAfter<Files>>> {
    let Some(bad_kernel) = bad_kernel else {
        return Ok(None);
    };
    let Ok(good_kernel) = StoredKernel::load(connection, good.cell) else {
        return Ok(None);
    };
    Ok(Some(BeforeAfter {
        before: good_kernel.sources_and_benchmark_file(connection)?,
        after: bad_kernel.sources_and_benchmark_file(connection)?,
    }))
}

/// What can be said about the code when there is no diff to show.
fn without_differing_files(good: &Provenance, bad: &Provenance) -> &'static str {
    if good.launch_hash == bad.launch_hash {
        "Nothing: the launch is the same, bit for bit."
    } else if bad.is_of_program {
        "Its source differs. Its benchmark file is the same."
    } else {
        "The launch differs, but none of the files that were stored with it does."
    }
}

fn changed_facts<'a>(good: &'a Provenance, bad: &'a Provenance) -> Vec<ChangedFact<'a>> {
    let all_facts = good.environment.iter().chain(bad.environment.iter());
    let names: BTreeSet<&str> = all_facts.map(|(name, _)| name).collect();

    let mut changed = Vec::new();
    for fact in names {
        let before = good.fact(fact);
        let after = bad.fact(fact);
        if before != after && !IGNORED_FACTS.contains(&fact) {
            changed.push(ChangedFact {
                fact,
                before,
                after,
            });
        }
    }
    changed
}

fn fact_table(view: &View, facts: &[ChangedFact<'_>]) -> Result<Markup, Problem> {
    let columns: &[Column<ChangedFact<'_>>] = &[
        Column::new("Fact", "fact", |row| Field::text(row.fact)),
        Column::new("Before", "before", |row| Field::optional_text(row.before)),
        Column::new("After", "after", |row| Field::optional_text(row.after)),
    ];
    view.table("environment", columns, facts)
}
