//! The dashboard over plain HTTP, and reports.

use std::collections::BTreeSet;

use serde_json::json;
use ureq::http::{Request, Response};

use crate::pretend_gpu::{PretendGpu, WALK, home_with_walk, unpadded};
use crate::*;

pub const SECTIONS: [&str; 8] = [
    "",
    "alerts",
    "series",
    "architectures",
    "runs",
    "compare",
    "fleet",
    "schedules",
];
const MARKUP: &str = "<b>\"&";

/// A dashboard, and the process that serves it.
pub struct Site {
    pub url: String,
    pub process: Process,
}

impl Site {
    pub fn of_file(home: &Home, options: &str) -> Self {
        let mut process = home.start(&format!("dashboard --http {ANY_PORT} {options}"));
        Self {
            url: process.says(" is at ").split(' ').next().unwrap().into(),
            process,
        }
    }

    /// Also gives the coordinator's own URL.
    pub fn of_coordinator(home: &Home) -> (Self, String) {
        let mut process = home.start(&format!(
            "coordinator --listen {ANY_PORT} --http {ANY_PORT}"
        ));
        (
            Self {
                url: process.says("dashboard at "),
                process,
            },
            home.daemon_url(),
        )
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Response<String> {
        let config = ureq::config::Config::builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        let request = Request::builder().method(method).uri(format!(
            "{}{}",
            self.url,
            path.trim_start_matches('/')
        ));
        let request = headers.iter().fold(request, |request, &(name, value)| {
            request.header(name, value)
        });
        let agent = config.build().new_agent();
        let response = match method {
            "GET" => agent.run(request.body(()).unwrap()),
            _ => agent.run(
                request
                    .header("content-type", "application/x-www-form-urlencoded")
                    .body(body)
                    .unwrap(),
            ),
        };
        response
            .unwrap()
            .map(|mut body| body.read_to_string().unwrap())
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let response = self.send("GET", path, &[], "");
        assert_eq!(response.status(), 200, "{path}: {}", response.body());
        response.into_body()
    }

    #[track_caller]
    pub fn table(&self, path: &str, name: &str) -> Value {
        let joint = if path.contains('?') { '&' } else { '?' };
        serde_json::from_str::<Value>(&self.page(&format!("{path}{joint}table={name}&format=json")))
            .unwrap()[name]
            .take()
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    text.split(start)
        .skip(1)
        .map(|rest| rest.split(end).next().unwrap())
        .collect()
}

/// Three good nights on a card and two profiles, and then one without the padding.
pub fn fleet_with_an_alert(home: &Home) -> (Site, Process, PretendGpu) {
    let (site, url) = Site::of_coordinator(home);
    let (agent, card) = (
        home.agent(&url, "profiles", "--emulate gtx-480,a100"),
        PretendGpu::start(&url, "Real", 1),
    );
    home.commit();
    for night in 0..4 {
        if night == 3 {
            assert_says(site.page("/"), "<h1>Nothing got slower.</h1>");
            home.write("walk.ptx", &unpadded());
            home.commit();
        }
        home.run(&format!(
            "submit walk.toml --track --wait --label who={MARKUP}"
        ))
        .expect(0, "");
    }
    (site, agent, card)
}

#[test]
fn an_empty_page_names_the_command_that_fills_it() {
    let home = Home::new();
    let site = Site::of_file(&home, "");
    for section in SECTIONS {
        assert_says(
            between(&site.page(section), "class=\"empty\"", "</pre>")[0],
            "<code>warpfleet ",
        );
    }
}

#[test]
fn last_night_leads_to_the_cause_and_a_command_that_reproduces_it() {
    let home = home_with_walk();
    let (site, ..) = &fleet_with_an_alert(&home);
    let night = site.page("/");
    assert_says(between(&night, "<h1>", "</h1>")[0], "because of the code.");
    let alert = site.page("/alerts/1");
    assert_says(between(&alert, "removed\">", "</div>")[0], "132");
    assert_says(between(&alert, "added\">", "</div>")[0], "128");
    let command = between(&alert, "id=\"reproduce\"><code>warpfleet ", "</code>")[0];
    assert_says(
        home.run(&format!("{command} --coordinator {}", home.daemon_url()))
            .expect(3, "")
            .stdout,
        "slower",
    );

    let shown = site.table("/runs/4", "results");
    let fields = ["benchmark", "axes", "target", "emulated", "time_ns"];
    assert_eq!(
        pick(&shown, &fields),
        pick(&home.json("results 4")["results"], &fields)
    );
    let history = site.table("/alerts/1", "cells")[0]["history_url"].take();
    assert_eq!(
        pick(&site.table(history.as_str().unwrap(), "results"), &["run"]),
        json!([[4], [3], [2], [1]])
    );
    assert_eq!(
        pick(
            &site.table("/compare?before=3&after=4", "cells"),
            &["verdict"]
        ),
        json!(vec![["slower"]; 6])
    );
}

#[test]
fn every_link_leads_somewhere_and_users_text_stays_text() {
    let home = home_with_walk().with("walk.toml", &format!("description = '{MARKUP}'\n{WALK}"));
    let (site, _agent, card) = &fleet_with_an_alert(&home);
    card.set(1.0, &[("host", MARKUP), ("driver", MARKUP)]);
    home.write("walk.ptx", &format!("// {MARKUP}\n{}", unpadded()));
    home.write(
        "old.csv",
        "time,benchmark,target,time_ns,axis.n\n2026-01-01,=<b>,gpu:old,5,<b>\n",
    );
    for command in [
        "submit walk.toml --track --wait",
        "import old.csv",
        "schedule add walk.toml --cron @yearly",
    ] {
        home.run(command).expect(0, "");
    }
    assert_eq!(
        site.send(
            "POST",
            "/alerts/1",
            &[],
            "state=acknowledged&note=%3D%3Cb%3E"
        )
        .status(),
        303
    );

    // Two options at most, since their combinations have no end.
    let (mut seen, mut next, mut escaped) = (BTreeSet::new(), vec!["/".to_owned()], 0);
    while let Some(path) = next.pop() {
        let page = site.page(&path);
        if path.contains("format=csv") {
            assert!(
                !page.contains(",=") && !page.contains("\n="),
                "{path}: {page}"
            );
        } else if path.contains("format=json") {
            assert!(serde_json::from_str::<Value>(&page).unwrap().is_object());
        } else {
            assert!(
                !page.contains("<b>") && !page.contains("<script") && !page.contains(" style="),
                "{path}: {page}"
            );
            escaped += usize::from(page.contains("&lt;b&gt;"));
            let links = between(&page, "href=\"", "\"")
                .into_iter()
                .map(|link| link.split('#').next().unwrap().replace("&amp;", "&"));
            let is_short = |link: &String| {
                link.matches('=').count() <= 2 + usize::from(link.contains("format="))
            };
            next.extend(links.filter(|link| {
                link.starts_with('/') && is_short(link) && seen.insert(link.clone())
            }));
        }
    }
    assert!(
        seen.contains("/runs/5/cells/0") && seen.contains("/series/7") && escaped > 20,
        "{escaped} {seen:?}"
    );
}

#[test]
fn other_sites_and_unknown_hosts_are_refused() {
    let home = home_with_walk();
    let _fleet = fleet_with_an_alert(&home);
    let site = Site::of_file(&home, "--http-host fleet.test");
    let status = |method, headers: &[_]| {
        site.send(method, "/alerts/1", headers, "state=dismissed")
            .status()
    };
    assert_eq!(status("GET", &[("host", "other.test")]), 403);
    assert_eq!(status("GET", &[("host", "FLEET.test:80")]), 200);
    for header in [
        ("origin", "http://other.test"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
    ] {
        assert_eq!(status("POST", &[header]), 403);
    }
    site.page("/alerts/1?state=dismissed");
    assert_eq!(home.json("alerts")["alerts"][0]["state"], "open");
    assert_eq!(
        status("POST", &[("origin", site.url.trim_end_matches('/'))]),
        303
    );
    assert_eq!(home.json("alerts")["alerts"], json!([]));
    for path in ["/", "/nowhere"] {
        let response = site.send("GET", path, &[], "");
        assert_says(
            response.headers()["content-security-policy"]
                .to_str()
                .unwrap(),
            "default-src 'none'",
        );
    }
}

#[test]
fn a_bad_address_is_told_what_is_wrong() {
    let home = Home::new();
    home.run(&format!("run {QUICK} --target emulated:a100 --track"))
        .expect(0, "");
    let site = Site::of_file(&home, "");
    for (path, status, words) in [
        ("/nowhere", 404, "no page at /nowhere"),
        ("/runs/9", 404, "no run 9"),
        ("/runs/first", 400, "goes by its number"),
        ("/runs/99999999999999999999", 400, "goes by its number"),
        ("/runs/1/cells/2", 404, "no result for a cell 2"),
        (
            "/runs/1?table=other&format=csv",
            404,
            "Its tables are: results",
        ),
        ("/runs?format=xml", 400, "html, csv, json"),
        ("/runs?page.runs=-1", 400, "whole number"),
        ("/alerts/1", 404, "no alert 1"),
        ("/series/1?with=gpu:none", 400, "no other series"),
        ("/architectures?benchmark=other", 404, "no result of"),
        (
            "/architectures?benchmark=bank-conflicts&x=colour",
            400,
            "degree",
        ),
        ("/compare?before=7", 404, "no run 7"),
    ] {
        let response = site.send("GET", path, &[], "");
        assert_eq!(response.status(), status, "{path}");
        assert_says(response.body(), words);
    }
    assert_eq!(site.send("POST", "/runs", &[], "").status(), 405);
    assert_eq!(site.send("POST", "/alerts/1", &[], "note=").status(), 400);
}

#[test]
fn no_figure_or_verdict_is_better_or_worse_than_the_newest_results() {
    let home = home_with_walk();
    let site = Site::of_file(&home, "");
    let night = |grid: &str, block: u32, status| {
        home.write(
            "walk.toml",
            &WALK
                .replace("\"blocks\"", &format!("'{grid}'"))
                .replace("[100]", &format!("[{block}]")),
        );
        home.run("run walk.toml --target emulated:tesla-c1060 --track")
            .expect(status, "");
        between(&site.page("/"), "<h1>", "</h1>")[0].to_owned()
    };
    assert_says(night("blocks", 1024, 1), "every cell of run 1 was skipped");
    night("blocks", 100, 0);
    assert_says(night("blocks == 200 ? 600 : 100", 100, 0), "walk is ");
    let tile = site.table("/runs/3", "heat-map")[0].take();
    assert!(
        tile["change"].as_f64() < Some(0.0) && tile["worst_change"].as_f64() > Some(1.0),
        "{tile}"
    );
    assert!(
        site.page("/runs/3").contains("class=\"up depth3\"")
            && site.page("/runs/3").contains("alert 1")
    );
    assert_says(
        night("blocks == 200 ? 450 : 100", 100, 0),
        ", and now stands at +",
    );
}

#[test]
fn a_historys_export_has_every_result_of_every_line() {
    let home = Home::new();
    let row = |day: u32| {
        format!(
            "{}-01-01,old,gpu:{},{}\n",
            1990 + day / 2,
            ["a", "b"][day as usize % 2],
            100 + day % 3
        )
    };
    home.write(
        "old.csv",
        &format!(
            "time,benchmark,target,time_ns\n{}",
            String::from_iter((0..60).map(row))
        ),
    );
    home.run("import old.csv").expect(0, "");
    assert_eq!(
        Site::of_file(&home, "")
            .table("/series/1?with=gpu:b", "results")
            .as_array()
            .unwrap()
            .len(),
        60
    );
}

#[test]
fn a_picture_comes_from_a_run_that_has_its_cells() {
    let home = Home::new();
    home.run(&format!(
        "run {} --target emulated:a100",
        QUICK.replace("1,32", "2,4,8")
    ))
    .expect(0, "");
    home.run(&format!("run {QUICK} --target emulated:a100 --track"))
        .expect(0, "");
    let site = Site::of_file(&home, "");
    let figures = |options| {
        site.table(
            &format!("/architectures?benchmark=bank-conflicts{options}"),
            "figures",
        )
    };
    assert_eq!(figures("").as_array().unwrap().len(), 2);
    assert_eq!(
        figures("&x=blocks&axis.degree=4").as_array().unwrap().len(),
        1
    );
    for _ in 0..6 {
        home.run(&format!(
            "run {} --target emulated:a100",
            QUICK.replace("1,32", "2")
        ))
        .expect(0, "");
    }
    assert_eq!(figures("").as_array().unwrap().len(), 2);
}

#[test]
fn a_run_says_why_it_waits_and_the_fleet_how_each_card_stands() {
    let home = home_with_walk().with(
        "each.toml",
        "each_device = true\n[[benchmark]]\nuse = 'walk.toml'",
    );
    let (own, url) = Site::of_coordinator(&home);
    let cards = [1, 2, 3].map(|number| PretendGpu::start(&url, "Real", number));
    cards[2].set(1.1, &[("driver", "560.28")]);
    (0..3).for_each(|_| drop(home.run("submit each.toml --track --wait").expect(0, "")));
    let agent = home.agent(&url, "old", "--emulate gtx-480");
    agent.signal(Signal::TERM);
    agent.end();
    let path = format!(
        "/runs/{}",
        home.json("submit walk.toml --target emulated:gtx-480")["run"]
    );

    for site in [own, Site::of_file(&home, "")].iter() {
        let gaps = pick(&site.table(&path, "gaps"), &["status", "cells", "reason"]);
        assert_eq!(gaps, json!([["waiting", 2, "its agents are away (old)"]]));
        assert!(
            site.send("GET", &path, &[], "")
                .headers()
                .contains_key("refresh")
        );
        assert!(
            !site
                .send("GET", &format!("{path}?live=off"), &[], "")
                .headers()
                .contains_key("refresh")
        );
        let gpus = site.table("/fleet", "gpus");
        assert_eq!(
            pick(&gpus, &["state", "driver"])[2],
            json!(["online", "560.28"])
        );
        assert!(
            (0.09..0.11).contains(&gpus[2]["standing"].as_f64().unwrap()),
            "{gpus}"
        );
    }
}

#[test]
fn a_report_needs_no_other_file() {
    let home = home_with_walk();
    let _fleet = fleet_with_an_alert(&home);
    home.run("report 4").expect(0, "run-4.html");
    let report = std::fs::read_to_string(home.path("run-4.html")).unwrap();
    for words in [
        "Cause: the code",
        "<svg",
        "emulated:gtx-480",
        "&lt;b&gt;",
        "<style>",
    ] {
        assert_says(&report, words);
    }
    assert!(
        ["href=", "src=", "url(", "<script", "<b>"]
            .iter()
            .all(|words| !report.contains(words))
    );
    assert_eq!(home.run("report 4 -o -").stdout, report);
    home.run("report 99").expect(2, "no run 99");
}
