//! The questions that a matrix asks, and their answers below the tables.

use crate::harness::*;

const CONFLICTS: &str = "[[benchmark]]
use = 'bank-conflicts'
axes = { fmas = [0], degree = [1, 32], blocks = [15], accesses = [64] }
[benchmark.question]
ask = 'What do conflicts cost?'
targets = ['emulated:gtx-480']
cells.worst = { degree = 32 }
answer = 'they take {worst}, with {worst.shared_bank_conflicts} conflicts.'
reason = 'Banks serve one word at a time.'
";

/// What `run` prints after the line that sums up the run.
fn answers_of(matrix: &str, options: &str) -> String {
    let home = Home::new().with("ask.toml", matrix);
    let mut command = home.command(&format!("run ask.toml {options}"));
    let output = run_to_end(command.env("COLUMNS", "200")).success().stdout;
    let (_tables, answers) = output.split_once(" cells.\n\n").unwrap();
    answers.replace(env!("CARGO_BIN_EXE_warpfleet"), "warpfleet")
}

#[test]
fn an_answer_has_the_figures_of_its_run_on_the_questions_targets() {
    let options = "--target emulated:gtx-480,emulated:a100";
    let home = Home::new().with("ask.toml", CONFLICTS);
    let run = home.json("run ask.toml --target emulated:gtx-480");
    let worst = find_result(&run, "degree=32");
    let time = warpfleet_wording::duration(worst["time_ns"].as_f64().unwrap());

    // 15 blocks of 8 warps make 64 accesses each, and every access has 31 conflicts: 238,080 in all.
    let expected = format!(
        "bank-conflicts: What do conflicts cost?\n\
         - On emulated:gtx-480, they take {time}, with 238k conflicts.\n\
         Banks serve one word at a time.\n\n\
         To see the pictures, run:\n\n    warpfleet dashboard\n"
    );
    assert_eq!(answers_of(CONFLICTS, options), expected);
}

#[test]
fn a_run_without_the_questions_targets_answers_for_its_own() {
    let answers = answers_of(CONFLICTS, "--target emulated:a100 --db my;results.db");
    assert_says(&answers, "- On emulated:a100, they take ");
    assert_says(&answers, "warpfleet dashboard --db 'my;results.db'");
}

#[test]
fn a_missing_or_ambiguous_cell_gives_no_answer_and_no_reason() {
    for (axis, cause) in [
        (
            "degree=1,2",
            "the run has no result for bank-conflicts degree=32",
        ),
        ("fmas=0,20", "2 results match bank-conflicts degree=32"),
    ] {
        let options = format!("--target emulated:gtx-480 --axis {axis}");
        let answers = answers_of(CONFLICTS, &options);
        assert_says(&answers, &format!("there is no answer: {cause}."));
        assert_lacks(&answers, "Banks serve");
    }
}

#[test]
fn a_mistake_in_a_question_is_named_with_its_line() {
    for (right, wrong, message) in [
        (
            "{ degree = 32 }",
            "{ degre = 32 }",
            "ask.toml:7: unknown axis `degre`",
        ),
        ("{worst},", "{wurst},", "ask.toml:8: unknown cell `wurst`"),
        (
            "shared_bank_conflicts",
            "speed",
            "ask.toml:8: unknown metric `speed`",
        ),
        (
            "conflicts} conflicts",
            "conflicts",
            "ask.toml:8: a `{` has no `}`",
        ),
    ] {
        let home = Home::new().with("ask.toml", &CONFLICTS.replace(right, wrong));
        home.run("check ask.toml").expect(2, message);
    }
}
