//! `import`: results that were measured elsewhere.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;
use prost::Message;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use warpfleet_coordinator::Role;
use warpfleet_importer::{MAX_FILE_BYTES, Options, Record};
use warpfleet_model::BlobId;
use warpfleet_proto::{MAX_IMPORT_BYTES, v1};

use crate::arguments::{Global, Import};
use crate::connection::{self, History};
use crate::failure::Failure;
use crate::note;
use crate::output::Listing;
use crate::spool::{Place, Spool};

const RECORDS_AT_ONCE: usize = 1000;
/// Columns of `history`'s own CSV that it works out anew.
const DERIVED: [&str; 4] = ["emulated", "change", "run", "disturbed"];

fn options(arguments: &Import) -> Result<Options, String> {
    let zone = |name: &String| {
        jiff::tz::TimeZone::get(name)
            .map_err(|_| format!("`{name}` is no time zone; write one such as Europe/Berlin"))
    };
    let options = Options {
        time: None,
        target: arguments.target.clone(),
        commit: arguments.commit.clone(),
        time_zone: arguments.time_zone.as_ref().map(zone).transpose()?,
        date_order: arguments.date_order,
        decimal: arguments.decimal,
    };
    let time = arguments
        .time
        .as_ref()
        .map(|time| warpfleet_importer::parse_time(time, &options))
        .transpose();
    Ok(Options {
        time: time.map_err(|error| format!("--time: {error}"))?,
        ..options
    })
}

/// What tells the cards of one model apart. Of a file that `history` wrote, only the labels that were its own stay.
fn take_source(labels: &mut BTreeMap<String, String>, method: &str) -> String {
    if labels.contains_key("emulated") && labels.contains_key("disturbed") {
        let source = Vec::from_iter(
            ["source", "card_alert"]
                .iter()
                .filter_map(|&name| labels.remove(name)),
        )
        .join("#");
        labels.retain(|name, _| !DERIVED.contains(&name.as_str()));
        return source;
    }
    let names: &[_] = if method.starts_with("nvbench") {
        &["device"]
    } else {
        &["uuid", "gpu_uuid", "gpu uuid"]
    };
    names
        .iter()
        .find_map(|&name| labels.get(name))
        .cloned()
        .unwrap_or_default()
}

fn record_message(
    record: Record,
    project: Option<&String>,
    file_hash: BlobId,
) -> v1::ImportedRecord {
    let Record {
        benchmark,
        axes,
        target,
        method,
        time,
        time_ns,
        commit,
        mut labels,
    } = record;
    let disturbed = labels
        .get("disturbed")
        .is_some_and(|text| text.eq_ignore_ascii_case("true"));
    let source = take_source(&mut labels, &method);
    let own_project = labels.remove("project");
    v1::ImportedRecord {
        project: project.cloned().or(own_project).unwrap_or_default(),
        benchmark,
        axes_json: Value::from(axes).to_string(),
        target,
        method,
        at: time.map(|time| time.to_string()),
        time_ns,
        commit,
        source,
        disturbed,
        labels,
        file_hash: if time.is_none() {
            file_hash.0.into()
        } else {
            Vec::new()
        },
    }
}

/// Whether a file's dates mostly rise or mostly fall from row to row.
#[derive(Default)]
struct Direction {
    last: Option<Timestamp>,
    rises: usize,
    falls: usize,
}

impl Direction {
    fn follow(&mut self, time: Option<Timestamp>) {
        match time.zip(self.last).map(|(time, last)| time.cmp(&last)) {
            Some(Ordering::Greater) => self.rises += 1,
            Some(Ordering::Less) => self.falls += 1,
            _ => {}
        }
        self.last = time;
    }
}

/// A file whose records have been checked and wait in the spool.
struct SpooledFile {
    batches: Vec<Place>,
    starts_with_newest: bool,
}

fn read(
    path: &str,
    options: &Options,
    project: Option<&String>,
    spool: &mut Spool<v1::ImportRequest>,
) -> Result<SpooledFile, Failure> {
    let bytes = warpfleet_submitter::read_bytes(path, MAX_FILE_BYTES).map_err(Failure::BadInput)?;
    let hash = BlobId::of(&bytes);
    let mut direction = Direction::default();
    let mut batch = v1::ImportRequest::default();
    let mut batches: Vec<io::Result<Place>> = Vec::new();
    let mut record_bytes = 0;
    let notes = warpfleet_importer::read(&bytes, options, &mut |record| {
        if batch.records.len() == RECORDS_AT_ONCE {
            batches.push(spool.push(&batch));
            batch.records.clear();
        }
        direction.follow(record.time);
        record_bytes += batch
            .records
            .push_mut(record_message(record, project, hash))
            .encoded_len();
        if record_bytes > MAX_IMPORT_BYTES {
            return Err(format!(
                "one file may have {} MiB of records; split it",
                MAX_IMPORT_BYTES >> 20
            ));
        }
        Ok(())
    });
    for text in notes.map_err(|error| Failure::BadInput(format!("{path}: {error}")))? {
        note(format!("{path}: {text}"));
    }
    batches.push(spool.push(&batch));
    Ok(SpooledFile {
        batches: batches.into_iter().collect::<Result<_, _>>()?,
        starts_with_newest: direction.falls > direction.rises,
    })
}

async fn send(
    client: &mut History,
    spool: &Spool<v1::ImportRequest>,
    mut file: SpooledFile,
) -> Result<v1::ImportResponse, Failure> {
    // Rows of one day keep their order, which in a file that starts with the newest is the reverse.
    if file.starts_with_newest {
        file.batches.reverse();
    }
    let (sender, receiver) = mpsc::channel(1);
    let feed = async move {
        for (index, &place) in file.batches.iter().enumerate() {
            let mut batch = spool.get(place)?;
            if file.starts_with_newest {
                batch.records.reverse();
            }
            batch.is_last = index + 1 == file.batches.len();
            if sender.send(batch).await.is_err() {
                // The call has ended, and its answer says why.
                break;
            }
        }
        Ok::<_, Failure>(())
    };
    let call = async {
        Ok(client
            .import(ReceiverStream::new(receiver))
            .await?
            .into_inner())
    };
    tokio::try_join!(feed, call).map(|((), response)| response)
}

/// Every file is read before any is stored.
pub async fn import(global: &Global, arguments: &Import) -> Result<(), Failure> {
    let options = options(arguments).map_err(Failure::BadInput)?;
    let mut spool = Spool::new();
    let files = arguments
        .files
        .iter()
        .map(|path| read(path, &options, arguments.project.as_ref(), &mut spool));
    let files = tokio::task::block_in_place(|| files.collect::<Result<Vec<_>, _>>())?;
    let mut client = connection::history(match global.fleet_url() {
        Some(url) => global.connect(&url).await?,
        None => connection::start_inside(&global.database()?, Role::Reader).await?,
    });
    let mut records = Vec::new();
    for (path, file) in arguments.files.iter().zip(files) {
        let v1::ImportResponse {
            added,
            already_known,
            series,
        } = send(&mut client, &spool, file).await?;
        records.push(
            json!({"file": path, "added": added, "already_known": already_known, "series": series}),
        );
    }
    let columns = &["file", "added", "already_known", "series"];
    Ok(Listing {
        name: "imports",
        columns,
        records,
        if_empty: "",
    }
    .print(global.format)?)
}
