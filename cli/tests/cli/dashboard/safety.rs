//! Users' text cannot change a page, and other sites cannot use the dashboard.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::between;
use crate::harness::*;

#[derive(Default)]
struct Crawl {
    links: BTreeSet<String>,
    pages_with_escaped_markup: usize,
}

/// Follows the links from the front page, and asserts that no page or export has live markup.
fn crawl(site: &Site) -> Crawl {
    let mut crawl = Crawl::default();
    let mut unvisited = vec!["/".to_owned()];

    while let Some(path) = unvisited.pop() {
        let page = site.page(&path);
        if path.contains("format=csv") {
            // A spreadsheet would run a field that starts with `=`.
            assert_has_none(&path, &page, &[",=", "\n="]);
            continue;
        }
        if path.contains("format=json") {
            assert!(serde_json::from_str::<Value>(&page).unwrap().is_object());
            continue;
        }

        assert_has_none(&path, &page, &["<b>", "<script", " style="]);
        if page.contains("&lt;b&gt;") {
            crawl.pages_with_escaped_markup += 1;
        }
        for href in between(&page, "href=\"", "\"") {
            let link = href.split('#').next().unwrap().replace("&amp;", "&");
            if is_followed(&link) && crawl.links.insert(link.clone()) {
                unvisited.push(link);
            }
        }
    }
    crawl
}

#[track_caller]
fn assert_has_none(path: &str, page: &str, forbidden: &[&str]) {
    for text in forbidden {
        assert!(!page.contains(text), "{path}: {page}");
    }
}

/// A link may have two options besides a format, since the combinations of more have no end.
fn is_followed(link: &str) -> bool {
    let most_options = if link.contains("format=") { 3 } else { 2 };
    link.starts_with('/') && link.matches('=').count() <= most_options
}

#[test]
fn every_link_leads_somewhere_and_users_text_stays_text() {
    let benchmark = format!("description = '{MARKUP}'\n{WALK}");
    let fleet = FleetWithAlert::start_in(home_with_walk().with("walk.toml", &benchmark));
    let FleetWithAlert {
        home, site, card, ..
    } = &fleet;

    card.set_fact("host", MARKUP);
    card.set_fact("driver", MARKUP);
    home.write("walk.ptx", &format!("// {MARKUP}\n{}", unpadded()));
    home.succeed("submit walk.toml --track --wait");

    let history = "time,benchmark,target,time_ns,axis.n\n2026-01-01,=<b>,gpu:old,5,<b>\n";
    home.write("old.csv", history);
    home.succeed("import old.csv");
    home.succeed("schedule add walk.toml --cron @yearly");
    let noted = site.post("/alerts/1", "state=acknowledged&note=%3D%3Cb%3E");
    assert_eq!(noted.status(), 303);

    let Crawl {
        links,
        pages_with_escaped_markup,
    } = crawl(site);
    assert!(links.contains("/runs/5/cells/0"), "{links:?}");
    assert!(links.contains("/series/7"), "{links:?}");
    assert!(
        pages_with_escaped_markup > 20,
        "{pages_with_escaped_markup}"
    );
}

fn status_with_header(site: &Site, method: &str, name: &str, value: &str) -> u16 {
    let response = site.send(method, "/alerts/1", &[(name, value)], "state=dismissed");
    response.status().as_u16()
}

#[test]
fn other_sites_and_unknown_hosts_are_refused() {
    let fleet = FleetWithAlert::start();
    let home = &fleet.home;
    let site = &Site::of_file_with(home, "--http-host fleet.test");

    assert_eq!(status_with_header(site, "GET", "host", "other.test"), 403);
    assert_eq!(
        status_with_header(site, "GET", "host", "FLEET.test:80"),
        200
    );

    assert_eq!(
        status_with_header(site, "POST", "origin", "http://other.test"),
        403
    );
    assert_eq!(status_with_header(site, "POST", "origin", "null"), 403);
    assert_eq!(
        status_with_header(site, "POST", "sec-fetch-site", "same-site"),
        403
    );
    site.page("/alerts/1?state=dismissed");
    assert_eq!(home.json("alerts")["alerts"][0]["state"], "open");

    let own_origin = site.url.trim_end_matches('/');
    assert_eq!(status_with_header(site, "POST", "origin", own_origin), 303);
    assert_eq!(home.json("alerts")["alerts"], json!([]));

    for path in ["/", "/nowhere"] {
        let response = site.get(path);
        assert_says(
            header(&response, "content-security-policy"),
            "default-src 'none'",
        );
    }
}
