//! `import`: results that were measured elsewhere.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::{Value, json};
use warpfleet_coordinator::Role;
use warpfleet_importer::{MAX_FILE_BYTES, Options, Record};
use warpfleet_launch::BlobId;
use warpfleet_proto::v1;

use crate::arguments::{Global, Import};
use crate::failure::Failure;
use crate::output::Listing;
use crate::{connection, note};

const RECORDS_AT_ONCE: usize = 1000;
/// Columns of `history`'s own CSV that it works out anew.
const DERIVED: [&str; 4] = ["emulated", "change", "run", "disturbed"];

fn options(arguments: &Import) -> Result<Options, String> {
    let zone = |name: &String| {
        jiff::tz::TimeZone::get(name).map_err(|_| format!("`{name}` is no time zone; write one such as Europe/Berlin"))
    };
    let options = Options {
        time: None,
        target: arguments.target.clone(),
        commit: arguments.commit.clone(),
        time_zone: arguments.time_zone.as_ref().map(zone).transpose()?,
        date_order: arguments.date_order,
        decimal: arguments.decimal,
    };
    let time = arguments.time.as_ref().map(|time| warpfleet_importer::parse_time(time, &options)).transpose();
    Ok(Options { time: time.map_err(|error| format!("--time: {error}"))?, ..options })
}

/// What tells the cards of one model apart. Of a file that `history` wrote, only the labels that were its own stay.
fn take_source(labels: &mut BTreeMap<String, String>, method: &str) -> String {
    if labels.contains_key("emulated") && labels.contains_key("disturbed") {
        let source = Vec::from_iter(["source", "card_alert"].iter().filter_map(|&name| labels.remove(name))).join("#");
        labels.retain(|name, _| !DERIVED.contains(&name.as_str()));
        return source;
    }
    let names: &[_] = if method.starts_with("nvbench") { &["device"] } else { &["uuid", "gpu_uuid", "gpu uuid"] };
    names.iter().find_map(|&name| labels.get(name)).cloned().unwrap_or_default()
}

fn read(path: &str, options: &Options, project: Option<&String>) -> Result<Vec<v1::ImportedRecord>, String> {
    let bytes = warpfleet_submitter::read_bytes(path, MAX_FILE_BYTES)?;
    let mut imported = warpfleet_importer::read(&bytes, options).map_err(|error| format!("{path}: {error}"))?;
    imported.notes.iter().for_each(|text| note(format!("{path}: {text}")));
    // Rows of one day keep their order, which in a file that starts with the newest is the reverse.
    let steps = |order| imported.records.windows(2).filter(|pair| pair[0].time.cmp(&pair[1].time) == order).count();
    if steps(Ordering::Greater) > steps(Ordering::Less) {
        imported.records.reverse();
    }
    let hash = BlobId::of(&bytes);
    let record = |record: Record| {
        let Record { benchmark, axes, target, method, time, time_ns, commit, mut labels } = record;
        let disturbed = labels.get("disturbed").is_some_and(|text| text.eq_ignore_ascii_case("true"));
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
            file_hash: if time.is_none() { hash.0.into() } else { Vec::new() },
        }
    };
    Ok(imported.records.into_iter().map(record).collect())
}

/// Every file is read before any is stored.
pub async fn import(global: &Global, arguments: &Import) -> Result<(), Failure> {
    let files = tokio::task::block_in_place(|| {
        let options = options(arguments)?;
        arguments
            .files
            .iter()
            .map(|path| read(path, &options, arguments.project.as_ref()))
            .collect::<Result<Vec<_>, _>>()
    });
    let files = files.map_err(Failure::BadInput)?;
    let mut client = connection::history(match global.fleet_url() {
        Some(url) => global.connect(&url).await?,
        None => connection::start_inside(&global.database()?, Role::Reader).await?,
    });
    let mut records = Vec::new();
    for (path, file) in arguments.files.iter().zip(files) {
        let mut left = file.into_iter();
        let batches = std::iter::from_fn(move || {
            let records: Vec<_> = left.by_ref().take(RECORDS_AT_ONCE).collect();
            (!records.is_empty()).then(|| v1::ImportRequest { records, is_last: left.len() == 0 })
        });
        let v1::ImportResponse { added, already_known, series } =
            client.import(tokio_stream::iter(batches)).await?.into_inner();
        records.push(json!({"file": path, "added": added, "already_known": already_known, "series": series}));
    }
    let columns = &["file", "added", "already_known", "series"];
    Ok(Listing { name: "imports", columns, records, if_empty: "" }.print(global.format)?)
}
