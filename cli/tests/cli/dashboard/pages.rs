//! What the pages and the reports say.

use serde_json::json;

use super::between;
use crate::harness::*;

fn headline(site: &Site) -> String {
    between(&site.page("/"), "<h1>", "</h1>")[0].to_owned()
}

#[test]
fn an_empty_page_names_the_command_that_fills_it() {
    let home = Home::new();
    let site = Site::of_file(&home);

    for section in SECTIONS {
        let page = site.page(section);
        let advice = between(&page, "class=\"empty\"", "</pre>")[0];
        assert_says(advice, "<code>warpfleet ");
    }
}

#[test]
fn last_night_leads_to_the_cause_and_a_command_that_reproduces_it() {
    let FleetWithAlert { home, site, .. } = &FleetWithAlert::start();
    assert_says(headline(site), "because of the code.");

    let alert = site.page("/alerts/1");
    assert_says(between(&alert, "removed\">", "</div>")[0], "132");
    assert_says(between(&alert, "added\">", "</div>")[0], "128");

    let command = between(&alert, "id=\"reproduce\"><code>warpfleet ", "</code>")[0];
    let reproduced = home.run(&format!(
        "{command} --coordinator {}",
        home.coordinator_url()
    ));
    assert_says(reproduced.expect_status(3).stdout, "slower");

    let shown = site.table("/runs/4", "results");
    let printed = &home.json("results 4")["results"];
    let names = ["benchmark", "axes", "target", "emulated", "time_ns"];
    assert_eq!(pick(&shown, &names), pick(printed, &names));

    let cells = site.table("/alerts/1", "cells");
    let history = site.table(string(&cells[0]["history_url"]), "results");
    assert_eq!(pick(&history, &["run"]), json!([[4], [3], [2], [1]]));

    let compared = site.table("/compare?before=3&after=4", "cells");
    assert_eq!(pick(&compared, &["verdict"]), json!(vec![["slower"]; 6]));
}

#[track_caller]
fn assert_error_page(site: &Site, path: &str, status: u16, words: &str) {
    let response = site.get(path);
    assert_eq!(response.status(), status, "{path}");
    assert_says(response.body(), words);
}

#[test]
fn a_bad_address_is_told_what_is_wrong() {
    let home = Home::new();
    home.succeed(&format!("run {QUICK} --target emulated:a100 --track"));
    let site = &Site::of_file(&home);

    assert_error_page(site, "/nowhere", 404, "no page at /nowhere");
    assert_error_page(site, "/runs/9", 404, "no run 9");
    assert_error_page(site, "/runs/first", 400, "goes by its number");
    assert_error_page(
        site,
        "/runs/99999999999999999999",
        400,
        "goes by its number",
    );
    assert_error_page(site, "/runs/1/cells/2", 404, "no result for a cell 2");
    assert_error_page(
        site,
        "/runs/1?table=other&format=csv",
        404,
        "Its tables are: results",
    );
    assert_error_page(site, "/runs?format=xml", 400, "html, csv, json");
    assert_error_page(site, "/runs?page.runs=-1", 400, "whole number");
    assert_error_page(site, "/alerts/1", 404, "no alert 1");
    assert_error_page(site, "/series/1?with=gpu:none", 400, "no other series");
    assert_error_page(site, "/architectures?benchmark=other", 404, "no result of");
    assert_error_page(
        site,
        "/architectures?benchmark=bank-conflicts&x=colour",
        400,
        "degree",
    );
    assert_error_page(site, "/compare?before=7", 404, "no run 7");

    assert_eq!(site.post("/runs", "").status(), 405);
    assert_eq!(site.post("/alerts/1", "note=").status(), 400);
}

/// Tracks `walk.toml` on a C1060, with this formula as its grid and so many threads in a block.
fn track_with_shape(home: &Home, grid: &str, threads: u32) -> Ended {
    let benchmark = WALK
        .replace("\"blocks\"", &format!("'{grid}'"))
        .replace("[100]", &format!("[{threads}]"));
    home.write("walk.toml", &benchmark);
    home.run("run walk.toml --target emulated:tesla-c1060 --track")
}

