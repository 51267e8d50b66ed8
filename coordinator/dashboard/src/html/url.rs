//! The addresses of the pages, for links to them.

use warpfleet_model::{AlertId, CellId, ResultKey, RunId, SeriesId};
use warpfleet_results::Cell;

pub fn with_query<'a>(path: &str, options: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(options)
        .finish();
    if query.is_empty() {
        path.into()
    } else {
        format!("{path}?{query}")
    }
}

pub fn alert(id: AlertId) -> String {
    format!("/alerts/{id}")
}

pub fn run(id: RunId) -> String {
    format!("/runs/{id}")
}

pub fn series(id: SeriesId) -> String {
    format!("/series/{id}")
}

pub fn series_of_benchmark(project: &str, benchmark: &str) -> String {
    with_query("/series", [("project", project), ("benchmark", benchmark)])
}

pub fn architectures(benchmark: &str, run: RunId) -> String {
    with_query(
        "/architectures",
        [("benchmark", benchmark), ("run", &run.to_string())],
    )
}

pub fn result(key: ResultKey) -> String {
    let cell = format!("/runs/{}/cells/{}", key.cell.run, key.cell.number);
    if key.row == 0 {
        cell
    } else {
        format!("{cell}/{}", key.row)
    }
}

/// The key that the address of a cell's page is made from.
pub fn key_of(run: RunId, cell: &Cell) -> ResultKey {
    ResultKey {
        cell: CellId {
            run,
            number: cell.result.cell,
        },
        row: cell.result.row,
    }
}
