//! A program's rows and failures, and how they are tracked.

use serde_json::json;

use crate::harness::*;

const SORT_SOURCE: &str = include_str!("../../../../examples/programs/google-benchmark/sort.cc");
const SORT_BENCHMARK: &str =
    include_str!("../../../../examples/programs/google-benchmark/sort.toml");

/// Reports its argument and its variable as axes, and then three times under the program's own name.
const ECHO_AXES: &str = r#"name = "p"
command = ["sh", "-c", 'printf "benchmark,axis.got,time_ns\nword,%s,1\nvariable,%s,2\np,,3\np,,5\np,,9\n" "$1" "${{V}}"', "sh", "{x}"]
env = { V = "<{x}>" }
axes = { x = ["a b; $(exit 1)", 7] }"#;

#[test]
#[ignore = "needs bubblewrap"]
fn each_row_is_a_result_and_axes_arrive_as_they_are() {
    let home = Home::new().with("p.toml", ECHO_AXES);

    let run = home.json(&format!("run p.toml {ON_THIS_HOST},emulated:a100 --track"));

    let code = "a b; $(exit 1)";
    assert_eq!(
        pick(&run["results"], &["benchmark", "axes", "time_ns", "method"]),
        json!([
            ["p/word", {"x": code, "got": code}, 1.0, "program"],
            ["p/variable", {"x": code, "got": "<a b; $(exit 1)>"}, 2.0, "program"],
            ["p", {"x": code}, 5.0, "program"],
            ["p", {"x": code}, null, "program"],
            ["p/word", {"x": 7, "got": 7}, 1.0, "program"],
            ["p/variable", {"x": 7, "got": "<7>"}, 2.0, "program"],
            ["p", {"x": 7}, 5.0, "program"],
            ["p", {"x": 7}, null, "program"],
        ])
    );
    assert_eq!(fields(&run, &["cells", "ok", "skipped"]), json!([4, 2, 2]));
    assert_eq!(items(&home.json("history p")["history"]).len(), 6);

    let site = Site::of_file(&home);
    let second_row = &site.table("/runs/1", "results")[1];
    assert_eq!(second_row["url"], "/runs/1/cells/0/1");
    assert_says(site.page("/runs/1/cells/0/1"), "as its program timed it");
    assert_says(site.page("/architectures?benchmark=p/word"), "Figures");
}

struct Failure {
    script: &'static str,
    settings: &'static str,
    code: &'static str,
    reason: &'static str,
    log: &'static str,
}

const FAILURES: [Failure; 7] = [
    Failure {
        script: "",
        settings: r"build = ['sh', '-c', 'seq 100; echo \\033[31m\<b\> >&2; exit 2']",
        code: "build_failed",
        reason: "`sh` ended with status 2",
        log: "100\n<b>",
    },
    Failure {
        script: "echo a,1,5; echo oops >&2; kill -SEGV $$",
        settings: "",
        code: "program_failed",
        reason: "signal 11 (SIGSEGV)",
        log: "a,1,5\noops",
    },
    Failure {
        script: "echo a,1,fast,",
        settings: "",
        code: "bad_output",
        reason: "line 2",
        log: "a,1,fast",
    },
    Failure {
        script: "echo said",
        settings: "output = 'out.json'",
        code: "bad_output",
        reason: "wrote no plain file out.json",
        log: "said",
    },
    Failure {
        script: "echo a,2,5,",
        settings: "axes = { size = [1] }",
        code: "bad_output",
        reason: "another `size` than its cell",
        log: "",
    },
    Failure {
        script: "seq -f a,%g,5, 10001",
        settings: "",
        code: "bad_output",
        reason: "10000 rows",
        log: "",
    },
    Failure {
        script: "",
        settings: "build = ['no-such-tool']",
        code: "build_failed",
        reason: "cannot be started",
        log: "no-such-tool",
    },
];

#[test]
#[ignore = "needs bubblewrap"]
fn a_failure_shows_its_reason_and_the_end_of_its_log() {
    let home = Home::new();

    for failure in FAILURES {
        home.write_program_with(failure.script, failure.settings);
        let result = home.run_failing_program("");

        assert_eq!(result["reason_code"], failure.code, "{result}");
        assert_says(&result["reason"], failure.reason);
        assert_says(result["log"].as_str().unwrap_or_default(), failure.log);
    }

    assert_says(home.run("results 1").stdout, "  | 100\n  | <b>\n");
    let page = Site::of_file(&home).page("/runs/1/cells/0");
    assert_says(page, "100\n&lt;b&gt;</pre>");
}