#[test]
fn no_figure_or_verdict_is_better_or_worse_than_the_newest_results() {
    let home = home_with_walk();
    let site = Site::of_file(&home);

    track_with_shape(&home, "blocks", 1024).expect_status(1);
    assert_says(headline(&site), "every cell of run 1 was skipped");
    track_with_shape(&home, "blocks", 100).success();
    site.page("/");

    // One cell gets much slower, and the other gets faster by even more.
    track_with_shape(&home, "blocks == 200 ? 600 : 100", 100).success();
    assert_says(headline(&site), "walk is ");
    let tile = &site.table("/runs/3", "heat-map")[0];
    assert!(number(&tile["change"]) < 0.0, "{tile}");
    assert!(number(&tile["worst_change"]) > 1.0, "{tile}");
    let run_page = site.page("/runs/3");
    assert_says(&run_page, "class=\"up depth3\"");
    assert_says(&run_page, "alert 1");

    track_with_shape(&home, "blocks == 200 ? 450 : 100", 100).success();
    assert_says(headline(&site), ", and now stands at +");
}

#[test]
fn a_historys_export_has_every_result_of_every_line() {
    let mut csv = String::from("time,benchmark,target,time_ns\n");
    for row in 0..60 {
        let year = 1990 + row / 2;
        let model = if row % 2 == 0 { "a" } else { "b" };
        let time_ns = 100 + row % 3;
        csv += &format!("{year}-01-01,old,gpu:{model},{time_ns}\n");
    }
    let home = Home::new().with("old.csv", &csv);
    home.succeed("import old.csv");

    let exported = Site::of_file(&home).table("/series/1?with=gpu:b", "results");
    assert_eq!(items(&exported).len(), 60);
}

fn count_figures(site: &Site, options: &str) -> usize {
    let path = format!("/architectures?benchmark=bank-conflicts{options}");
    items(&site.table(&path, "figures")).len()
}

#[test]
fn a_picture_comes_from_a_run_that_has_its_cells() {
    let home = Home::new();
    let run = format!("run {QUICK} --target emulated:a100");
    home.succeed(&run.replace("1,32", "2,4,8"));
    home.succeed(&format!("{run} --track"));

    let site = Site::of_file(&home);
    assert_eq!(count_figures(&site, ""), 2);
    assert_eq!(count_figures(&site, "&x=blocks&axis.degree=4"), 1);

    for _ in 0..6 {
        home.succeed(&run.replace("1,32", "2"));
    }
    assert_eq!(count_figures(&site, ""), 2);
}

#[test]
fn a_run_says_why_it_waits_and_the_fleet_how_each_card_stands() {
    let matrix = "each_device = true\n[[benchmark]]\nuse = 'walk.toml'";
    let home = home_with_walk().with("each.toml", matrix);
    let coordinators_site = Site::of_coordinator(&home);
    let url = home.coordinator_url();

    let cards = [1, 2, 3].map(|number| PretendGpu::start(&url, "Real", number));
    cards[2].state().slowdown = 1.1;
    cards[2].set_fact("driver", "560.28");
    for _ in 0..3 {
        home.succeed("submit each.toml --track --wait");
    }

    home.agent(&url, "old", "--emulate gtx-480").terminate();
    let waiting_run = home.json("submit walk.toml --target emulated:gtx-480");
    let path = format!("/runs/{}", waiting_run["run"]);

    for site in &[coordinators_site, Site::of_file(&home)] {
        let gaps = pick(&site.table(&path, "gaps"), &["status", "cells", "reason"]);
        assert_eq!(gaps, json!([["waiting", 2, "its agents are away (old)"]]));

        assert!(site.get(&path).headers().contains_key("refresh"));
        let still_page = site.get(&format!("{path}?live=off"));
        assert!(!still_page.headers().contains_key("refresh"));

        let slow_card = &site.table("/fleet", "gpus")[2];
        assert_eq!(slow_card["state"], "online");
        assert_eq!(slow_card["driver"], "560.28");
        assert_within(number(&slow_card["standing"]), 0.09..0.11);
    }
}

#[test]
fn a_report_needs_no_other_file() {
    let fleet = FleetWithAlert::start();
    let home = &fleet.home;

    home.run("report 4").expect(0, "run-4.html");

    let report = home.read("run-4.html");
    for words in [
        "Cause: the code",
        "<svg",
        "emulated:gtx-480",
        "&lt;b&gt;",
        "<style>",
    ] {
        assert_says(&report, words);
    }
    for words in ["href=", "src=", "url(", "<script", "<b>"] {
        assert_lacks(&report, words);
    }
    assert_eq!(home.run("report 4 -o -").stdout, report);
    home.run("report 99").expect(2, "no run 99");
}
