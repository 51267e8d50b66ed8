//! One request for a page: its address, its options, and the format of its answer.
//!
//! A page is made in the same way for every format. Each of its tables is offered to the `View`,
//! and if CSV or JSON was asked for, one of those tables becomes the answer in place of the HTML.

pub mod controls;
mod export;
mod field;
mod page;
mod table;

use std::cell::RefCell;
use std::str::FromStr;

use axum::http::Uri;

use self::export::Exports;
pub use self::field::Field;
pub use self::page::Page;
pub use self::table::Column;
use crate::html::url;
use crate::problem::Problem;

const MAX_OPTIONS: usize = 200;
/// The option `page.NAME` says which page of the table NAME is shown.
const PAGE_OPTION_PREFIX: &str = "page.";

/// One of the values that an option in an address can have.
pub trait OptionValue: Copy {
    /// The value as it stands in the address.
    fn text(&self) -> &str;

    /// The value as a control shows it.
    fn label(&self) -> &str {
        self.text()
    }
}

impl OptionValue for &str {
    fn text(&self) -> &str {
        self
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Html,
    Csv,
    Json,
}

impl OptionValue for Format {
    fn text(&self) -> &str {
        match self {
            Self::Html => "html",
            Self::Csv => "csv",
            Self::Json => "json",
        }
    }
}

pub struct View {
    pub path: String,
    /// The page goes into a file, where no link would lead anywhere.
    pub is_report: bool,
    format: Format,
    /// The names and values in the address's query, in their order. A name may occur several times.
    options: Vec<(String, String)>,
    exports: RefCell<Exports>,
}

impl View {
    pub fn new(uri: &Uri) -> Result<Self, Problem> {
        let query = uri.query().unwrap_or_default();
        let options: Vec<_> = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        if options.len() > MAX_OPTIONS {
            return Err(Problem::bad_request(format!(
                "An address may have {MAX_OPTIONS} options."
            )));
        }

        let mut view = Self {
            // Only one slash stays in front, since a link that starts with two leads to another
            // host.
            path: format!("/{}", uri.path().trim_matches('/')),
            is_report: false,
            format: Format::Html,
            options,
            exports: RefCell::default(),
        };
        view.format = view.choice("format", &[Format::Html, Format::Csv, Format::Json])?;
        Ok(view)
    }

    pub fn for_report() -> Self {
        Self {
            path: String::new(),
            is_report: true,
            format: Format::Html,
            options: Vec::new(),
            exports: RefCell::default(),
        }
    }

    pub fn is_export(&self) -> bool {
        self.format != Format::Html
    }

    /// Every value that the address gives the option.
    pub fn all_values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.options
            .iter()
            .filter(move |(own_name, _)| own_name == name)
            .map(|(_, value)| value.as_str())
    }

    /// If the address has the option several times, the last value counts.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.all_values(name).last()
    }

    /// An empty value, as a blank field of a form sends it, counts as no value.
    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        let text = self.option(name).unwrap_or_default();
        if text.is_empty() {
            return Ok(None);
        }
        match text.trim().parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(Problem::bad_request(format!(
                "“{name}” takes a whole number, not “{text}”."
            ))),
        }
    }

    /// The choice that the option names. Without the option, that is the first choice.
    pub fn choice<T: OptionValue>(&self, name: &str, choices: &[T]) -> Result<T, Problem> {
        let given = self.option(name);
        for choice in choices {
            if given.is_none_or(|given| given == choice.text()) {
                return Ok(*choice);
            }
        }

        let texts: Vec<&str> = choices.iter().map(T::text).collect();
        Err(Problem::bad_request(format!(
            "“{name}” can be {}, but not “{}”.",
            texts.join(", "),
            given.unwrap_or_default()
        )))
    }

    /// The options that links from this page to itself keep. Page numbers are dropped, so tables go
    /// back to their first page.
    fn lasting_options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .filter(|(name, _)| !name.starts_with(PAGE_OPTION_PREFIX))
    }

    pub fn url(&self) -> String {
        url::with_query(&self.path, self.lasting_options())
    }

    /// This page's address, with the given values in place of those that the option has now.
    pub fn url_with(&self, name: &str, values: &[&str]) -> String {
        let kept = self
            .lasting_options()
            .filter(|&(own_name, _)| own_name != name);
        let added = values.iter().map(|&value| (name, value));
        url::with_query(&self.path, kept.chain(added))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view_of(address: &str) -> View {
        View::new(&address.parse().unwrap()).unwrap()
    }

    #[test]
    fn a_link_replaces_one_option_and_turns_tables_back() {
        let view = view_of("//series/7/?with=a&days=60&page.results=3&with=b");
        assert_eq!(
            view.url_with("with", &["c d"]),
            "/series/7?days=60&with=c+d"
        );
    }

    #[test]
    fn a_choice_is_the_last_one_given_or_else_the_first_one_offered() {
        let view = view_of("/?size=small&size=large");
        assert_eq!(view.choice("size", &["small", "large"]).unwrap(), "large");
        assert_eq!(view.choice("colour", &["red", "blue"]).unwrap(), "red");

        let problem = view.choice("size", &["tiny", "small"]).unwrap_err();
        assert_eq!(problem.text, "“size” can be tiny, small, but not “large”.");
    }
}
