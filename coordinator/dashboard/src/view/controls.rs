//! The controls of a page. Each choice is a link, so that every state of a page has an address.

use maud::{Markup, Render, html};

use super::{OptionValue, View};

/// If there are more choices than this, those that are not chosen are folded away.
const MAX_UNFOLDED_CHOICES: usize = 16;

pub struct Choice {
    pub label: Markup,
    pub url: String,
    pub is_chosen: bool,
}

impl Render for Choice {
    fn render(&self) -> Markup {
        html! {
            a href=(self.url) aria-current=[self.is_chosen.then_some("true")] { (self.label) }
        }
    }
}

pub fn choices(title: &str, choices: &[Choice]) -> Markup {
    if choices.is_empty() {
        return html! {};
    }

    let is_folded = choices.len() > MAX_UNFOLDED_CHOICES;
    html! {
        div.choices role="group" aria-label=(title) {
            span { (title) }
            div {
                @for choice in choices {
                    @if choice.is_chosen || !is_folded { (choice) }
                }
                @if is_folded {
                    details {
                        summary { "All " (choices.len()) }
                        div {
                            @for choice in choices { (choice) }
                        }
                    }
                }
            }
        }
    }
}

/// A control that sets `option` to one of `values`.
pub fn switch<T: OptionValue>(
    view: &View,
    title: &str,
    option: &str,
    chosen: T,
    values: &[T],
) -> Markup {
    let mut links = Vec::new();
    for value in values {
        links.push(Choice {
            label: value.label().render(),
            url: view.url_with(option, &[value.text()]),
            is_chosen: value.text() == chosen.text(),
        });
    }
    choices(title, &links)
}
