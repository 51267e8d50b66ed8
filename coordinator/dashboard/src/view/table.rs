//! Tables of records, shown a page at a time. Each can be exported with all of its rows and fields.

use std::io;
use std::ops::Range;

use maud::{Markup, html};
use serde::Serialize;
use warpfleet_results::stream::{Records, Visit};

use super::field::{Field, Style};
use super::{PAGE_OPTION_PREFIX, View};
use crate::problem::Problem;

const ROWS_PER_PAGE: usize = 50;
/// An export has this many records in memory at a time.
const ROWS_PER_EXPORT_BATCH: usize = 10_000;

pub struct Column<R> {
    title: &'static str,
    /// The name of the record's field that the column shows. A CSV without records has these names
    /// as its header.
    export_name: &'static str,
    field: fn(&R) -> Field,
}

impl<R> Column<R> {
    pub fn new(title: &'static str, export_name: &'static str, field: fn(&R) -> Field) -> Self {
        Self {
            title,
            export_name,
            field,
        }
    }
}

impl View {
    /// A table of records that are all in memory. Without records, nothing is shown.
    pub fn table<R: Serialize>(
        &self,
        name: &str,
        columns: &[Column<R>],
        records: &[R],
    ) -> Result<Markup, Problem> {
        self.table_with_export(
            name,
            columns,
            records.len(),
            |rows| Ok(&records[rows]),
            &|visit| records.iter().try_for_each(visit),
        )
    }

    /// A `table` under a heading. Without records, the heading is left out too.
    pub fn titled_table<R: Serialize>(
        &self,
        title: &str,
        name: &str,
        columns: &[Column<R>],
        records: &[R],
    ) -> Result<Markup, Problem> {
        Ok(html! {
            @if !records.is_empty() {
                h2 { (title) }
            }
            (self.table(name, columns, records)?)
        })
    }

    /// A table of `total` records, of which only those that are shown or exported are read.
    pub fn long_table<R: Serialize>(
        &self,
        name: &str,
        columns: &[Column<R>],
        total: usize,
        read: impl Fn(Range<usize>) -> Result<Vec<R>, Problem>,
    ) -> Result<Markup, Problem> {
        self.table_with_export(name, columns, total, &read, &|visit| {
            visit_in_batches(total, &read, visit)
        })
    }

    /// A table that shows the records that `read` gives, but exports those that `exported` gives.
    pub fn table_with_export<R: Serialize, Rows: AsRef<[R]>>(
        &self,
        name: &str,
        columns: &[Column<R>],
        total: usize,
        read: impl FnOnce(Range<usize>) -> Result<Rows, Problem>,
        exported: Records<'_, R>,
    ) -> Result<Markup, Problem> {
        let export_names: Vec<&str> = columns.iter().map(|column| column.export_name).collect();
        let export_links = self.offer_streamed(name, &export_names, exported)?;
        if self.is_export() || total == 0 {
            return Ok(html! {});
        }

        let pagination = Pagination::new(self, name, total)?;
        let records = read(pagination.rows())?;
        Ok(html! {
            div.scroll id=(name) tabindex="0" role="region" aria-label=(name) {
                (table_element(columns, records.as_ref()))
            }
            p.below {
                (pagination.links())
                (export_links)
            }
        })
    }
}

fn visit_in_batches<R>(
    total: usize,
    read: impl Fn(Range<usize>) -> Result<Vec<R>, Problem>,
    visit: Visit<'_, R>,
) -> io::Result<()> {
    for start in (0..total).step_by(ROWS_PER_EXPORT_BATCH) {
        let end = total.min(start + ROWS_PER_EXPORT_BATCH);
        let batch = read(start..end).map_err(|problem| io::Error::other(problem.text))?;
        for record in &batch {
            visit(record)?;
        }
    }
    Ok(())
}

/// A column with its field for each row of the page.
struct FilledColumn {
    title: &'static str,
    is_figure: bool,
    fields: Vec<Field>,
}

