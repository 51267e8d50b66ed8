//! `compare`: gets the two sides, and judges what lies between them.

use std::collections::HashMap;

use indexmap::IndexMap;
use warpfleet_matrix::number::{counted, short_commit};
use warpfleet_matrix::{AxisFilter, Request, describe_cell, matches_target};
use warpfleet_proto::v1;
use warpfleet_results::difference::{Differences, Pair, Side, Verdict, pair_up};
use warpfleet_results::{Cell, Pool, Results};
use warpfleet_submitter::{Draft, Prepared};

use super::run::require_done;
use super::runs::fetch;
use super::site::{Session, Site};
use crate::arguments::{Between, Compare, Global, Tags};
use crate::failure::Failure;
use crate::git::Export;
use crate::{destination, note, output};

/// Each in a new process, with the revisions taking turns at going first.
const ROUNDS: u32 = 10;

pub async fn compare(global: &Global, options: &Compare) -> Result<(), Failure> {
    if let Some(path) = &options.junit {
        destination::JUNIT.require_replaceable(global, path)?;
    }
    if let Some(revision) = &options.against {
        return against(global, options, revision).await;
    }
    let usage =
        || Failure::BadInput("name two runs, one run and --between, or files and --against".into());
    let ids = options
        .operands
        .iter()
        .map(|run| run.parse().map_err(|_| usage()))
        .collect::<Result<Vec<i64>, _>>()?;
    if ids.len() != if options.between.is_some() { 1 } else { 2 } {
        return Err(usage());
    }
    let axes = options
        .axes
        .iter()
        .map(|axis| AxisFilter::parse(axis))
        .collect::<Result<Vec<_>, _>>()?;
    let mut client = global.client().await?;
    let mut runs = Vec::new();
    let mut pool = Pool::default();
    for id in ids {
        let mut results = fetch(&mut client, Some(id), &mut pool).await?;
        let is_wanted = |cell: &Cell| {
            let is_target = |pattern: &String| {
                matches_target(pattern, &results.targets[cell.result.target as usize].name)
            };
            (options.targets.is_empty() || options.targets.iter().any(is_target))
                && axes.iter().all(|axis| axis.admits(&cell.axes))
        };
        results.cells.retain(is_wanted);
        runs.push(results);
    }
    drop(pool);
    let sides = match &options.between {
        Some(between) => within(&runs[0], between)?,
        None => [0, 1].map(|side| Side::whole(&runs[side], format!("run {}", runs[side].run.id))),
    };
    let pairs = pair_up(
        &sides,
        options
            .between
            .as_ref()
            .map(|between| between.name.as_str()),
    )?;
    conclude(
        global,
        options,
        &Differences::new(&sides, pairs, options.threshold),
    )
}

fn within<'a>(
    results: &'a Results,
    Between { name, values }: &Between,
) -> Result<[Side<'a>; 2], Failure> {
    let side = |value: &String| {
        let (filter, mut side) = (
            AxisFilter::parse(&format!("{name}={value}"))?,
            Side::whole(results, format!("{name}={value}")),
        );
        if name == "target" {
            side.name.clone_from(value);
            side.cells
                .retain(|cell| matches_target(value, &results.target_of(cell).name));
        } else {
            side.cells.retain(|cell| filter.admits(&cell.axes));
        }
        let missing = || {
            Failure::BadInput(format!(
                "run {} has no cell with {name}={value}",
                results.run.id
            ))
        };
        if side.cells.is_empty() {
            Err(missing())
        } else {
            Ok(side)
        }
    };
    Ok([side(&values[0])?, side(&values[1])?])
}

async fn against(global: &Global, options: &Compare, revision: &str) -> Result<(), Failure> {
    let request = Request {
        roots: options.operands.clone(),
        targets: options.targets.clone(),
        axes: options.axes.clone(),
    };
    let draft = Draft::load(request.clone())?;
    let export = Export::new(&request.roots, revision)?;
    let of_revision =
        |failure: Failure| Failure::BadInput(export.explain(&failure.to_string(), revision));
    let roots: Vec<_> = request
        .roots
        .iter()
        .filter_map(|root| export.counterpart(root))
        .collect();
    if roots.is_empty() {
        return Err(Failure::Failed(format!(
            "none of these files exists at {revision}, so there is nothing to compare"
        )));
    }
    let earlier = export
        .load(Request { roots, ..request })
        .map_err(|error| of_revision(error.into()))?;
    let site = Site::chosen(
        global,
        draft.plan.may_use_gpus() || earlier.plan.may_use_gpus(),
        &options.profiles,
    )
    .await?;
    let site = site
        .equipped(global, &draft.plan, &options.programs)?
        .equipped(global, &earlier.plan, &options.programs)?;
    let (prepared, mut earlier) = (
        site.prepare(draft)?,
        site.prepare(earlier).map_err(of_revision)?,
    );
    export
        .require_own(&earlier.files())
        .map_err(|leak| of_revision(Failure::BadInput(leak)))?;
    earlier.submission.revision = Some(v1::Revision {
        commit: export.commit.clone(),
        ..Default::default()
    });
    let commit = short_commit(&export.commit);
    let name = if export.commit.starts_with(revision) {
        commit.into()
    } else {
        format!("{revision} ({commit})")
    };

    let mut session = site.open(global).await?;
    let runs = run_both(&mut session, [earlier, prepared]).await;
    let compared = async {
        let runs = runs?;
        let sides = [
            Side::whole(&runs[0], name),
            Side::whole(&runs[1], "the working tree".into()),
        ];
        let mut pairs = pair_up(&sides, None)?;
        interleave(&mut session, &sides, &mut pairs).await?;
        conclude(
            global,
            options,
            &Differences::new(&sides, pairs, options.threshold),
        )
    };
    let compared = compared.await;
    session.close().await?;
    compared
}

