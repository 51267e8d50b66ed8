//! `import`: adds results that were measured elsewhere to the series.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use warpfleet_coordinator::Role;
use warpfleet_importer::{MAX_FILE_BYTES, Options, Record};
use warpfleet_model::{BlobId, Method};

use super::import_programs::SeriesPrograms;
use crate::arguments::Import;
use crate::client::{Client, ImportCounts, ImportSpool, ImportedRecord, RowOrder, SpooledFile};
use crate::console::note;
use crate::context::Context;
use crate::failure::Failure;
use crate::output::{Column, Field, Listing};

/// `history` works out these columns of its CSV anew each time, so they do not become labels.
const DERIVED_COLUMNS: [&str; 4] = ["emulated", "change", "run", "disturbed"];

#[derive(Serialize)]
struct FileRecord<'a> {
    file: &'a str,
    #[serde(flatten)]
    counts: ImportCounts,
}

/// Every file is read before any is stored, so that a bad file leaves the database as it was.
pub async fn import(context: &Context, arguments: &Import) -> Result<(), Failure> {
    let options = importer_options(arguments).map_err(Failure::BadInput)?;
    let project = arguments.project.as_deref();
    let mut spool = ImportSpool::new();
    let mut programs = SeriesPrograms::default();
    let mut files = Vec::new();
    for path in &arguments.files {
        files.push(tokio::task::block_in_place(|| {
            read_file(path, &options, project, &mut spool, &mut programs)
        })?);
    }

    let client = match context.fleet_url() {
        Some(url) => context.connect(&url).await?,
        None => Client::in_process(&context.database()?, Role::Reader).await?,
    };
    programs.check_against_history(&client).await?;

    let mut records = Vec::new();
    for (path, file) in arguments.files.iter().zip(files) {
        let counts = client.import(&spool, file, path).await?;
        records.push(FileRecord { file: path, counts });
    }

    let listing = Listing::<FileRecord<'_>> {
        name: "imports",
        columns: vec![
            Column::new("file", |row| Field::text(row.file)),
            Column::new("added", |row| Field::number(row.counts.added)),
            Column::named("already known", "already_known", |row| {
                Field::number(row.counts.already_known)
            }),
            Column::new("series", |row| Field::number(row.counts.series)),
            Column::new("import", |row| {
                Field::optional(row.counts.import, Field::number)
            }),
        ],
        if_empty: "",
    };
    Ok(listing.print(&records, context.format)?)
}

fn importer_options(arguments: &Import) -> Result<Options, String> {
    let mut options = Options {
        time: None,
        target: arguments.target.clone(),
        commit: arguments.commit.clone(),
        time_zone: arguments.time_zone.as_deref().map(time_zone).transpose()?,
        date_order: arguments.date_order,
        decimal: arguments.decimal,
        prefix: arguments.prefix.clone(),
        unit: arguments.unit,
        axes: arguments.axes.clone(),
        branch: arguments.branch.clone(),
        settings_axis: arguments.settings_axis,
        file_stem: None,
    };
    // How `--time` is read depends on the other options.
    if let Some(text) = &arguments.time {
        let time = warpfleet_importer::parse_time(text, &options);
        options.time = Some(time.map_err(|error| format!("--time: {error}"))?);
    }
    Ok(options)
}

fn time_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name)
        .map_err(|_| format!("`{name}` is no time zone; write one such as Europe/Berlin"))
}

fn read_file(
    path: &str,
    options: &Options,
    project: Option<&str>,
    spool: &mut ImportSpool,
    programs: &mut SeriesPrograms,
) -> Result<SpooledFile, Failure> {
    let bytes = warpfleet_submitter::read_bytes(path, MAX_FILE_BYTES).map_err(Failure::BadInput)?;
    let file_hash = BlobId::of(&bytes);
    let options = &Options {
        file_stem: Path::new(path)
            .file_stem()
            .map(|stem| stem.to_string_lossy().into()),
        ..options.clone()
    };

    let mut writer = spool.start_file();
    let mut trend = DateTrend::default();
    let notes = warpfleet_importer::read(&bytes, options, &mut |record| {
        trend.observe(record.time);
        let imported = interpret_labels(record, project, file_hash);
        // With a prefix, even an empty one, the user has said whose series these are.
        if options.prefix.is_none() {
            programs.add(&imported, path)?;
        }
        writer.push(imported)
    });
    for text in notes.map_err(|error| Failure::BadInput(format!("{path}: {error}")))? {
        note(format!("{path}: {text}"));
    }
    Ok(writer.finish(trend.row_order())?)
}

/// Finds the record's project, its card and whether it was disturbed among its labels.
fn interpret_labels(
    mut record: Record,
    project: Option<&str>,
    file_hash: BlobId,
) -> ImportedRecord {
    let labels = &mut record.labels;
    let is_disturbed = labels
        .get("disturbed")
        .is_some_and(|text| text.eq_ignore_ascii_case("true"));

    let is_from_history_command =
        labels.contains_key("emulated") && labels.contains_key("disturbed");
    let source = if is_from_history_command {
        labels.retain(|name, _| !DERIVED_COLUMNS.contains(&name.as_str()));
        take_exported_source(labels)
    } else {
        card_among(labels, &record.method)
    };

    let own_project = labels.remove("project").unwrap_or_default();
    ImportedRecord {
        record,
        project: project.map_or(own_project, String::from),
        source,
        is_disturbed,
        file_hash,
    }
}

/// Removes the `source` and `card_alert` labels that `history` exports, and joins them into one source. The
/// detector treats a card that an alert has blamed as a different card, and the joined name keeps it so.
fn take_exported_source(labels: &mut BTreeMap<String, String>) -> String {
    let mut parts = Vec::new();
    parts.extend(labels.remove("source"));
    parts.extend(labels.remove("card_alert"));
    parts.join("#")
}

fn card_among(labels: &BTreeMap<String, String>, method: &Method) -> String {
    let numbers_its_devices =
        method.name().starts_with("nvbench") || method.name() == "nsight-compute";
    let names: &[&str] = if numbers_its_devices {
        &["device"]
    } else {
        &["uuid", "gpu_uuid", "gpu uuid"]
    };
    let card = names.iter().find_map(|&name| labels.get(name));
    card.cloned().unwrap_or_default()
}

/// Finds out whether a file's dates mostly rise or mostly fall from row to row.
#[derive(Default)]
struct DateTrend {
    previous: Option<Timestamp>,
    rises: usize,
    falls: usize,
}

impl DateTrend {
    fn observe(&mut self, time: Option<Timestamp>) {
        match (self.previous, time) {
            (Some(previous), Some(time)) if time > previous => self.rises += 1,
            (Some(previous), Some(time)) if time < previous => self.falls += 1,
            _ => {}
        }
        self.previous = time;
    }

    fn row_order(&self) -> RowOrder {
        if self.falls > self.rises {
            RowOrder::NewestFirst
        } else {
            RowOrder::OldestFirst
        }
    }
}
