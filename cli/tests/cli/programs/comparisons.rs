//! `compare` fails if a program loses a row, but not if cells were left out on purpose.

use serde_json::json;

use crate::harness::*;

const SETTINGS: &str = "axes = { n = [1, 2] }\nenv = { N = '{n}' }";
const BOTH_ROWS: &str = "echo a,1,5,; echo b,1,5,";

fn home_with_baseline() -> Home {
    let home = Home::new();
    home.write_program_with(BOTH_ROWS, SETTINGS);
    home.commit();
    home.run_program();
    home
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_lost_row_fails_every_form_of_comparison_and_is_named_in_every_format() {
    let home = home_with_baseline();
    home.write_program_with("echo a,1,5,; test $N = 2 || echo b,1,5,", SETTINGS);
    home.run_program();

    let complaint = "1 row of the baseline went missing";
    let table = home.run("compare 1 2 --junit out.xml").expect(1, complaint);
    insta::assert_snapshot!(table.stdout, @r"
    verdict  cell     target     before    after      change  remarks
    missing  p/b n=2  host:box  5.00 ns                       its program no
                                                              longer reports it
    same     p/a n=1  host:box  5.00 ns  5.00 ns  0.0% ± 20%
    same     p/b n=1  host:box  5.00 ns  5.00 ns  0.0% ± 20%
    same     p/a n=2  host:box  5.00 ns  5.00 ns  0.0% ± 20%

    Compared 4 cells of run 2 with run 1: 1 missing, 3 same.
    ");
    assert_says(
        home.read("out.xml"),
        "<error message=\"missing, its program",
    );
    assert_says(
        home.run("compare 1 2 --format markdown").stdout,
        "| missing | p/b n=2 |",
    );
    assert_says(
        home.run("compare 1 2 --format csv").stdout,
        "p/b,2,1,host:box,host:box,,false,missing,",
    );
    assert_says(Site::of_file(&home).page("/compare"), "1 missing, 3 same.");

    let against_head = format!("compare p.toml --against HEAD {ON_THIS_HOST}");
    for command in [&against_head, "compare 2 --between n=1,2"] {
        let compared = home.run_as_json(command).expect(1, complaint).json();
        let worst = fields(&compared["cells"][0], &["benchmark", "verdict"]);
        assert_eq!(worst, json!(["p/b", "missing"]), "{command}");
    }

    assert_eq!(
        home.json("compare 1 2 --allow-missing")["verdicts"]["removed"],
        1
    );
    assert_eq!(home.json("compare 1 2 --axis n=1")["verdicts"]["same"], 2);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_narrower_run_loses_no_row_but_another_value_on_a_row_s_axis_does() {
    let home = home_with_baseline();
    home.succeed(&format!("run p.toml {ON_THIS_HOST} --axis n=2"));
    assert_eq!(home.json("compare 1 2")["verdicts"]["removed"], 2);

    home.write_program_with("echo a,2,50,; echo b,2,50,", SETTINGS);
    home.run_program();
    for command in ["compare 1 3", "compare 1 3 --axis size=1"] {
        home.run(command)
            .expect(1, "4 rows of the baseline went missing");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn rows_are_missing_if_their_program_fails_and_its_repair_passes() {
    let home = home_with_baseline();
    home.write_program_with(&format!("test $N = 1 || exit 1; {BOTH_ROWS}"), SETTINGS);
    home.run(&format!("run p.toml {ON_THIS_HOST}"))
        .expect_status(1);

    let summary = "Compared 5 cells of run 2 with run 1: 1 newly fails, 2 missing, 2 same.";
    assert_says(home.run("compare 1 2").expect_status(1).stdout, summary);
    home.succeed("compare 2 1");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_tuned_row_is_missing_only_once_no_configuration_is_left() {
    let home = Home::new();
    for rows in ["echo b,1,5,; echo b,2,6,", "echo b,1,5,", ""] {
        home.write_program_with(&format!("echo a,1,5,; {rows}"), "tuning = ['size']");
        home.run_program();
    }

    assert_eq!(home.json("compare 1 2")["verdicts"]["same"], 2);
    home.run("compare 1 3")
        .expect(1, "1 row of the baseline went missing");
}
