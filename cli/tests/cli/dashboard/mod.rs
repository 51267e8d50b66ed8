//! The dashboard over plain HTTP, and reports.

mod history;
mod pages;
mod safety;

/// Every part of a text that follows `start`, up to the next `end`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    text.split(start)
        .skip(1)
        .map(|rest| rest.split(end).next().unwrap())
        .collect()
}