/// Columns that are blank for all of these records are left out.
fn table_element<R>(columns: &[Column<R>], records: &[R]) -> Markup {
    let mut shown = Vec::new();
    for column in columns {
        let fields: Vec<Field> = records.iter().map(column.field).collect();
        if !fields.iter().all(Field::is_blank) {
            shown.push(FilledColumn {
                title: column.title,
                is_figure: fields.iter().any(|field| field.style == Style::Figure),
                fields,
            });
        }
    }

    html! {
        table {
            thead {
                tr {
                    @for column in &shown {
                        th.figure[column.is_figure] scope="col" { (column.title) }
                    }
                }
            }
            tbody {
                @for row in 0..records.len() {
                    tr {
                        @for column in &shown {
                            @let field = &column.fields[row];
                            td.figure[column.is_figure].prose[field.style == Style::Prose] { (field) }
                        }
                    }
                }
            }
        }
    }
}

/// Which page of a table is shown.
struct Pagination<'a> {
    view: &'a View,
    table_name: &'a str,
    option: String,
    total_rows: usize,
    /// Pages are counted from 1.
    page: usize,
    last_page: usize,
}

impl<'a> Pagination<'a> {
    /// `total_rows` must not be 0.
    fn new(view: &'a View, table_name: &'a str, total_rows: usize) -> Result<Self, Problem> {
        let option = format!("{PAGE_OPTION_PREFIX}{table_name}");
        let last_page = total_rows.div_ceil(ROWS_PER_PAGE);
        let page = view
            .number::<usize>(&option)?
            .unwrap_or(1)
            .clamp(1, last_page);
        Ok(Self {
            view,
            table_name,
            option,
            total_rows,
            page,
            last_page,
        })
    }

    fn rows(&self) -> Range<usize> {
        let start = (self.page - 1) * ROWS_PER_PAGE;
        start..self.total_rows.min(start + ROWS_PER_PAGE)
    }

    fn links(&self) -> Markup {
        let rows = self.rows();
        html! {
            @if self.last_page > 1 {
                span { (rows.start + 1) "–" (rows.end) " of " (self.total_rows) }
            }
            @if self.page > 1 {
                a href=(self.url_of(self.page - 1)) rel="prev" { "Previous" }
            }
            @if self.page < self.last_page {
                a href=(self.url_of(self.page + 1)) rel="next" { "Next" }
            }
        }
    }

    fn url_of(&self, page: usize) -> String {
        let url = self.view.url_with(&self.option, &[&page.to_string()]);
        format!("{url}#{}", self.table_name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize)]
    struct Record {
        name: String,
        time_ns: Option<f64>,
        is_disturbed: bool,
        url: String,
    }

    #[test]
    fn a_page_of_a_table_has_only_the_columns_that_its_rows_use() {
        let mut records = Vec::new();
        for number in 0..52 {
            records.push(Record {
                name: format!("<{number}>"),
                time_ns: (number == 51).then_some(1500.0),
                is_disturbed: number == 0,
                url: format!("/{number}"),
            });
        }
        let columns: &[Column<Record>] = &[
            Column::new("Name", "name", |row| Field::text(&row.name)),
            Column::new("Time", "time_ns", |row| {
                Field::duration(row.time_ns).link(&row.url)
            }),
            Column::new("Disturbed", "is_disturbed", |row| {
                Field::flag(row.is_disturbed)
            }),
        ];

        let view = View::new(&"/list?page.times=9".parse().unwrap()).unwrap();
        let table = view
            .table("times", columns, &records)
            .unwrap()
            .into_string();
        insta::assert_snapshot!(table.replace("<tr>", "\n<tr>").replace("<p ", "\n<p "), @r#"
        <div class="scroll" id="times" tabindex="0" role="region" aria-label="times"><table><thead>
        <tr><th class="" scope="col">Name</th><th class="figure" scope="col">Time</th></tr></thead><tbody>
        <tr><td class="">&lt;50&gt;</td><td class="figure"></td></tr>
        <tr><td class="">&lt;51&gt;</td><td class="figure"><a href="/51">1.50 µs</a></td></tr></tbody></table></div>
        <p class="below"><span>51–52 of 52</span><a href="/list?page.times=1#times" rel="prev">Previous</a><span class="exports"><a href="/list?table=times&amp;format=csv" aria-label="times as CSV">CSV</a><a href="/list?table=times&amp;format=json" aria-label="times as JSON">JSON</a></span></p>
        "#);
    }
}
