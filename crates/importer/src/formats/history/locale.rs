//! Detects how a history CSV writes numbers and dates, from the cells that can be read in one way only.

use warpfleet_model::AxisValue;

use super::header::Header;
use super::rows;
use crate::error::{line_at, quoted};
use crate::table::number::{self, Number};
use crate::table::{NumberStyle, UNKNOWN_MARK};
use crate::{DateOrder, Error, Options, limits, time};

pub(super) struct Locale {
    pub date_order: Option<DateOrder>,
    numbers: NumberStyle,
    /// The file is as `warpfleet history` or `results` wrote it, so a cell with a comma is text and not
    /// a number.
    is_unchanged_export: bool,
    /// A program's output is read without options, so its messages must not suggest any.
    is_for_program: bool,
}

/// The first cell that showed one of the file's conventions.
struct Evidence<T> {
    convention: T,
    quoted_cell: String,
    offset: usize,
}

/// Finds out one convention of a file, and requires all cells to agree on it.
struct Detector<'a, T> {
    file: &'a str,
    what: &'static str,
    first: Option<Evidence<T>>,
}

impl<'a, T: PartialEq> Detector<'a, T> {
    fn new(file: &'a str, what: &'static str) -> Self {
        Self {
            file,
            what,
            first: None,
        }
    }

    fn add(&mut self, convention: T, cell: &str, offset: usize) -> Result<(), String> {
        match &self.first {
            None => {
                self.first = Some(Evidence {
                    convention,
                    quoted_cell: quoted(cell),
                    offset,
                })
            }
            Some(first) if first.convention == convention => {}
            Some(first) => {
                return Err(format!(
                    "{} and {} on line {} differ in their {}; make them agree",
                    quoted(cell),
                    first.quoted_cell,
                    line_at(self.file, first.offset),
                    self.what
                ));
            }
        }
        Ok(())
    }

    fn finish(self) -> Option<T> {
        self.first.map(|first| first.convention)
    }
}

impl Locale {
    pub fn detect(header: &Header, options: &Options, is_for_program: bool) -> Result<Self, Error> {
        let text = header.table.text;
        let mut order_detector = Detector::new(text, "order of day and month");
        let mut mark_detector = Detector::new(text, "decimal mark");
        let mut groups_thousands = options.decimal.is_some();
        rows::for_each(header, |row| {
            let time = row.cell(header.positions.time);
            if options.date_order.is_none()
                && let Some(order) = time::order_shown_by(time)
            {
                order_detector.add(order, time, row.offset)?;
            }

            let time_ns = without_unit(row.cell(header.positions.time_ns));
            if options.decimal.is_none()
                && let Some(mark) = number::mark_shown_by(time_ns)
            {
                groups_thousands |=
                    Number::parse(time_ns, mark).is_some_and(|number| number.is_grouped);
                mark_detector.add(mark, time_ns, row.offset)?;
            }
            Ok(())
        })?;

        let decimal_mark = options.decimal.or(mark_detector.finish());
        let is_comma_separated = header.table.separator == b',';
        let is_export = header.positions.method.is_some() && header.positions.run.is_some();
        let has_plain_numbers = decimal_mark != Some(',') && !groups_thousands;
        Ok(Self {
            date_order: options.date_order.or(order_detector.finish()),
            numbers: NumberStyle {
                decimal_mark,
                is_comma_separated,
                groups_thousands,
            },
            is_unchanged_export: is_export && is_comma_separated && has_plain_numbers,
            is_for_program,
        })
    }

    pub fn time_ns(&self, cell: &str) -> Result<f64, String> {
        self.parse_time_ns(without_unit(cell))
            .map_err(|problem| format!("the time_ns {} {problem}", quoted(cell)))
    }

    fn parse_time_ns(&self, text: &str) -> Result<f64, String> {
        let mark = self.numbers.decimal_mark_for(text);
        if let Some(number) = mark.and_then(|mark| Number::parse(text, mark)) {
            return match number.plain.parse() {
                Ok(time_ns) if limits::is_valid_time(time_ns) => Ok(time_ns),
                _ => Err("must be finite and above zero".into()),
            };
        }

        if !number::is_number(text) {
            return Err("is not a number of nanoseconds".into());
        }
        let mark = mark.ok_or(UNKNOWN_MARK)?;
        let hint = if self.is_for_program {
            ""
        } else {
            " (--decimal)"
        };
        Err(format!(
            "is not a number with '{mark}' as the decimal mark{hint}"
        ))
    }

    pub fn axis_value(&self, name: &str, cell: &str) -> Result<AxisValue, String> {
        if self.is_unchanged_export {
            return Ok(AxisValue::parse(cell));
        }
        self.numbers.axis_value(name, cell)
    }
}

fn without_unit(time_ns: &str) -> &str {
    time_ns.strip_suffix("ns").map_or(time_ns, str::trim_end)
}
