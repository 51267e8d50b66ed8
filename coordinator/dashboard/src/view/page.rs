//! A finished page, and the HTTP response that is made of it.

use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};

use super::{OptionValue, View};
use crate::html::frame;
use crate::problem::Problem;

const RELOAD_SECONDS: &str = "2";

pub struct Page {
    pub title: String,
    pub body: Markup,
    /// The page shows something that is still going on, so the browser loads it again.
    pub is_live: bool,
}

/// Whether the reader lets a live page reload itself.
#[derive(Clone, Copy, PartialEq)]
enum Updates {
    On,
    Off,
}

impl OptionValue for Updates {
    fn text(&self) -> &str {
        match self {
            Self::On => "on",
            Self::Off => "off",
        }
    }
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self {
            title: title.into(),
            body,
            is_live: false,
        }
    }

    pub fn live_if(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }

    pub fn respond(self, view: &View) -> Result<Response, Problem> {
        if view.is_export() {
            return view.exports.take().into_response();
        }

        let updates = view.choice("live", &[Updates::On, Updates::Off])?;
        let body = html! {
            @if self.is_live {
                (updates_notice(view, updates))
            }
            (self.body)
        };
        let document = Html(frame::site(&view.path, &self.title, body).into_string());

        if self.is_live && updates == Updates::On {
            Ok(([(header::REFRESH, RELOAD_SECONDS)], document).into_response())
        } else {
            Ok(document.into_response())
        }
    }
}

fn updates_notice(view: &View, updates: Updates) -> Markup {
    html! {
        p.live {
            @match updates {
                Updates::On => {
                    "This page updates itself. "
                    a href=(view.url_with("live", &[Updates::Off.text()])) { "Pause" }
                }
                Updates::Off => {
                    "Updates are paused. "
                    a href=(view.url_with("live", &[])) { "Resume" }
                }
            }
        }
    }
}
