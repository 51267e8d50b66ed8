//! What the binary says about itself: help texts, the files' schema and the built-ins.

use std::collections::BTreeSet;

use crate::harness::session::Session;

/// Many commands share these sections, so each wording of them is recorded only once.
const SHARED_SECTIONS: [&str; 2] = ["Common options:\n", "Programs:\n"];

#[test]
fn help_of_every_command() {
    let session = Session::new();
    record_help(&session, "", &mut BTreeSet::new());
    session.run("--version");
    session.check("help");
}

#[test]
fn schema_of_the_files() {
    let session = Session::new();
    session.run("schema");
    session.check("help_schema");
}

#[test]
fn built_in_benchmarks_and_profiles() {
    let session = Session::new();
    session.run_in_every_format("benchmarks");
    session.run("benchmarks latenzy");
    for format in ["table", "json", "csv", "markdown"] {
        // Standard error says why there is no GPU, which depends on the machine.
        let command = format!("targets --format {format}");
        session.record(
            &format!("$ warpfleet {command}"),
            &session.prepare(&command),
        );
    }
    session.check("help_built_ins");
}

/// Records the help of `command` and of all its subcommands.
fn record_help(session: &Session, command: &str, seen_sections: &mut BTreeSet<String>) {
    let help = session.prepare(&format!("{command} --help"));

    let mut rest = help.as_str();
    let mut ending = String::new();
    for heading in SHARED_SECTIONS {
        let Some(start) = rest.find(heading) else {
            continue;
        };
        let section = &rest[start..];
        if seen_sections.insert(section.to_owned()) {
            ending.insert_str(0, section);
        } else {
            ending.insert_str(0, &format!("{heading}  [as above]\n"));
        }
        rest = &rest[..start];
    }
    session.record(
        &format!("$ warpfleet{command} --help"),
        &format!("{rest}{ending}"),
    );

    for subcommand in subcommands(&help) {
        record_help(session, &format!("{command} {subcommand}"), seen_sections);
    }
}

fn subcommands(help: &str) -> Vec<&str> {
    let Some((_, list)) = help.split_once("Commands:\n") else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for line in list.lines().take_while(|line| !line.is_empty()) {
        let is_continuation = line.starts_with("   ");
        let name = line.split_whitespace().next().unwrap();
        if !is_continuation && name != "help" {
            names.push(name);
        }
    }
    names
}
