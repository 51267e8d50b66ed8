//! Receives the records from the reader of any format, checks them against the limits, and passes them on.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use warpfleet_model::{Axes, AxesKey, Cache, MAX_ROWS, Method};

use crate::limits::{self, MAX_RECORDS, MAX_RECORDS_BYTES};
use crate::median::median;
use crate::note::{Note, Notes};
use crate::record::with_prefix;
use crate::{Error, Options, Record, Row, Sink, target};

// An option fills a gap and never overrides the file. Users may expect otherwise, so they are told.
const OWN_TIME: Note = Note {
    noun: "result",
    remark: "kept the file's own time, not --time",
};
const OWN_TARGET: Note = Note {
    noun: "result",
    remark: "kept the file's own target, not --target",
};
const OWN_COMMIT: Note = Note {
    noun: "result",
    remark: "kept the file's own commit, not --commit",
};
const UNKNOWN_TARGET: Note = Note {
    noun: "result",
    remark: "had a target without gpu:, emulated: or host:, whose series no run continues",
};

pub(crate) struct Collector<'a> {
    pub notes: Notes,
    options: &'a Options,
    /// The value of `--target`, normalized.
    given_target: Option<String>,
    sink: Sink<'a>,
    /// Receives the rows of a program's output that have no time. An import has no use for such rows.
    untimed_rows: Option<&'a mut Vec<Row>>,
    record_count: usize,
    held: IndexMap<RepeatKey, Repeats>,
    /// The size of the records that stay in memory: those that are held, and all of a program's.
    bytes_in_memory: usize,
}

/// Records that differ only in `time_ns` have equal keys.
#[derive(PartialEq, Eq, Hash)]
struct RepeatKey {
    benchmark: String,
    axes: AxesKey,
    target: String,
    method: Method,
    time: Option<Timestamp>,
    commit: Option<String>,
    labels: BTreeMap<String, String>,
}

struct Repeats {
    first: Record,
    times_ns: Vec<f64>,
}

impl<'a> Collector<'a> {
    pub fn for_import(options: &'a Options, sink: Sink<'a>) -> Result<Self, Error> {
        let given_target = options.target.as_deref().map(target::normalize).transpose();
        let given_target =
            given_target.map_err(|problem| Error::in_file(format!("--target: {problem}")))?;
        Ok(Self {
            notes: Notes::default(),
            options,
            given_target,
            sink,
            untimed_rows: None,
            record_count: 0,
            held: IndexMap::new(),
            bytes_in_memory: 0,
        })
    }

    pub fn for_program(
        options: &'a Options,
        sink: Sink<'a>,
        untimed_rows: &'a mut Vec<Row>,
    ) -> Result<Self, Error> {
        let mut collector = Self::for_import(options, sink)?;
        collector.untimed_rows = Some(untimed_rows);
        Ok(collector)
    }

    /// In a program's output, dates are not read, since the caller knows when the program ran. Also, a
    /// row without a time counts as one failed result, and does not fail the whole file.
    pub fn is_for_program(&self) -> bool {
        self.untimed_rows.is_some()
    }

    /// The method of a CSV row that names none.
    pub fn default_method(&self) -> Method {
        if self.is_for_program() {
            Method::Program
        } else {
            // This is the default of Warpfleet's own runs, so that they continue the imported series.
            Method::Kernel(Cache::Cold)
        }
    }

    /// Starts a record with the date, target and commit of the options. The file's own values replace those.
    pub fn new_record(&self, benchmark: String, method: Method, time_ns: f64) -> Record {
        Record {
            benchmark,
            axes: Axes::default(),
            target: self.options.target.clone().unwrap_or_default(),
            method,
            time: self.options.time,
            time_ns,
            commit: self.options.commit.clone(),
            labels: BTreeMap::new(),
            program: None,
        }
    }

    /// Passes the record on to the sink.
    pub fn push(&mut self, mut record: Record) -> Result<(), String> {
        self.normalize_and_check(&mut record)?;
        if self.is_for_program() {
            self.bytes_in_memory += limits::bytes_in_memory(&record);
        }
        self.count(&record)?;
        (self.sink)(record)
    }

