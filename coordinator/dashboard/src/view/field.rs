//! The kinds of value that a table can show, and how each is formatted.

use std::fmt::Display;

use maud::{Markup, Render, html};
use warpfleet_model::UtcTime;
use warpfleet_results::records::RevisionFields;
use warpfleet_wording::{count, duration, percent};

use crate::html::{Badge, values};

/// A text longer than this gets `Style::Prose`.
const MAX_LABEL_BYTES: usize = 32;

/// What one column shows for one record. The default is a field without a value.
///
/// A constructor that takes `impl Into<Option<T>>` turns `None` into a field without a value.
#[derive(Default)]
pub struct Field {
    content: Option<Markup>,
    pub(super) style: Style,
    url: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Style {
    #[default]
    Label,
    /// A long text, which may be broken anywhere but is not squeezed into a sliver.
    Prose,
    /// A number. A column that has one is aligned to the right.
    Figure,
}

impl Style {
    fn of_text(text: &str) -> Self {
        if text.len() > MAX_LABEL_BYTES {
            Self::Prose
        } else {
            Self::Label
        }
    }
}

impl Field {
    fn new(style: Style, content: impl Render) -> Self {
        Self {
            content: Some(content.render()),
            style,
            url: None,
        }
    }

    /// A number that is not finite has no value, just as it is null in JSON.
    fn figure<M: Render>(number: impl Into<Option<f64>>, write: impl FnOnce(f64) -> M) -> Self {
        match number.into() {
            Some(number) if number.is_finite() => Self::new(Style::Figure, write(number)),
            _ => Self::default(),
        }
    }

    /// Makes the field a link, if there is an address and the field has a value.
    pub fn link<'a>(self, url: impl Into<Option<&'a String>>) -> Self {
        Self {
            url: url.into().cloned(),
            ..self
        }
    }

    pub fn text(text: impl Display) -> Self {
        let text = text.to_string();
        Self::new(Style::of_text(&text), text)
    }

    pub fn optional_text(text: Option<impl Display>) -> Self {
        text.map(Self::text).unwrap_or_default()
    }

    pub fn list(items: &[String]) -> Self {
        Self::text(items.join(", "))
    }

    /// A text that may have code between backticks.
    pub fn message<'a>(text: impl Into<Option<&'a str>>) -> Self {
        match text.into() {
            Some(text) => Self::new(Style::of_text(text), values::message(text)),
            None => Self::default(),
        }
    }

    pub fn target<'a>(name: impl Into<Option<&'a str>>) -> Self {
        match name.into() {
            Some(name) => Self::new(Style::of_text(name), values::target(name)),
            None => Self::default(),
        }
    }

    pub fn badge(badge: impl Into<Badge>) -> Self {
        Self::new(Style::Label, badge.into())
    }

    pub fn flag(is_set: bool) -> Self {
        Self::text(if is_set { "yes" } else { "" })
    }

    pub fn time_of_day(time: impl Into<Option<UtcTime>>) -> Self {
        match time.into() {
            Some(time) => Self::new(Style::Label, values::time(time)),
            None => Self::default(),
        }
    }

    pub fn uuid<'a>(uuid: impl Into<Option<&'a str>>) -> Self {
        match uuid.into() {
            Some(uuid) => Self::new(Style::Label, html! { code.uuid { (uuid) } }),
            None => Self::default(),
        }
    }

    pub fn commit(commit: Option<&str>) -> Self {
        Self::revision(RevisionFields {
            commit,
            ..RevisionFields::default()
        })
    }

    pub fn revision(revision: RevisionFields<'_>) -> Self {
        let Some(commit) = revision.commit else {
            return Self::default();
        };
        let content = html! {
            (values::commit(commit))
            @if revision.dirty == Some(true) { " with changes" }
        };
        Self::new(Style::Label, content)
    }

    /// A whole number with all of its digits.
    pub fn integer(number: impl Display) -> Self {
        Self::new(Style::Figure, number.to_string())
    }

    pub fn optional_integer(number: Option<impl Display>) -> Self {
        number.map(Self::integer).unwrap_or_default()
    }

    /// A number that is rounded and abbreviated, as in `993k`.
    pub fn count(number: f64) -> Self {
        Self::figure(number, count)
    }

    pub fn duration(time_ns: impl Into<Option<f64>>) -> Self {
        Self::figure(time_ns, duration)
    }

    /// Half the width of a time's confidence interval.
    pub fn duration_margin(margin_ns: Option<f64>) -> Self {
        Self::figure(margin_ns, |margin_ns| format!("± {}", duration(margin_ns)))
    }

    pub fn change(share: impl Into<Option<f64>>) -> Self {
        Self::figure(share, values::change)
    }

    /// Half the width of a change's confidence interval.
    pub fn change_margin(share: Option<f64>) -> Self {
        Self::figure(share, |share| format!("± {}", percent(share)))
    }

    /// A share of a whole, as a percentage and a bar.
    pub fn share(share: f64) -> Self {
        Self::figure(
            share,
            |share| html! { (percent(share)) meter value=(share) {} },
        )
    }

    pub fn progress(share: Option<f64>) -> Self {
        Self::figure(share, |share| html! { progress value=(share) {} })
    }

    pub(super) fn is_blank(&self) -> bool {
        self.content
            .as_ref()
            .is_none_or(|content| content.0.is_empty())
    }
}

impl Render for Field {
    fn render(&self) -> Markup {
        match &self.content {
            Some(content) => values::optional_link(self.url.as_deref(), content),
            None => Markup::default(),
        }
    }
}
