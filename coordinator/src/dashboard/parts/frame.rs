//! What surrounds a page, and the controls and notices that any page may have.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::dashboard::STYLE;
use crate::dashboard::view::View;

const SECTIONS: [(&str, &str); 8] = [
    ("/", "Last night"),
    ("/alerts", "Alerts"),
    ("/series", "History"),
    ("/architectures", "Architectures"),
    ("/runs", "Runs"),
    ("/compare", "Compare"),
    ("/fleet", "Fleet"),
    ("/schedules", "Schedules"),
];
/// More choices than this are folded away.
const FEW_CHOICES: usize = 16;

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

pub fn site(path: &str, title: &str, content: Markup) -> Markup {
    let is_current = |own: &str| own.split('/').nth(1) == path.split('/').nth(1);
    let head = html! { link rel="stylesheet" href="/style.css"; link rel="icon" href="/icon.svg"; };
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header { nav aria-label="Sections" {
            span.brand { "Warpfleet" }
            @for (own, name) in SECTIONS { a href=(own) aria-current=[is_current(own).then_some("page")] { (name) } }
        } }
        main #content { (content) }
    };
    document(title, head, body)
}

pub fn file(title: &str, content: Markup) -> Markup {
    let head = html! {
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'";
        style { (PreEscaped(STYLE)) }
    };
    document(title, head, html! { main { (content) } })
}

/// Says what is lacking, and the command that brings it.
pub fn empty(what: &str, command: &str) -> Markup {
    html! { div.empty { p { (what) } pre { code { (command) } } } }
}

pub struct Choice {
    pub label: Markup,
    pub address: String,
    pub is_chosen: bool,
}

/// Each choice is a link, so that every state of a page has an address.
pub fn choices(title: &str, choices: impl IntoIterator<Item = Choice>) -> Markup {
    let choices = Vec::from_iter(choices);
    let link = |choice: &Choice| html! { a href=(choice.address) aria-current=[choice.is_chosen.then_some("true")] { (choice.label) } };
    html! {
        @if !choices.is_empty() {
            div.choices role="group" aria-label=(title) {
                span { (title) }
                div {
                    @if choices.len() <= FEW_CHOICES { @for choice in &choices { (link(choice)) } }
                    @else {
                        @for choice in choices.iter().filter(|choice| choice.is_chosen) { (link(choice)) }
                        details { summary { "All " (choices.len()) } div { @for choice in &choices { (link(choice)) } } }
                    }
                }
            }
        }
    }
}

/// For an option with a fixed set of values, each with its label.
pub fn switch(
    view: &View,
    title: &str,
    name: &str,
    chosen: &str,
    values: &[(&str, &str)],
) -> Markup {
    let choice = |&(value, label): &(&str, &str)| Choice {
        label: html! { (label) },
        address: view.setting(name, value),
        is_chosen: value == chosen,
    };
    choices(title, values.iter().map(choice))
}
