//! Offers a page's records as CSV and JSON.
//!
//! A long export goes through a temporary file, so that it neither fills the memory nor keeps a
//! reader of the database waiting for a slow client.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Seek, Write};

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde::Serialize;
use tempfile::SpooledTempFile;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use warpfleet_results::csv;
use warpfleet_results::stream::{JsonArray, Records};

use super::{Format, OptionValue, View};
use crate::html::url;
use crate::problem::Problem;

const MAX_BYTES_IN_MEMORY: usize = 4 << 20;
const CHUNK_BYTES: usize = 256 << 10;

/// What a page has offered so far.
#[derive(Default)]
pub(super) struct Exports {
    table_names: Vec<String>,
    /// The export of the table that the address asks for, once that table has been offered.
    requested: Option<Export>,
}

impl Exports {
    pub(super) fn into_response(self) -> Result<Response, Problem> {
        match self.requested {
            Some(export) => Ok(export.into_response()),
            None => Err(Problem::not_found(format!(
                "This page has no such table. Its tables are: {}.",
                self.table_names.join(", ")
            ))),
        }
    }
}

impl View {
    /// Offers the records for export under `name`. If the address asks for this export, the records
    /// become the response. Otherwise this returns the links to their CSV and JSON.
    ///
    /// `make_records` is called only for an export. `usual_fields` are the header of a CSV without
    /// records.
    pub fn offer<R: Serialize>(
        &self,
        name: &str,
        usual_fields: &[&str],
        make_records: impl FnOnce() -> Vec<R>,
    ) -> Result<Markup, Problem> {
        let records = if self.is_export_of(name) {
            make_records()
        } else {
            Vec::new()
        };
        self.offer_streamed(name, usual_fields, &|visit| {
            records.iter().try_for_each(visit)
        })
    }

    /// Does what `offer` does, for records that may be too many for memory.
    pub(super) fn offer_streamed<R: Serialize>(
        &self,
        name: &str,
        usual_fields: &[&str],
        records: Records<'_, R>,
    ) -> Result<Markup, Problem> {
        if self.is_export_of(name) {
            let export =
                Export::write(name, self.format, usual_fields, records).map_err(cannot_write)?;
            self.exports.borrow_mut().requested = Some(export);
        }
        self.exports.borrow_mut().table_names.push(name.into());

        Ok(html! {
            @if !self.is_report && !self.is_export() {
                span.exports {
                    (self.export_link(name, Format::Csv))
                    (self.export_link(name, Format::Json))
                }
            }
        })
    }

    /// If the address names no table, the first one that is offered is exported.
    fn is_export_of(&self, name: &str) -> bool {
        let is_requested = match self.option("table") {
            Some(requested) => requested == name,
            None => self.exports.borrow().table_names.is_empty(),
        };
        self.is_export() && is_requested
    }

    fn export_link(&self, name: &str, format: Format) -> Markup {
        let added = [("table", name), ("format", format.text())];
        let url = url::with_query(&self.path, self.lasting_options().chain(added));
        let label = format.text().to_uppercase();
        html! {
            a href=(url) aria-label={ (name) " as " (label) } { (label) }
        }
    }
}

fn cannot_write(error: io::Error) -> Problem {
    let text = format!("The export cannot be written: {error}.");
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, text)
}

struct Export {
    name: String,
    format: Format,
    file: SpooledTempFile,
    bytes: u64,
}

impl Export {
    fn write<R: Serialize>(
        name: &str,
        format: Format,
        usual_fields: &[&str],
        records: Records<'_, R>,
    ) -> io::Result<Self> {
        let mut out =
            BufWriter::with_capacity(CHUNK_BYTES, SpooledTempFile::new(MAX_BYTES_IN_MEMORY));
        if format == Format::Json {
            serde_json::to_writer(&mut out, &BTreeMap::from([(name, JsonArray(records))]))?;
            writeln!(out)?;
        } else {
            csv::write_records(&mut out, records, usual_fields)?;
        }

        let mut file = out.into_inner()?;
        let bytes = file.stream_position()?;
        file.rewind()?;
        Ok(Self {
            name: name.into(),
            format,
            file,
            bytes,
        })
    }
}

impl IntoResponse for Export {
    fn into_response(self) -> Response {
        let (sender, chunks) = mpsc::channel(1);
        tokio::spawn(send_chunks(self.file, sender));
        let body = Body::from_stream(ReceiverStream::new(chunks));

        let length = [(header::CONTENT_LENGTH, HeaderValue::from(self.bytes))];
        if self.format == Format::Json {
            return (length, [(header::CONTENT_TYPE, "application/json")], body).into_response();
        }
        let attachment = format!("attachment; filename=\"{}.csv\"", self.name);
        let headers = [
            (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
            (header::CONTENT_DISPOSITION, &attachment),
        ];
        (length, headers, body).into_response()
    }
}

/// Sends the file until it ends or the client has gone.
///
/// After a read error the body just ends, and the client sees that it is shorter than its stated
/// length.
async fn send_chunks(mut file: SpooledTempFile, sender: mpsc::Sender<io::Result<Vec<u8>>>) {
    loop {
        // The file moves to a blocking thread for each read, and comes back with the chunk.
        let reading = tokio::task::spawn_blocking(move || {
            let chunk = read_chunk(&mut file);
            (file, chunk)
        });
        let Ok((returned_file, Ok(chunk))) = reading.await else {
            return;
        };
        if chunk.is_empty() || sender.send(Ok(chunk)).await.is_err() {
            return;
        }
        file = returned_file;
    }
}

fn read_chunk(file: &mut SpooledTempFile) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::new();
    file.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok(chunk)
}