    /// Keeps the record until the file ends. Records that differ only in their `time_ns` then give one
    /// record with their median, and each but the first counts towards `note`.
    pub fn push_repeat(&mut self, mut record: Record, note: Note) -> Result<(), String> {
        self.normalize_and_check(&mut record)?;
        let key = RepeatKey {
            benchmark: record.benchmark.clone(),
            axes: record.axes.key(),
            target: record.target.clone(),
            method: record.method.clone(),
            time: record.time,
            commit: record.commit.clone(),
            labels: record.labels.clone(),
        };
        if let Some(repeats) = self.held.get_mut(&key) {
            repeats.times_ns.push(record.time_ns);
            self.notes.add(note);
            return Ok(());
        }

        // The key takes about as much memory as the record.
        self.bytes_in_memory += 2 * limits::bytes_in_memory(&record);
        self.count(&record)?;
        let repeats = Repeats {
            times_ns: vec![record.time_ns],
            first: record,
        };
        self.held.insert(key, repeats);
        Ok(())
    }

    fn normalize_and_check(&self, record: &mut Record) -> Result<(), String> {
        // A label is free text, which a spreadsheet lets run over several lines.
        for value in record.labels.values_mut() {
            if value.contains(['\r', '\n', '\t']) {
                *value = value.split_whitespace().collect::<Vec<_>>().join(" ");
            }
        }
        if let Some(prefix) = &self.options.prefix
            && !record.benchmark.is_empty()
        {
            record.benchmark = with_prefix(prefix.trim(), &record.benchmark);
        }

        if record.target.is_empty() {
            return Err("the file does not say where this ran; pass --target, such as gpu:a100-sxm4-80gb or host:NAME".into());
        }
        record.target = target::normalize(&record.target)?;
        limits::check_record(record)
    }

    /// Counts the record towards the limits of the file, and towards the notes that apply to it.
    fn count(&mut self, record: &Record) -> Result<(), String> {
        if self.record_count == MAX_RECORDS || self.bytes_in_memory > MAX_RECORDS_BYTES {
            return Err(format!(
                "one file cannot hold more than {} results like this; split it",
                self.record_count
            ));
        }
        self.record_count += 1;

        if self.options.time.is_some() && record.time != self.options.time {
            self.notes.add(OWN_TIME);
        }
        if let Some(given_target) = &self.given_target
            && record.target != *given_target
        {
            self.notes.add(OWN_TARGET);
        }
        if self.options.commit.is_some() && record.commit != self.options.commit {
            self.notes.add(OWN_COMMIT);
        }
        if !target::is_of_known_kind(&record.target) {
            self.notes.add(UNKNOWN_TARGET);
        }
        Ok(())
    }

    /// Notes a row that has no time. `read_row` is called only for a program's output, so a fault in
    /// such a row cannot fail an import.
    pub fn leave_out(
        &mut self,
        note: Note,
        read_row: impl FnOnce() -> Result<Row, String>,
    ) -> Result<(), String> {
        self.notes.add(note);
        let Some(untimed_rows) = &mut self.untimed_rows else {
            return Ok(());
        };

        let row = read_row()?;
        limits::check_series(&row.name, &row.axes, &row.method)?;
        untimed_rows.push(row);
        limits::check_count("rows without a time", untimed_rows.len(), MAX_ROWS)
    }

    /// Passes on the records that were held, and returns the notes.
    pub fn finish(self) -> Result<Vec<String>, Error> {
        for mut repeats in self.held.into_values() {
            let record = Record {
                time_ns: median(&mut repeats.times_ns),
                ..repeats.first
            };
            (self.sink)(record).map_err(Error::in_file)?;
        }

        let notes = self.notes.to_sentences();
        let has_untimed_rows = self.untimed_rows.is_some_and(|rows| !rows.is_empty());
        if self.record_count > 0 || has_untimed_rows {
            return Ok(notes);
        }

        let mut message = String::from("the file holds no results");
        if !notes.is_empty() {
            message += &format!(" ({})", notes.join("; "));
        }
        Err(Error::in_file(message))
    }
}
