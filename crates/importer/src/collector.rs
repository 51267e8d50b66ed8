//! Receives the records from the reader of any format, checks them against the limits, and passes them on.

use warpfleet_model::{Cache, MAX_ROWS, Method};

use crate::limits::{self, MAX_RECORDS, MAX_RECORDS_BYTES};
use crate::note::{Note, Notes};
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
    held_records: Vec<Record>,
    /// The size of the records that stay in memory: those that are held, and all of a program's.
    bytes_in_memory: usize,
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
            held_records: Vec::new(),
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

    /// Passes the record on to the sink.
    pub fn push(&mut self, mut record: Record) -> Result<(), String> {
        normalize_and_check(&mut record)?;
        if self.is_for_program() {
            self.bytes_in_memory += limits::bytes_in_memory(&record);
        }
        self.count(&record)?;
        (self.sink)(record)
    }

    /// Keeps the record until the file ends, because repeats may yet change its time. Returns its index.
    pub fn hold(&mut self, mut record: Record) -> Result<usize, String> {
        normalize_and_check(&mut record)?;
        self.bytes_in_memory += limits::bytes_in_memory(&record);
        self.count(&record)?;
        self.held_records.push(record);
        Ok(self.held_records.len() - 1)
    }

    pub fn set_held_time_ns(&mut self, index: usize, time_ns: f64) {
        self.held_records[index].time_ns = time_ns;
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
        for record in self.held_records {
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

fn normalize_and_check(record: &mut Record) -> Result<(), String> {
    // A label is free text, which a spreadsheet lets run over several lines.
    for value in record.labels.values_mut() {
        if value.contains(['\r', '\n', '\t']) {
            *value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        }
    }
    record.target = target::normalize(&record.target)?;
    limits::check_record(record)
}
