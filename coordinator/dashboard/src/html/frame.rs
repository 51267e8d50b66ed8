//! The document around a page's content, and the hint that fills an empty page.

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub const STYLE: &str = include_str!("style.css");
pub const ICON: &str = include_str!("icon.svg");

/// The path and the name of each link in the navigation bar.
const SECTIONS: &[(&str, &str)] = &[
    ("/", "Last night"),
    ("/alerts", "Alerts"),
    ("/series", "History"),
    ("/architectures", "Architectures"),
    ("/runs", "Runs"),
    ("/compare", "Compare"),
    ("/fleet", "Fleet"),
    ("/schedules", "Schedules"),
];

/// A page of the dashboard, with the navigation bar. The section that `path` lies in is marked.
pub fn site(path: &str, title: &str, content: Markup) -> Markup {
    let head = html! {
        link rel="stylesheet" href="/style.css";
        link rel="icon" href="/icon.svg";
    };
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header {
            nav aria-label="Sections" {
                span.brand { "Warpfleet" }
                @for &(section_path, name) in SECTIONS {
                    @let is_current = first_segment(section_path) == first_segment(path);
                    a href=(section_path) aria-current=[is_current.then_some("page")] { (name) }
                }
            }
        }
        main #content { (content) }
    };
    document(title, head, body)
}

fn first_segment(path: &str) -> Option<&str> {
    path.split('/').nth(1)
}

/// A file that holds its own style sheet, and may load nothing.
pub fn standalone(title: &str, content: Markup) -> Markup {
    let head = html! {
        meta http-equiv="Content-Security-Policy"
            content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'";
        style { (PreEscaped(STYLE)) }
    };
    let body = html! {
        main { (content) }
    };
    document(title, head, body)
}

fn document(title: &str, head: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Warpfleet" }
                (head)
            }
            body { (body) }
        }
    }
}

/// Says what an empty page lacks, and shows the command that would fill it.
pub fn hint(text: &str, command: &str) -> Markup {
    html! {
        div.empty {
            p { (text) }
            pre { code { (command) } }
        }
    }
}
