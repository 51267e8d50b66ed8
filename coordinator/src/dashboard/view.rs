//! One request for a page: its address, its options, and the form that the answer takes.

use std::cell::RefCell;

use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};

use super::export::Export;
use super::parts::{frame, words};
use crate::store::StoreError;
use crate::store::results::ResultKey;

const MAX_OPTIONS: usize = 200;
const RELOAD_SECONDS: &str = "2";

#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    pub text: String,
    pub store_error: Option<Box<StoreError>>,
}

impl Problem {
    pub fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self {
            status,
            text: text.into(),
            store_error: None,
        }
    }

    pub fn bad(text: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    pub fn missing(text: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, text)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or("Error");
        let body = html! { h1 { (title) } p { (words::message(&self.text)) } p { a href="/" { "Back to last night" } } };
        (self.status, Html(frame::site("", title, body).0)).into_response()
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            text: error.to_string(),
            store_error: Some(error.into()),
        }
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        StoreError::from(error).into()
    }
}

impl From<warpfleet_proto::Malformed> for Problem {
    fn from(malformed: warpfleet_proto::Malformed) -> Self {
        StoreError::Failed(malformed.to_string()).into()
    }
}

impl From<tonic::Status> for Problem {
    fn from(status: tonic::Status) -> Self {
        let code = match status.code() {
            tonic::Code::NotFound => StatusCode::NOT_FOUND,
            tonic::Code::InvalidArgument => StatusCode::BAD_REQUEST,
            tonic::Code::FailedPrecondition => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(code, status.message())
    }
}

pub struct Page {
    pub title: String,
    pub body: Markup,
    /// It shows something that is still going on, so the browser loads it again.
    pub is_live: bool,
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self {
            title: title.into(),
            body,
            is_live: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Site,
    /// A report, in which no link would lead anywhere.
    File,
    Csv,
    Json,
}

/// A table of the page, with its export if it is the one that was asked for.
pub struct Offered {
    pub name: String,
    pub export: Option<Export>,
}

pub struct View {
    pub path: String,
    pub medium: Medium,
    options: Vec<(String, String)>,
    pub tables: RefCell<Vec<Offered>>,
}

pub fn cell_address(ResultKey { cell, row }: ResultKey) -> String {
    let row = if row == 0 {
        String::new()
    } else {
        format!("/{row}")
    };
    format!("/runs/{}/cells/{}{row}", cell.run, cell.number)
}

pub fn address<'a>(path: &str, options: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    match form_urlencoded::Serializer::new(String::new())
        .extend_pairs(options)
        .finish()
    {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

impl View {
    pub fn new(uri: &Uri) -> Result<Self, Problem> {
        let options: Vec<_> = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
        if options.len() > MAX_OPTIONS {
            return Err(Problem::bad(format!(
                "An address may have {MAX_OPTIONS} options."
            )));
        }
        // With one slash in front, since a link that starts with two leads to another host.
        let view = Self {
            path: format!("/{}", uri.path().trim_matches('/')),
            options,
            ..Self::for_file()
        };
        let medium = match view.choice("format", &["html", "csv", "json"])? {
            "csv" => Medium::Csv,
            "json" => Medium::Json,
            _ => Medium::Site,
        };
        Ok(Self { medium, ..view })
    }

    pub fn for_file() -> Self {
        Self {
            path: String::new(),
            medium: Medium::File,
            options: Vec::new(),
            tables: RefCell::default(),
        }
    }

    pub fn is_export(&self) -> bool {
        matches!(self.medium, Medium::Csv | Medium::Json)
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.options
            .iter()
            .filter(move |(own, _)| own == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.all(name).last()
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        let parse = |text: &str| {
            text.trim()
                .parse()
                .map_err(|_| Problem::bad(format!("“{name}” takes a whole number, not “{text}”.")))
        };
        self.option(name)
            .filter(|text| !text.is_empty())
            .map(parse)
            .transpose()
    }

    /// The first is the default.
    pub fn choice<'a>(&self, name: &str, choices: &[&'a str]) -> Result<&'a str, Problem> {
        let Some(text) = self.option(name) else {
            return Ok(choices.first().copied().unwrap_or_default());
        };
        let unknown = || {
            Problem::bad(format!(
                "“{name}” can be {}, but not “{text}”.",
                choices.join(", ")
            ))
        };
        choices
            .iter()
            .copied()
            .find(|&choice| choice == text)
            .ok_or_else(unknown)
    }

    /// This address with the named options replaced. Tables go back to their first page.
    pub fn with(&self, names: &[&str], replacements: &[(&str, &str)]) -> String {
        let options = self
            .options
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = options.filter(|(name, _)| !names.contains(name) && !name.starts_with("page."));
        address(&self.path, kept.chain(replacements.iter().copied()))
    }

    pub fn setting(&self, name: &str, value: &str) -> String {
        self.with(&[name], &[(name, value)])
    }

    pub fn respond(&self, page: Page) -> Result<Response, Problem> {
        if self.is_export() {
            return self.export();
        }
        let is_paused = self.choice("live", &["on", "off"])? == "off";
        let body = html! {
            @if page.is_live {
                p.live {
                    @if is_paused { "Updates are paused. " a href=(self.with(&["live"], &[])) { "Resume" } }
                    @else { "This page updates itself. " a href=(self.setting("live", "off")) { "Pause" } }
                }
            }
            (page.body)
        };
        let reload = (page.is_live && !is_paused).then_some([(header::REFRESH, RELOAD_SECONDS)]);
        Ok((reload, Html(frame::site(&self.path, &page.title, body).0)).into_response())
    }

    fn export(&self) -> Result<Response, Problem> {
        let tables = self.tables.take();
        let names = Vec::from_iter(tables.iter().map(|table| table.name.as_str())).join(", ");
        let export = tables
            .into_iter()
            .find_map(|table| table.export)
            .map(IntoResponse::into_response);
        export.ok_or_else(|| {
            Problem::missing(format!(
                "This page has no such table. Its tables are: {names}."
            ))
        })
    }
}
