//! Which series other tools' files land in, over several files and several commands.

use serde_json::{Value, json};

use crate::harness::*;

fn nvbench_file(program: &str, benchmark: &str, seconds: &str) -> String {
    let summary =
        json!({"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": seconds}]});
    let file = json!({
        "meta": {"argv": [program]},
        "devices": [{"id": 0, "name": "Tesla T4"}],
        "benchmarks": [{"name": benchmark, "states": [{"device": 0, "summaries": [summary]}]}],
    });
    file.to_string()
}

fn points(home: &Home) -> Value {
    pick(&home.json("history")["history"], &["benchmark", "time_ns"])
}

#[test]
fn programs_that_call_their_benchmark_base_get_a_series_each() {
    let home = Home::new()
        .with("sum.json", &nvbench_file("job-1/bench.sum", "base", "1e-9"))
        .with(
            "sort.json",
            &nvbench_file("job-1/bench.sort", "base", "9e-9"),
        )
        .with(
            "later.json",
            &nvbench_file("job-2/bench.sum", "base", "2e-9"),
        );

    home.succeed("import sum.json sort.json --time 2026-03-02");
    home.succeed("import later.json --time 2026-03-03");

    assert_eq!(
        points(&home),
        json!([
            ["bench.sum/base", 1.0],
            ["bench.sum/base", 2.0],
            ["bench.sort/base", 9.0]
        ])
    );
}

#[test]
fn a_second_program_with_any_other_shared_name_needs_a_prefix() {
    let home = Home::new()
        .with("sum.json", &nvbench_file("job-1/sum", "bench", "1e-9"))
        .with("later.json", &nvbench_file("job-2/sum", "bench", "2e-9"))
        .with(
            "renamed.json",
            &nvbench_file("job-3/total", "bench", "3e-9"),
        )
        .with("sort.json", &nvbench_file("job-1/sort", "bench", "9e-9"));
    let clash = "the programs `sum` and `sort` both have a benchmark `bench`";

    home.run("import sum.json sort.json").expect(2, clash);
    home.succeed("import sum.json --time 2026-03-02");
    home.run("import sort.json").expect(2, clash);

    home.succeed("import later.json --time 2026-03-03");
    home.succeed("import renamed.json --time 2026-03-04 --prefix=");
    home.succeed("import renamed.json --time 2026-03-05");
    home.succeed("import sort.json --prefix sort");
    assert_eq!(
        points(&home),
        json!([
            ["bench", 1.0],
            ["bench", 2.0],
            ["bench", 3.0],
            ["bench", 3.0],
            ["sort/bench", 9.0]
        ])
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_continues_the_triton_table_that_was_imported() {
    let program = r#"name = "add"
        command = ["printf", 'N,Triton (ms)\n8.000000,0.002000\n']"#;
    let home = Home::new()
        .with("old/add.csv", "N,Triton\n8.0,0.002010\n")
        .with("add.toml", program);

    home.succeed("import old/add.csv --axes N --unit ms --target host:box --time 2020-01-01");
    home.succeed(&format!("run add.toml {ON_THIS_HOST} --track"));

    assert_eq!(
        pick(
            &home.json("history")["history"],
            &["benchmark", "axes", "method", "time_ns"]
        ),
        json!([["add/Triton", {"N": 8}, "triton", 2010.0], ["add/Triton", {"N": 8}, "triton", 2000.0]])
    );
}
