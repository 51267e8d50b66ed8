//! A table as CSV or JSON. A long one goes through a temporary file, so that it neither fills the memory nor keeps a
//! reader of the database waiting for a slow client.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Seek, Write};

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tempfile::SpooledTempFile;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use warpfleet_results::csv;
use warpfleet_results::stream::{JsonArray, Records};

use super::view::{Medium, Problem};
use crate::coordinator::compute;

const BYTES_IN_MEMORY: usize = 4 << 20;
const CHUNK_BYTES: usize = 256 << 10;

pub struct Export {
    name: String,
    medium: Medium,
    file: SpooledTempFile,
    bytes: u64,
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("The export cannot be written: {error}."),
        )
    }
}

impl Export {
    /// `fields` are the header of a CSV without records.
    pub fn write(
        name: &str,
        medium: Medium,
        fields: &[&str],
        records: Records<'_>,
    ) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, SpooledTempFile::new(BYTES_IN_MEMORY));
        if medium == Medium::Json {
            serde_json::to_writer(&mut out, &BTreeMap::from([(name, JsonArray(records))]))?;
            writeln!(out)?;
        } else {
            csv::write_records(&mut out, records, fields)?;
        }
        let mut file = out.into_inner()?;
        let bytes = file.stream_position()?;
        file.rewind()?;
        Ok(Self {
            name: name.into(),
            medium,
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
        if self.medium == Medium::Json {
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

/// Ends with the file, or when the client has gone. A body that ends early fails against its stated length.
async fn send_chunks(mut file: SpooledTempFile, sender: mpsc::Sender<io::Result<Vec<u8>>>) {
    loop {
        let read = compute(move || {
            let mut chunk = Vec::new();
            (&mut file)
                .take(CHUNK_BYTES as u64)
                .read_to_end(&mut chunk)
                .map(|_| (file, chunk))
        });
        let Ok(Ok((rest, chunk))) = read.await else {
            return;
        };
        if chunk.is_empty() || sender.send(Ok(chunk)).await.is_err() {
            return;
        }
        file = rest;
    }
}
