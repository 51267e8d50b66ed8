//! Commands that need no coordinator, on emulated targets.

use crate::harness::session::Session;

const A100: &str = "--target emulated:a100";
const OLD_AND_NEW: &str = "--target emulated:tesla-c1060,emulated:a100";

#[test]
fn results_that_are_ok_skipped_and_failed() {
    let session = Session::new();
    session.run("runs");
    session.run("results");
    session.run(&format!("run mixed.toml {OLD_AND_NEW} --label who=me"));
    session.run_in_every_format("results 1");
    session.run_in_every_format("status");
    session.run("run mixed.toml --target emulated:tesla-c1060");

    session.commit("Add the kernels");
    session.remove_padding();
    session.run(&format!(
        "run walk.toml {A100} --axis blocks=2 --track --format json"
    ));
    session.run(
        "results --show gb_per_s,percent_of_peak_bandwidth,giga_operations_per_s,ns_per_operation",
    );
    session.run("results --show results_per_clock_and_sm,registers,occupancy,shared_bank_conflicts,replay_percent");
    session.run(&format!("run rich.toml {A100} --format csv"));

    session.rename_user();
    session.run_in_every_format("runs");
    session.run("runs --limit 1");
    session.run("cancel 1");
    session.check("local_results");
}

#[test]
fn built_ins_run_and_are_explained() {
    let session = Session::new();
    let axes = "--axis degree=broadcast,32 --axis fmas=0 --axis blocks=2 --axis accesses=64";
    session.run(&format!("run bank-conflicts {axes} {OLD_AND_NEW}"));
    session.run(&format!(
        "explain bank-conflicts {axes} --target emulated:gtx-480"
    ));

    session.remove_padding();
    session.run_in_every_format(&format!("explain walk.toml --axis blocks=200 {A100}"));
    session.run(&format!("explain mixed.toml {OLD_AND_NEW}"));
    session.check("local_explain");
}

#[test]
fn files_are_checked_and_started() {
    let session = Session::new();
    session.run_in_every_format(&format!(
        "check walk.toml mixed.toml rich.toml {OLD_AND_NEW}"
    ));
    session.run(&format!(
        "check pitch shuffle uniform-work gather stream latency {A100}"
    ));
    session.run(&format!("check walk.toml --axis blocks=4,4.0 {A100}"));
    session.run("init walk.ptx --output -");
    session.run("init walk.ptx");
    session.run("init long.ptx");
    session.run(&format!("check long.toml {A100}"));
    session.run("init walk.ptx --kernel wolk --output -");
    session.check("local_check_and_init");
}

#[test]
fn runs_targets_and_revisions_are_compared() {
    let session = Session::new();
    session.commit("Pad the tile");
    session.prepare(&format!("run walk.toml {OLD_AND_NEW}"));
    session.remove_padding();
    session.prepare(&format!("run walk.toml {OLD_AND_NEW} --axis blocks=200,8"));

    session.run_in_every_format("compare 1 2");
    session.run(&format!(
        "compare 1 --between blocks=200,400 {A100} --threshold 80%"
    ));
    session.run("compare 2 1 --axis blocks=200");
    session.run("compare 1 --between blocks=200,400");
    session.run("compare 1 --between target=emulated:tesla-c1060,emulated:a100 --format json");
    session.run(&format!(
        "compare walk.toml --against HEAD {A100} --junit slower.xml"
    ));
    session.show("slower.xml");

    session.write("walk.ptx", &session.read("trap.ptx"));
    session.output(&format!("run walk.toml {A100} --axis blocks=200"));
    session.run_in_every_format(&format!("compare 1 5 {A100}"));
    session.run("compare 1 5 --junit failed.xml");
    session.show("failed.xml");
    session.run("compare 5 1");
    session.check("local_compare");
}

#[test]
fn the_fastest_configuration_of_a_tuning_axis_is_tracked() {
    let session = Session::new();
    let track = format!("run tuned.toml {A100} --track");
    session.commit("Pad the tile");
    session.run(&track);
    session.commit("Change nothing");
    session.remove_padding();
    session.commit("Remove the padding");
    session.commit("Change nothing again");
    session.run(&track);

    session.run("results --format csv");
    session.run("results --format markdown");
    session.run_in_every_format("history");
    session.run_in_every_format("compare 1 2");
    session.run("bisect 1");
    session.run("bisect 1 --format json");
    session.rename_user();
    session.run_in_every_format("alerts show 1");
    session.run(&format!("{track} --axis kind=long"));

    session.write("long.ptx", &session.read("trap.ptx"));
    session.commit("Break the long kernel");
    session.run(&track);
    session.restore_padding();
    session.commit("Restore the padding");
    session.run(&track);
    session.check("local_tuning");
}
