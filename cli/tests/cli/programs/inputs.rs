//! A build is reused for exactly as long as what it read outside its source stays the same.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::Value;

use crate::harness::*;

/// What one run tells of its build.
#[derive(Debug, PartialEq)]
struct Built {
    /// What the build has printed.
    product: f64,
    /// It differs each time that the build runs.
    stamp: Value,
    inputs: Value,
}

/// Writes a program that reports what this script prints when it is built. `$0` is the folder `lib`.
fn write_build(home: &Home, script: &str) {
    let lib = home.path("lib");
    fs::create_dir_all(&lib).unwrap();
    let build = format!("date +at%s%N > stamp; ({script}) > product");
    let settings = format!("build = ['bash', '-c', '{build}', '{}']", lib.display());
    home.write_program_with("echo a,$(cat stamp),$(cat product),", &settings);
}

fn built_in(run: &Value) -> Built {
    let result = &results(run)[0];
    Built {
        product: number(&result["time_ns"]),
        stamp: result["axes"]["size"].clone(),
        inputs: result["environment"]["build_inputs"].clone(),
    }
}

fn build(home: &Home) -> Built {
    built_in(&home.json(&format!("run p.toml {ON_THIS_HOST} --program-path lib")))
}

const PRINT_VALUE: &str =
    "#include <stdio.h>\n#include <value.h>\nint main() { printf(\"%d\", VALUE); }";

#[test]
#[ignore = "needs bubblewrap and a C compiler"]
fn a_header_counts_if_it_changes_or_is_hidden_by_a_new_one_and_nothing_else_does() {
    let home = Home::new()
        .with("source/main.c", PRINT_VALUE)
        .with("lib/second/value.h", "#define VALUE 1");
    write_build(&home, "cc -I$0/first -I$0/second main.c && ./a.out");
    let first = build(&home);
    assert_eq!(first.product, 1.0);
    assert_eq!(string(&first.inputs).len(), 12);

    home.write("lib/second/unrelated.h", "");
    home.write("lib/second/value.h", "#define VALUE 1");
    assert_eq!(build(&home), first);

    home.write("source/main.c", &format!("{PRINT_VALUE} // A comment."));
    let commented = build(&home);
    assert_ne!(commented.stamp, first.stamp);
    assert_eq!(commented.inputs, first.inputs);

    // An installer may keep both the size and the mtime.
    let header = File::open(home.path("lib/second/value.h")).unwrap();
    let mtime = header.metadata().unwrap().modified().unwrap();
    home.write("lib/second/value.h", "#define VALUE 2");
    header.set_modified(mtime).unwrap();
    let changed = build(&home);
    assert_eq!(changed.product, 2.0);
    assert_ne!(changed.inputs, first.inputs);

    home.write("lib/first/value.h", "#define VALUE 3");
    assert_eq!(build(&home).product, 3.0);
    home.remove("lib/first/value.h");
    assert_eq!(build(&home).product, 2.0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_input_counts_however_the_build_reaches_it() {
    let scripts = [
        "cd $0/current; cat value",
        "ln -s $0/current link; cat link/value",
        "mkdir a; cat a/../..$0/current/value",
        "cat $0/current/val*",
        "$0/current/tool",
    ];
    for script in scripts {
        let home = Home::new();
        write_build(&home, script);
        for version in [1, 2] {
            let tool = format!("lib/{version}/tool");
            home.write(&format!("lib/{version}/value"), &version.to_string());
            home.write(&tool, &format!("#!/bin/sh\necho {version}"));
            fs::set_permissions(home.path(&tool), Permissions::from_mode(0o755)).unwrap();
            _ = fs::remove_file(home.path("lib/current"));
            symlink(version.to_string(), home.path("lib/current")).unwrap();

            assert_eq!(build(&home).product, f64::from(version), "{script}");
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_new_file_counts_in_a_folder_that_the_build_has_listed() {
    let home = Home::new().with("lib/a", "");
    write_build(&home, "echo $0/* | wc -w");
    assert_eq!(build(&home).product, 1.0);

    home.write("lib/b", "");
    assert_eq!(build(&home).product, 2.0);
}

#[test]
#[ignore = "needs bubblewrap and a C compiler"]
fn a_build_can_use_signals_and_ptrace() {
    let home = Home::new();
    write_build(&home, r#"trap "echo 4" RTMIN; kill -RTMIN $BASHPID"#);
    assert_eq!(build(&home).product, 4.0);

    let source = "#include <sys/ptrace.h>\nint main() { return ptrace(PTRACE_TRACEME, 0, 0, 0); }";
    home.write("source/main.c", source);
    write_build(&home, "cc main.c && ./a.out && echo 5");
    let untraced = build(&home);
    assert_eq!(untraced.product, 5.0);
    assert_eq!(untraced.inputs, Value::Null);
    assert_ne!(build(&home).stamp, untraced.stamp);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_build_that_has_used_the_network_serves_one_run_and_its_rounds() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let options = format!("{OFFER_HOST} --build-network");
    let _agent = home.agent(&coordinator.url, "node", &options);
    let submit = "submit p.toml --wait";

    write_build(&home, "echo 1");
    assert_eq!(built_in(&home.json(submit)), built_in(&home.json(submit)));

    let server = TcpListener::bind(ANY_PORT).unwrap();
    let port = server.local_addr().unwrap().port();
    let settings = format!("build = ['bash', '-c', 'echo > /dev/tcp/127.0.0.1/{port}']");
    home.write_program_with("echo a,1,1,", &settings);
    home.commit();
    server.set_nonblocking(true).unwrap();
    home.succeed(submit);
    home.succeed(submit);
    assert_eq!(server.incoming().map_while(Result::ok).count(), 2);

    // Each side is a run of its own, and the ten rounds reuse the later build.
    let url = &coordinator.url;
    home.succeed(&format!(
        "compare p.toml --against HEAD --coordinator {url}"
    ));
    assert_eq!(server.incoming().map_while(Result::ok).count(), 2);
}