async fn run_both(session: &mut Session, both: [Prepared; 2]) -> Result<Vec<Results>, Failure> {
    let mut runs = Vec::new();
    for prepared in both {
        let run = session.run(prepared, &Tags::default()).await?;
        runs.push(session.results(run).await?);
    }
    Ok(runs)
}

/// Measures the two cells of each pair that is not emulated again, one right after the other on one card or host.
async fn interleave(
    session: &mut Session,
    sides: &[Side<'_>; 2],
    pairs: &mut [Pair<'_>],
) -> Result<(), Failure> {
    // The rows of a program share their cells.
    let mut duels = IndexMap::<_, Vec<_>>::new();
    for (index, pair) in pairs.iter().enumerate() {
        let Some((both, measurements)) = pair.both().zip(pair.measurements()) else {
            continue;
        };
        if !sides[1].results.target_of(both[1]).is_emulated() {
            let uuid = measurements[1].environment.get("uuid");
            duels
                .entry((both.map(|cell| cell.result.cell), uuid))
                .or_default()
                .push((index, both));
        }
    }
    let (mut cells, mut numbers) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        for ((both, uuid), members) in &duels {
            let (first, turn) = (cells.len() as u32, round % 2);
            numbers.push((members, [first + turn, first + 1 - turn]));
            cells.extend(
                [turn as usize, 1 - turn as usize].map(|side| v1::RepeatedCell {
                    run: sides[side].results.run.id,
                    cell: both[side],
                    uuid: uuid.map(ToString::to_string),
                    round,
                }),
            );
        }
    }
    if cells.is_empty() {
        return Ok(());
    }
    note(format!(
        "Measuring {} in {ROUNDS} interleaved rounds.",
        counted(duels.len(), "cell")
    ));
    let name = format!(
        "runs {} and {} interleaved",
        sides[0].results.run.id, sides[1].results.run.id
    );
    let results = session.repeat(name, cells).await?;
    let key =
        |number: u32, cell: &Cell| (number, describe_cell(&cell.result.benchmark, &cell.axes));
    let times_ns: HashMap<_, _> = results
        .cells
        .iter()
        .filter_map(|cell| Some((key(cell.result.cell, cell), cell.time_ns()?)))
        .collect();
    for (&(index, both), numbers) in numbers
        .into_iter()
        .flat_map(|(members, numbers)| members.iter().map(move |member| (member, numbers)))
    {
        let [before, after] =
            [0, 1].map(|side| times_ns.get(&key(numbers[side], both[side])).copied());
        let lost = || {
            let reason = results
                .cells
                .iter()
                .filter(|cell| numbers.contains(&cell.result.cell))
                .find_map(|cell| cell.outcome.reason());
            let why = reason.map_or("its row was missing", |reason| &reason.text);
            Failure::Failed(format!(
                "a cell that had run failed in run {}: {why}",
                results.run.id
            ))
        };
        pairs[index]
            .rounds_ns
            .push(before.zip(after).ok_or_else(lost)?.into());
    }
    Ok(())
}

fn conclude(
    global: &Global,
    options: &Compare,
    differences: &Differences<'_>,
) -> Result<(), Failure> {
    match output::print_differences(differences, global.format).map_err(Failure::from) {
        Ok(()) | Err(Failure::OutputClosed) => {}
        Err(failure) => return Err(failure),
    }
    if let Some(path) = &options.junit {
        destination::JUNIT.write(global, path, |file| output::write_junit(file, differences))?;
    }
    let (compared, slower) = (differences.compared(), differences.count(Verdict::Slower));
    // What a run lacks may be what got slower.
    differences
        .sides
        .iter()
        .try_for_each(|side| require_done(&side.results.run))?;
    match differences.count(Verdict::NewlyFails) + differences.count(Verdict::NewlySkipped) {
        lost @ 1.. => Err(Failure::Failed(format!(
            "{} newly failed or got skipped",
            counted(lost, "cell")
        ))),
        _ if compared == 0 => Err(Failure::Failed(
            "no cell has a time on both sides, so nothing was compared".into(),
        )),
        _ if slower > 0 => Err(Failure::Regression(format!(
            "{slower} of {} got slower",
            counted(compared, "cell")
        ))),
        _ => Ok(()),
    }
}
