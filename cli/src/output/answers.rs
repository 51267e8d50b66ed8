//! Answers a matrix's questions with figures from the run that has just ended.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use warpfleet_matrix::{AnswerPart, Question};
use warpfleet_model::{Axes, Metric, describe_cell};
use warpfleet_results::{Cell, Results};
use warpfleet_wording::{count, duration, rounded};

use super::results::name_with_card;
use super::{Format, print};
use crate::console::printable;

/// One benchmark's cells, by the index of their target.
type CellsByTarget<'a> = BTreeMap<u32, Vec<&'a Cell>>;

/// `picture_command` is the command that shows the same results as charts.
pub fn print_answers(
    results: &Results,
    questions: &[Question],
    picture_command: &str,
    format: Format,
) -> io::Result<()> {
    let mut benchmarks: HashMap<&str, CellsByTarget<'_>> = HashMap::new();
    for cell in &results.cells {
        let by_target = benchmarks.entry(&cell.result.benchmark).or_default();
        by_target.entry(cell.result.target).or_default().push(cell);
    }

    print(|out| {
        for question in questions {
            if let Some(by_target) = benchmarks.get(question.benchmark.as_str()) {
                write_question(out, results, question, by_target, format)?;
            }
        }
        writeln!(out, "\nTo see the pictures, run:\n")?;
        writeln!(out, "    {}", printable(picture_command))
    })
}

fn write_question(
    out: &mut dyn Write,
    results: &Results,
    question: &Question,
    by_target: &CellsByTarget<'_>,
    format: Format,
) -> io::Result<()> {
    let heading = format!("{}: {}", question.benchmark, question.ask);
    writeln!(out, "\n{}", format.prose(&heading))?;

    // With `--target`, the run may lack all of the question's targets. The question is then answered for
    // every target that the run has.
    let has_own_target = by_target
        .keys()
        .any(|&index| question.is_about(&results.targets[index as usize].name));

    let mut is_answered = false;
    for (&index, cells) in by_target {
        let target = &results.targets[index as usize];
        if has_own_target && !question.is_about(&target.name) {
            continue;
        }
        let answer = fill_in_answer(results, question, cells);
        is_answered |= answer.is_ok();
        let sentence = answer.unwrap_or_else(|cause| format!("there is no answer: {cause}."));
        let line = format!("On {}, {sentence}", name_with_card(target));
        writeln!(out, "{}", format.list_item(&line))?;
    }

    // The question's `reason` is fixed text that explains the figures. Without any figures it would read as
    // a finding of this run, so it is left out.
    match &question.reason {
        Some(reason) if is_answered => writeln!(out, "{}", format.prose(reason)),
        _ => Ok(()),
    }
}

/// `cells` are those of the question's benchmark on one target.
fn fill_in_answer(
    results: &Results,
    question: &Question,
    cells: &[&Cell],
) -> Result<String, String> {
    let mut sentence = String::new();
    for part in &question.answer {
        match part {
            AnswerPart::Text(text) => sentence += text,
            AnswerPart::Figure { axes, metric } => {
                let cell = only_cell_with(axes, &question.benchmark, cells)?;
                sentence += &write_figure(results, cell, *metric)?;
            }
        }
    }
    Ok(sentence)
}

fn only_cell_with<'a>(
    axes: &Axes,
    benchmark: &str,
    cells: &[&'a Cell],
) -> Result<&'a Cell, String> {
    let mut matching = cells.to_vec();
    matching.retain(|cell| cell.result.axes.covers(axes));

    let name = describe_cell(benchmark, axes);
    match matching[..] {
        [cell] => Ok(cell),
        [] => Err(format!("the run has no result for {name}")),
        _ => Err(format!("{} results match {name}", matching.len())),
    }
}

fn write_figure(results: &Results, cell: &Cell, metric: Metric) -> Result<String, String> {
    let Some(figure) = results.figure(cell, metric) else {
        let name = describe_cell(&cell.result.benchmark, &cell.result.axes);
        return Err(format!("{name} has no `{}`", metric.name()));
    };
    Ok(match metric {
        Metric::TIME => duration(figure),
        Metric::Derived(_) => rounded(figure),
        Metric::Counter(_) | Metric::Resource(_) => count(figure),
    })
}
