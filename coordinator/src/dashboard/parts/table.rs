//! Tables of records. Each can also be had as CSV and JSON, with all of its rows and fields.

use std::io;
use std::ops::Range;

use maud::{Markup, html};
use serde_json::Value;
use warpfleet_matrix::number::{count, duration, percent};
use warpfleet_results::plain;
use warpfleet_results::stream::Records;

use super::words;
use crate::dashboard::export::Export;
use crate::dashboard::view::{Medium, Offered, Problem, View};

const PAGE_ROWS: usize = 50;
/// An export has this many records in memory at a time.
const EXPORT_ROWS: usize = 10_000;

/// A title, a field, and the field with the address that it links to, if any.
pub type Column = (&'static str, &'static str, &'static str);

/// A field's name says how people want to read it.
fn shown(field: &str, record: &Value) -> Markup {
    match (field, &record[field]) {
        ("state" | "status" | "verdict", Value::String(word)) => words::badge(word),
        ("target", Value::String(name)) => words::target(name),
        (_, Value::String(time)) if field == "at" || field.ends_with("_at") => words::time(time),
        ("uuid", Value::String(uuid)) => html! { code.uuid { (uuid) } },
        (_, Value::String(commit)) if field.starts_with("commit") => {
            html! { (words::commit(commit)) @if record["dirty"] == true { " with changes" } }
        }
        ("reason" | "access", Value::String(text)) => words::message(text),
        (_, Value::Bool(flag)) => html! { @if *flag { "yes" } },
        (_, value) => match (field, value.as_f64()) {
            ("interval_ns", Some(time_ns)) => html! { "± " (duration(time_ns)) },
            (_, Some(time_ns)) if field.ends_with("_ns") => html! { (duration(time_ns)) },
            ("change" | "standing", Some(share)) => words::change(share),
            ("share", Some(share)) => html! { (percent(share)) meter value=(share) {} },
            ("margin", Some(share)) => html! { "± " (percent(share)) },
            ("progress", Some(share)) => html! { progress value=(share) {} },
            ("value" | "requests" | "steps", Some(figure)) => html! { (count(figure)) },
            _ => html! { (plain(value)) },
        },
    }
}

/// Long text that may be broken anywhere, but not squeezed into a sliver.
fn is_prose(field: &str, record: &Value) -> bool {
    !field.starts_with("commit") && field != "uuid" && plain(&record[field]).len() > 32
}

impl View {
    /// Makes the records the answer if they are what was asked for, and gives the links that ask for them.
    pub fn offer(
        &self,
        name: &str,
        fields: Vec<&'static str>,
        records: impl FnOnce() -> Result<Vec<Value>, Problem>,
    ) -> Result<Markup, Problem> {
        let records = if self.exports(name) {
            records()?
        } else {
            Vec::new()
        };
        self.offer_streamed(name, &fields, &|visit| records.iter().try_for_each(visit))
    }

    /// Whether the table is the one to export. If the address names none, that is the first.
    fn exports(&self, name: &str) -> bool {
        self.is_export()
            && self
                .option("table")
                .map_or(self.tables.borrow().is_empty(), |wanted| wanted == name)
    }

    /// As `offer`, for records that may be too many for memory.
    fn offer_streamed(
        &self,
        name: &str,
        fields: &[&str],
        records: Records<'_>,
    ) -> Result<Markup, Problem> {
        let export = self
            .exports(name)
            .then(|| Export::write(name, self.medium, fields, records))
            .transpose()?;
        self.tables.borrow_mut().push(Offered {
            name: name.into(),
            export,
        });
        let link = |format: &str| {
            let (address, label) = (
                self.with(&[], &[("table", name), ("format", format)]),
                format.to_uppercase(),
            );
            html! { a href=(address) aria-label={ (name) " as " (label) } { (label) } }
        };
        Ok(
            html! { @if self.medium == Medium::Site { span.exports { (link("csv")) (link("json")) } } },
        )
    }

    pub fn table<T>(
        &self,
        name: &str,
        columns: &[Column],
        items: &[T],
        record: impl Fn(&T) -> Value,
    ) -> Result<Markup, Problem> {
        self.long_table(name, columns, items.len(), |rows| {
            Ok(items[rows].iter().map(&record).collect())
        })
    }

    /// Asks only for the records that it shows. Columns in which those have nothing are left out.
    pub fn long_table(
        &self,
        name: &str,
        columns: &[Column],
        total: usize,
        records: impl Fn(Range<usize>) -> Result<Vec<Value>, Problem>,
    ) -> Result<Markup, Problem> {
        let all: Records<'_> = &|visit| {
            for start in (0..total).step_by(EXPORT_ROWS) {
                let batch = records(start..total.min(start + EXPORT_ROWS));
                batch
                    .map_err(|problem| io::Error::other(problem.text))?
                    .iter()
                    .try_for_each(&mut *visit)?;
            }
            Ok(())
        };
        self.table_with_export(name, columns, total, &records, all)
    }

    /// As `long_table`, but an export has the records of `all`.
    pub fn table_with_export(
        &self,
        name: &str,
        columns: &[Column],
        total: usize,
        records: impl Fn(Range<usize>) -> Result<Vec<Value>, Problem>,
        all: Records<'_>,
    ) -> Result<Markup, Problem> {
        let exports = self.offer_streamed(
            name,
            &Vec::from_iter(columns.iter().map(|column| column.1)),
            all,
        )?;
        if self.is_export() || total == 0 {
            return Ok(html! {});
        }
        let (option, pages) = (format!("page.{name}"), total.div_ceil(PAGE_ROWS));
        let page = self.number::<usize>(&option)?.unwrap_or(1).clamp(1, pages);
        let rows = (page - 1) * PAGE_ROWS..total.min(page * PAGE_ROWS);
        let records = records(rows.clone())?;
        let is_used = |(_, field, _): &&Column| {
            records
                .iter()
                .any(|record| !shown(field, record).0.is_empty())
        };
        let is_figure = |field: &str| {
            records.iter().any(|record| record[field].is_number()) && !matches!(field, "run" | "id")
        };
        let columns: Vec<_> = columns
            .iter()
            .filter(is_used)
            .map(|column| (column, is_figure(column.1)))
            .collect();
        let turn = |page: usize| format!("{}#{name}", self.setting(&option, &page.to_string()));
        Ok(html! {
            div.scroll id=(name) tabindex="0" role="region" aria-label=(name) { table {
                thead { tr { @for ((title, ..), is_figure) in &columns { th.figure[*is_figure] scope="col" { (title) } } } }
                tbody { @for record in &records { tr { @for ((_, field, link), is_figure) in &columns {
                    td.figure[*is_figure].prose[is_prose(field, record)] {
                        @match record[link].as_str() {
                            Some(address) if !record[field].is_null() => { a href=(address) { (shown(field, record)) } }
                            _ => { (shown(field, record)) }
                        }
                    }
                } } } }
            } }
            p.below {
                @if pages > 1 {
                    span { (rows.start + 1) "–" (rows.end) " of " (total) }
                    @if page > 1 { a href=(turn(page - 1)) rel="prev" { "Previous" } }
                    @if page < pages { a href=(turn(page + 1)) rel="next" { "Next" } }
                }
                (exports)
            }
        })
    }

    /// Names and their values.
    pub fn pairs<V: serde::Serialize>(
        &self,
        name: &str,
        pairs: &[(&str, V)],
    ) -> Result<Markup, Problem> {
        let record = |(name, value): &(&str, V)| serde_json::json!({"name": name, "value": value});
        self.table(
            name,
            &[("Name", "name", ""), ("Value", "value", "")],
            pairs,
            record,
        )
    }
}
