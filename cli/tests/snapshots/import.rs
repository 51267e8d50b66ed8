//! Imports in each format, the series that they make, and the messages for faulty files.

use crate::harness::session::Session;

const HEADER: &str = "time,benchmark,target,time_ns";

/// Each of these is the second line of a file that starts with `HEADER`, and gets an error or a note.
const FAULTY_ROWS: &[&str] = &[
    "",
    "2024-03-02,a,gpu:x,fast",
    "2024-03-02,a,gpu:x,0",
    "2024-03-02,a,gpu:x,-5",
    "2024-03-02,a,gpu:x,\"1,234\"",
    "2024-03-02,,gpu:x,5",
    "2024-03-02,a,,5",
    "2024-03-02,a,a100,5",
    "2024-03-02,a,gpu:x,5,6",
    "2024-03-02,\"a,gpu:x,5",
    ",a,gpu:x,5",
    "yesterday,a,gpu:x,5",
    "2024-02-30,a,gpu:x,5",
    "1980-03-02,a,gpu:x,5",
    "02/03/2024,a,gpu:x,5",
    "2024-03-02 14:30 CET,a,gpu:x,5",
];

const FAULTY_FILES: &[&str] = &[
    "",
    "time,benchmark,target\n2024-03-02,a,gpu:x",
    "benchmark,time_ns\na,5",
    "time,benchmark,target,time_ns,time_ns\n2024-03-02,a,gpu:x,5,6",
    "{\"benchmarks\": [",
    "{\"results\": []}",
    "{\"context\": {}, \"benchmarks\": [{\"name\": 5}]}",
];

/// Has the ways of writing dates and numbers that docs/import.md promises to read.
const SPREADSHEET: &str = "\
Nightly results
Time;Benchmark;Target;Time (ns);axis.N;Status;GPU_UUID;Note
# A comment
14.03.2024 14:30;copy;GPU: NVIDIA A100-SXM4-80GB;1.234,5;4;ok;card-1;'=first
15 March 2024;copy;gpu:a100-sxm4-80gb;1 234,5;4.0;ok;card-1;
Sat Mar 16 02:00:00 UTC 2024;copy;gpu:a100-sxm4-80gb;1234,5;4;ok;card-1;
Sun Mar 17 02:00:00 2024 +0100;copy;gpu:a100-sxm4-80gb;1,2345E+03;4;ok;card-1;
20240318;copy;gpu:a100-sxm4-80gb;1235;4;ok;card-1;
1710813600;copy;gpu:a100-sxm4-80gb;1236;4;ok;card-1;
1710900000000;copy;gpu:a100-sxm4-80gb;1237;4;ok;card-1;
45372;copy;gpu:a100-sxm4-80gb;1238;007;ok;card-1;

2024-03-22T02:00:00+01:00;copy;gpu:a100-sxm4-80gb;;4;failed;card-1;
";

#[test]
fn a_history_with_a_step() {
    let session = Session::new();
    session.run_in_every_format("history");
    session.run_in_every_format("changes");
    session.run("import history.csv --project speech");
    session.run_in_every_format("import history.csv --project speech");
    session.run("history 'gath*' --target 'gpu:*' --axis n=4096.0 --project speech");
    session.run("history --project vision");
    session.run("history --format csv");
    session.run_in_every_format("changes");
    session.check("import_history");
}

#[test]
fn other_tools_and_spreadsheets() {
    let session = Session::new();
    session.run("import nvbench.json --time 2024-03-02T02:00:00Z --commit 9fceb02");
    session.run("import google-benchmark.json");
    session.run_in_every_format("history");

    session.write("sheet.csv", SPREADSHEET);
    session.run("import sheet.csv --project sheet --time-zone Europe/Paris");
    session.run("history --project sheet --format csv");

    session.write(
        "us.csv",
        &format!("{HEADER}\n3/2/2024 2:30 PM,a,host:box,\"1,234\"\n"),
    );
    session.run("import us.csv --project us --date-order mdy --decimal .");
    session.run("history --project us --format csv");
    session.check("import_formats");
}

#[test]
fn faulty_imports() {
    let session = Session::new();
    for row in FAULTY_ROWS {
        import_text(&session, &format!("{HEADER}\n{row}"));
    }
    for text in FAULTY_FILES {
        import_text(&session, text);
    }
    session.run("import histroy.csv");
    session.run("import history.csv --time-zone Mars/Olympus");
    session.run("import nvbench.json --time never");
    session.check("import_faults");
}

fn import_text(session: &Session, text: &str) {
    session.write("bad.csv", &format!("{text}\n"));
    session.show("bad.csv");
    session.run("import bad.csv");
}
