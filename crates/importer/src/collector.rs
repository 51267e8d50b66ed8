//! Passes on a file's records, and gathers its notes. Every record passes the limits and gets its target's spelling here.

use indexmap::IndexMap;
use warpfleet_model::MAX_ROWS;

use crate::limits::{self, MAX_RECORDS, MAX_RECORDS_BYTES};
use crate::{Error, Options, Record, Row, Sink, target};

// A flag fills a gap and never overrides the file, which is easy to expect otherwise.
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

/// That of Warpfleet's own runs, so that they continue the imported series.
const DEFAULT_METHOD: &str = "cold";

pub(crate) struct Collector<'a> {
    /// Of a CSV's rows that name none.
    pub default_method: &'static str,
    /// The rows without a time, if they are wanted.
    pub gaps: Option<Vec<Row>>,
    options: &'a Options,
    given_target: Option<String>,
    sink: Sink<'a>,
    record_count: usize,
    /// The records that `hold` has taken.
    held: Vec<Record>,
    /// Of the records that stay in memory: those that are held, and all of a program's.
    kept_bytes: usize,
    counts: IndexMap<Note, usize>,
}

/// Reads as "3 rows" and then `remark`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Note {
    pub noun: &'static str,
    pub remark: &'static str,
}

impl<'a> Collector<'a> {
    pub fn new(options: &'a Options, sink: Sink<'a>) -> Result<Self, Error> {
        let given_target = options.target.as_deref().map(target::canonical).transpose();
        let given_target =
            given_target.map_err(|problem| Error::in_file(format!("--target: {problem}")))?;
        Ok(Self {
            default_method: DEFAULT_METHOD,
            gaps: None,
            options,
            given_target,
            sink,
            record_count: 0,
            held: Vec::new(),
            kept_bytes: 0,
            counts: IndexMap::new(),
        })
    }

    /// Then the caller knows the time of day, and a row that lacks a time fails alone.
    pub fn is_for_program(&self) -> bool {
        self.gaps.is_some()
    }

    pub fn push(&mut self, mut record: Record) -> Result<(), String> {
        self.admit(&mut record, self.is_for_program())?;
        (self.sink)(record)
    }

    /// Keeps the record until the file ends, because repeats may yet change its time. Returns its index.
    pub fn hold(&mut self, mut record: Record) -> Result<usize, String> {
        self.admit(&mut record, true)?;
        self.held.push(record);
        Ok(self.held.len() - 1)
    }

    fn admit(&mut self, record: &mut Record, stays_in_memory: bool) -> Result<(), String> {
        // A label is free text, which a spreadsheet lets run over several lines.
        for value in record
            .labels
            .values_mut()
            .filter(|value| value.contains(['\r', '\n', '\t']))
        {
            *value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        }
        record.target = target::canonical(&record.target)?;
        limits::check_record(record)?;
        if stays_in_memory {
            self.kept_bytes += limits::bytes_in_memory(record);
        }
        if self.record_count == MAX_RECORDS || self.kept_bytes > MAX_RECORDS_BYTES {
            return Err(format!(
                "one file cannot hold more than {} results like this; split it",
                self.record_count
            ));
        }
        self.record_count += 1;
        let notes = [
            (
                OWN_TIME,
                self.options.time.is_some() && record.time != self.options.time,
            ),
            (
                OWN_TARGET,
                self.given_target
                    .as_ref()
                    .is_some_and(|given| *given != record.target),
            ),
            (
                OWN_COMMIT,
                self.options.commit.is_some() && record.commit != self.options.commit,
            ),
            (UNKNOWN_TARGET, !target::is_of_known_kind(&record.target)),
        ];
        notes
            .into_iter()
            .filter(|&(_, applies)| applies)
            .for_each(|(note, _)| self.note(note));
        Ok(())
    }

    /// For a row without a time, which is read only if such rows are wanted.
    pub fn leave_out(
        &mut self,
        note: Note,
        row: impl FnOnce() -> Result<Row, String>,
    ) -> Result<(), String> {
        self.note(note);
        let Some(gaps) = &mut self.gaps else {
            return Ok(());
        };
        let row = gaps.push_mut(row()?);
        limits::check_series(&row.name, &row.axes, &row.method)?;
        limits::check_count("rows without a time", gaps.len(), MAX_ROWS)
    }

    /// For a held record whose repeats came after it.
    pub fn set_time_ns(&mut self, index: usize, time_ns: f64) {
        self.held[index].time_ns = time_ns;
    }

    pub fn note(&mut self, note: Note) {
        *self.counts.entry(note).or_default() += 1;
    }

    /// Passes on the records that were held, and returns the notes.
    pub fn finish(self) -> Result<Vec<String>, Error> {
        self.held
            .into_iter()
            .try_for_each(self.sink)
            .map_err(Error::in_file)?;
        let spell =
            |(Note { noun, remark }, count)| format!("{count} {noun}{} {remark}", plural(count));
        let notes: Vec<_> = self.counts.into_iter().map(spell).collect();
        match (self.record_count == 0, notes.is_empty()) {
            (true, true) => Err(Error::in_file("the file holds no results")),
            (true, false) => Err(Error::in_file(format!(
                "the file holds no results ({})",
                notes.join("; ")
            ))),
            (false, _) => Ok(notes),
        }
    }
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
