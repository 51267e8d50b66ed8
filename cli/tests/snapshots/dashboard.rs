//! The dashboard's pages and exports, its metrics, and reports.

use crate::harness::ANY_PORT;
use crate::harness::browser::{Browser, without_frame};
use crate::harness::fleet::TroubledFleet;
use crate::harness::session::Session;

const SECTIONS: &[&str] = &[
    "/",
    "/alerts",
    "/series",
    "/architectures",
    "/runs",
    "/compare",
    "/fleet",
    "/schedules",
];

/// These filters leave a chart's labels, links and tooltips, and drop its geometry.
const CHART_OUTLINE: [(&str, &str); 5] = [
    // Each chart comes a second time, for narrow screens.
    (
        r#"(?s)<svg class="narrow".*?</svg>.*?</svg>"#,
        "[NARROW CHART]",
    ),
    (r"<(line|polyline|rect|circle|polygon|path) [^>]*/>\n?", ""),
    (r"<text [^>]*>\n?([^<\n]*)\n?</text>\n?", "<text>$1</text>"),
    (r#" (points|c?[xy][12]?)="[^"]*""#, ""),
    // The ticks of a time axis depend on when the test ran, and for how long.
    (r"(<text>\d\d:\d\d(:\d\d)?</text>)+", "[CLOCK TICKS]"),
];

#[test]
fn an_empty_database_and_the_frame() {
    let session = Session::new();
    let dashboard = session.start(&format!("dashboard --http {ANY_PORT}"), " is at ");
    let browser = Browser::new(&session, &dashboard.url_after(" is at "), None);
    browser.inspect("/alerts");
    for section in SECTIONS {
        browser.visit(section);
    }
    browser.inspect("/health");
    for path in ["/style.css", "/icon.svg", "/metrics"] {
        browser.inspect_headers(path);
    }
    session.check("dashboard_empty");
}

#[test]
fn pages_of_a_fleet() {
    let session = Session::new();
    let troubled = TroubledFleet::start(&session);
    let fleet = &troubled.fleet;
    let browser = Browser::new(&session, &fleet.dashboard_url, Some(&fleet.admin_token));
    browser.wait_until_final("/runs/4/cells/0");
    browser.wait_until_final("/runs/6/cells/6/1");
    for section in SECTIONS {
        browser.visit(section);
    }
    for path in [
        "/alerts/1",
        "/alerts/2",
        "/series?benchmark=walk&project=vision&target=gpu:test-gpu",
        "/architectures?benchmark=walk&run=3&metric=gb_per_s&values=relative&scale=linear",
        "/runs/6",
        "/runs/4/cells/0",
        "/runs/6/cells/6/1",
        "/compare?before=3&after=6",
    ] {
        browser.visit(path);
    }
    session.check_with_filters("dashboard_pages", &CHART_OUTLINE);
}

#[test]
fn series_and_exports_of_a_fleet() {
    let session = Session::new();
    let troubled = TroubledFleet::start(&session);
    let fleet = &troubled.fleet;
    let browser = Browser::new(&session, &fleet.dashboard_url, Some(&fleet.admin_token));
    browser.wait_until_final("/runs/4/cells/0");
    browser.visit("/series/1?with=emulated:a100&values=relative&scale=log&days=all");
    for path in [
        "/",
        "/alerts",
        "/alerts/1",
        "/series",
        "/series?benchmark=walk&project=vision&target=gpu:test-gpu",
        "/series/1",
        "/architectures?benchmark=walk",
        "/runs",
        "/runs/6?target=gpu:other-gpu",
        "/runs/4/cells/0",
        "/compare?before=3&after=6",
        "/fleet",
        "/schedules",
    ] {
        browser.export_tables(path);
    }
    browser.inspect_headers("/runs?table=runs&format=csv");
    browser.inspect_headers("/runs?table=runs&format=json");
    session.check_with_filters("dashboard_exports", &CHART_OUTLINE);
}

#[test]
fn metrics_errors_and_triage() {
    let session = Session::new();
    let troubled = TroubledFleet::start(&session);
    let fleet = &troubled.fleet;
    let browser = Browser::new(&session, &fleet.dashboard_url, Some(&fleet.admin_token));

    Browser::new(&session, &fleet.dashboard_url, None).inspect("/runs");
    session.prepare("drain node-1");
    session.prepare("submit walk.toml --target gpu:test-gpu");
    browser.scrape_metrics();
    browser.visit("/runs/7");

    for path in [
        "/nowhere",
        "/alerts/9",
        "/alerts/first",
        "/alerts?show=some",
        "/series/99",
        "/series/1?days=7",
        "/series/1?with=gpu:absent",
        "/architectures?benchmark=absent",
        "/architectures?benchmark=walk&x=absent",
        "/architectures?benchmark=walk&metric=absent",
        "/runs/99",
        "/runs/-1",
        "/runs/1/cells/99",
        "/runs/1/cells/0/9",
        "/runs?format=xml",
        "/runs?table=absent&format=csv",
        "/compare?before=1&after=99",
        "/compare?before=one&after=2",
    ] {
        browser.visit(path);
    }

    browser.post("/alerts/2", "state=dismissed&note=Known", "same-origin");
    browser.post("/alerts/2", "state=recovered", "same-origin");
    browser.post("/alerts/2", "note=Known", "same-origin");
    browser.post("/alerts/9", "state=accepted", "same-origin");
    browser.post("/alerts/1", "state=accepted", "cross-site");
    browser.post("/runs", "", "same-origin");
    browser.visit("/alerts?show=all");

    let filters = [
        (r"(database_bytes) \d+", "$1 [SIZE]"),
        (r"(schedule_due_timestamp_seconds\{.*\}) \d+", "$1 [TIME]"),
    ];
    session.check_with_filters("dashboard_errors", &filters);
}

/// An imported series has fixed dates, so its chart is recorded with all of its geometry.
#[test]
fn a_whole_chart() {
    let session = Session::new();
    session.prepare("import history.csv");
    let dashboard = session.start(&format!("dashboard --http {ANY_PORT}"), " is at ");
    Browser::new(&session, &dashboard.url_after(" is at "), None).visit("/series/1");
    session.check("dashboard_chart");
}

#[test]
fn local_runs_and_their_reports() {
    let session = Session::new();
    session.output("run mixed.toml tuned.toml --target emulated:tesla-c1060,emulated:a100 --track");
    session.run("report");
    session.record(
        "$ cat run-1.html",
        &without_frame(&session.read("run-1.html")),
    );

    let dashboard = session.start(&format!("dashboard --http {ANY_PORT}"), " is at ");
    let browser = Browser::new(&session, &dashboard.url_after(" is at "), None);
    browser.wait_until_final("/runs/1/cells/0");
    for path in [
        "/",
        "/runs/1",
        "/runs/1/cells/0",
        "/architectures?benchmark=tuned",
    ] {
        browser.visit(path);
    }
    browser.export_tables("/runs/1?benchmark=mixed");
    session.check_with_filters("dashboard_local", &CHART_OUTLINE);
}
