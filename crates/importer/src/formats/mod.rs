//! Decodes a file, tells its format from its content, and hands it to the reader of that format.

mod bencher;
mod github_action;
mod google;
mod history;
mod nsight_compute;
mod nvbench;
mod pytest;
mod triton;

use crate::collector::Collector;
use crate::error::quoted;
use crate::json::{self, Entries, Source};
use crate::limits::MAX_FILE_BYTES;
use crate::table::Table;
use crate::{Error, Options};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    History,
    NvbenchJson,
    NvbenchCsv,
    GoogleJson,
    GoogleCsv,
    Pytest,
    Triton,
    NsightCompute,
    Bencher,
    GithubAction,
}

pub(crate) fn read_any(
    bytes: &[u8],
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::in_file(format!(
            "the file is larger than {} MiB; split it",
            MAX_FILE_BYTES >> 20
        )));
    }

    // `decode` switches to UTF-16 if a byte-order mark says so.
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        let problem = "this is not UTF-8 text; save the file as UTF-8 (\"CSV UTF-8\")";
        return Err(Error::at(&text, offset, problem));
    }
    if text.trim().is_empty() {
        return Err(Error::in_file("the file is empty"));
    }

    match github_action::json_of_script(&text) {
        Some(json) => read_json(json, options, collector),
        None if is_json(&text) => read_json(&text, options, collector),
        None => read_table(&text, options, collector),
    }
}

/// A log line above a CSV header may start with a bracket too, as "[INFO]" does.
fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    match text.strip_prefix('[') {
        Some(items) => items.trim_start().starts_with(['{', ']']),
        None => text.starts_with('{'),
    }
}

fn read_json(text: &str, options: &Options, collector: &mut Collector) -> Result<(), Error> {
    let text = json::replace_with_null(text)?;
    let source = Source { text: &text };
    let root = source.root()?;
    let entries = Entries::sample(root);

    if let Some(shape) = bencher::Shape::of(&entries) {
        Format::Bencher.check_options(options)?;
        bencher::read(source, root, shape, options, collector)
    } else if let Some(shape) = github_action::Shape::of(&entries) {
        Format::GithubAction.check_options(options)?;
        github_action::read(source, root, shape, options, collector)
    } else if pytest::is_document(&entries) {
        Format::Pytest.check_options(options)?;
        pytest::read(source, root, options, collector)
    } else if nvbench::json::is_document(&entries) {
        Format::NvbenchJson.check_options(options)?;
        nvbench::json::read(source, root, options, collector)
    } else if google::json::is_document(&entries) {
        Format::GoogleJson.check_options(options)?;
        google::json::read(source, root, options, collector)
    } else {
        Err(unknown_format("this JSON", options))
    }
}

/// The formats that are surest to recognise come first, since any line may stand above a header.
fn read_table(text: &str, options: &Options, collector: &mut Collector) -> Result<(), Error> {
    if let Some(table) = Table::find(text, history::is_header) {
        Format::History.check_options(options)?;
        history::read(&table, options, collector)
    } else if let Some(table) = Table::find(text, nvbench::csv::is_header) {
        Format::NvbenchCsv.check_options(options)?;
        nvbench::csv::read(&table, options, collector)
    } else if let Some(table) = Table::find(text, google::csv::is_header) {
        Format::GoogleCsv.check_options(options)?;
        google::csv::read(&table, options, collector)
    } else if let Some(table) = Table::find(text, nsight_compute::is_header) {
        Format::NsightCompute.check_options(options)?;
        nsight_compute::read(&table, options, collector)
    } else if let Some(table) = Table::find(text, history::is_nearly_header) {
        history::read(&table, options, collector)
    } else if let Some(table) = Table::find(text, |table| triton::is_header(table, options)) {
        Format::Triton.check_options(options)?;
        triton::read(&table, options, collector)
    } else {
        Err(unknown_text(text, options, collector))
    }
}

impl Format {
    /// Refuses an option that the format has no use for, since the user would believe that it took effect.
    fn check_options(self, options: &Options) -> Result<(), Error> {
        let has_google_names = matches!(
            self,
            Self::GoogleJson | Self::GoogleCsv | Self::GithubAction
        );
        let problem = if options.unit.is_some() && self != Self::Triton {
            "--unit is for Triton's CSV"
        } else if !options.axes.is_empty() && !matches!(self, Self::Triton | Self::NvbenchCsv) {
            "--axes is for Triton's and nvbench's CSV"
        } else if options.branch.is_some() && self != Self::Bencher {
            "--branch is for Bencher's JSON"
        } else if options.settings_axis && !has_google_names {
            "--settings-axis is for Google Benchmark's results"
        } else {
            return Ok(());
        };
        Err(Error::in_file(format!(
            "{problem}, and this is {}",
            self.name()
        )))
    }

    fn name(self) -> &'static str {
        match self {
            Self::History => "a history CSV",
            Self::NvbenchJson => "nvbench's JSON",
            Self::NvbenchCsv => "nvbench's CSV",
            Self::GoogleJson => "Google Benchmark's JSON",
            Self::GoogleCsv => "Google Benchmark's CSV",
            Self::Pytest => "pytest-benchmark's JSON",
            Self::Triton => "Triton's CSV",
            Self::NsightCompute => "Nsight Compute's CSV",
            Self::Bencher => "Bencher's JSON",
            Self::GithubAction => "github-action-benchmark's data",
        }
    }
}

fn unknown_text(text: &str, options: &Options, collector: &Collector) -> Error {
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    let subject = format!("this text, which starts with {},", quoted(first_line));
    let mut error = unknown_format(&subject, options);

    if text.contains("\"benchmarks\"") {
        error.message += ". JSON must stand alone in its file";
    } else if !options.axes.is_empty() {
        error.message += ". No line has all the columns of --axes, and one more";
    } else if Table::find(text, triton::may_be_old_header).is_some() {
        error.message += ". If an older Triton wrote it, with times and not rates, ";
        error.message += if collector.is_for_program() {
            "end each of `line_names` in its unit, as in \"Torch (ms)\""
        } else {
            "pass its x_names as --axes and the unit of its times as --unit"
        };
    }
    error
}

fn unknown_format(subject: &str, options: &Options) -> Error {
    let mut columns = vec!["benchmark", "time_ns"];
    if options.time.is_none() {
        columns.push("time");
    }
    if options.target.is_none() {
        columns.push("target");
    }
    Error::in_file(format!(
        "{subject} is in an unknown format. Warpfleet reads the JSON and CSV of nvbench and Google Benchmark, \
         the JSON of pytest-benchmark, Bencher and github-action-benchmark, the CSV of Triton's perf_report \
         and Nsight Compute, and a CSV with the columns {}",
        columns.join(", ")
    ))
}