fn track_script(home: &Home, script: &str) -> Ended {
    home.write_program(script);
    home.run(&track_program())
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_or_a_row_that_newly_fails_alerts_until_it_is_mended() {
    let home = Home::new();
    track_script(&home, "echo a,1,5,; echo b,1,5,; echo c,1,,skipped").success();

    let failed = "Alert 1 (open): p has no result on host:box. It newly fails: program failed.";
    track_script(&home, "exit 1").expect(1, failed);
    track_script(&home, "echo a,1,5,; echo b,1,,failed")
        .expect(1, "Alert 2 (open): p/b size=1 has no result");
    track_script(&home, "echo a,1,5,; echo b,1,5,").expect(0, "Alert 2 (recovered)");

    let states = pick(&home.json("alerts --all")["alerts"], &["state"]);
    assert_eq!(states, json!([["recovered"], ["recovered"]]));
}

/// Commits and tracks a program with five rows of this time, and one row that never changes.
fn track_five_rows(home: &Home, time_ns: u32) -> Ended {
    home.write_program(&format!("seq -f a,%g,{time_ns}, 5; echo b,1,40,"));
    home.commit();
    home.succeed(&track_program())
}

#[test]
#[ignore = "needs bubblewrap"]
fn slower_rows_are_confirmed_in_shared_runs_and_compared_like_any_cells() {
    let home = Home::new();
    track_five_rows(&home, 20);

    assert_says(
        track_five_rows(&home, 30).stderr,
        "p/a size=1 is 50% slower on host:box (one of 5 cells on 1 target). Cause: the code",
    );
    assert_says(
        &home.json("alerts show 1")["evidence"],
        "Beside the previous revision: 30.0 ns against 20.0 ns",
    );
    assert_eq!(home.json("status 3")["cells"], 6);

    let slower = "5 of 6 cells got slower";
    let of_runs = home.run_as_json("compare 1 2").expect(3, slower).json();
    assert_eq!(of_runs["cells"][0]["rounds"], 0);

    let against_parent = format!("compare p.toml --against HEAD~ {ON_THIS_HOST}");
    let of_revisions = home.run_as_json(&against_parent).expect(3, slower).json();
    assert_eq!(of_revisions["cells"][0]["rounds"], 10);
    assert_eq!(home.json("runs")["runs"][0]["cells"], 20);
}

#[test]
#[ignore = "needs bubblewrap and Google Benchmark"]
fn the_example_continues_an_imported_history_if_it_has_no_prefix() {
    let old_rows = "time,benchmark,axis.n,target,method,time_ns\n\
                    2026-01-01,stable,16384,host:box,google-benchmark,1e9";
    let home = Home::new()
        .with("old.csv", old_rows)
        .with("sort/sort.cc", SORT_SOURCE)
        .with("sort/sort.toml", &format!("prefix = ''\n{SORT_BENCHMARK}"));
    home.json("import old.csv");

    let run = home.json(&format!("run sort/sort.toml {ON_THIS_HOST} --track"));

    assert_eq!(column(&run, "status"), ["ok"; 4]);
    let history = &home.json("history stable --axis n=16384")["history"];
    assert_eq!(pick(history, &["run"]), json!([[null], [1]]));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_misspelt_axis_fails_the_cell() {
    let home = Home::new();
    let mut reasons = Vec::new();
    for setting in [
        "tuning = ['sise']",
        "earlier_axes = { Mode = 1 }",
        "slowdown_across = ['x']",
    ] {
        home.write_program_with(
            "echo a,1,5,",
            &format!("axes = {{ mode = [1] }}\n{setting}"),
        );
        reasons.push(string(&home.run_failing_program("")["reason"]).to_owned());
    }

    insta::assert_snapshot!(reasons.join("\n"), @r"
    `tuning` names `sise`, which is no axis of the cell or of its rows; did you mean `size`?
    `earlier_axes` names `Mode`, which is no axis of the cell or of its rows; did you mean `mode`?
    `slowdown_across` names `x`, which is no axis of the cell or of its rows
    ");
}
