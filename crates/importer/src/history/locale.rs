//! Learns how a history CSV writes numbers and dates from the cells that can be read in one way only.

use serde_json::Value;

use super::header::{Column, Header};
use super::{number, rows};
use crate::error::{line_at, quoted};
use crate::{DateOrder, Error, Options, axis, time};

pub(super) struct Locale {
    pub date_order: Option<DateOrder>,
    decimal: Option<char>,
    is_comma_separated: bool,
    /// Otherwise an axis value such as "128,128" may well be text.
    groups_thousands: bool,
    /// Written by `warpfleet history` or `results`, in which only text holds a comma.
    is_export: bool,
    /// Then there are no options to point to.
    is_for_program: bool,
}

/// What the rows so far have shown, and the first that did.
struct Evidence<T>(Option<(T, usize, String)>);

impl<T: Copy + PartialEq> Evidence<T> {
    fn add(
        &mut self,
        shown: Option<T>,
        cell: &str,
        offset: usize,
        text: &str,
        what: &str,
    ) -> Result<(), String> {
        match (shown, &self.0) {
            (Some(shown), None) => self.0 = Some((shown, offset, quoted(cell))),
            (Some(shown), Some((known, offset, first))) if shown != *known => {
                let line = line_at(text, *offset);
                return Err(format!(
                    "{} and {first} on line {line} differ in their {what}; make them agree",
                    quoted(cell)
                ));
            }
            _ => (),
        }
        Ok(())
    }

    fn shown(self) -> Option<T> {
        self.0.map(|(shown, ..)| shown)
    }
}

impl Locale {
    pub fn learn(
        text: &str,
        header: &Header,
        options: &Options,
        is_for_program: bool,
    ) -> Result<Self, Error> {
        let (time, time_ns) = (
            header.position(&Column::Time),
            header.position(&Column::TimeNs),
        );
        let (mut order, mut decimal, mut groups_thousands) =
            (Evidence(None), Evidence(None), false);
        rows::for_each(text, header, |row| {
            let (time, time_ns) = (row.cell(time), without_unit(row.cell(time_ns)));
            if options.date_order.is_none() {
                order.add(
                    time::order_shown_by(time),
                    time,
                    row.offset,
                    text,
                    "order of day and month",
                )?;
            }
            if options.decimal.is_none() {
                let mark = number::mark_shown_by(time_ns);
                let number = mark.and_then(|mark| number::parse(time_ns, mark));
                groups_thousands |= number.is_some_and(|number| number.is_grouped);
                decimal.add(mark, time_ns, row.offset, text, "decimal mark")?;
            }
            Ok(())
        })?;
        Ok(Self {
            date_order: options.date_order.or(order.shown()),
            decimal: options.decimal.or(decimal.shown()),
            is_comma_separated: header.separator == b',',
            groups_thousands: groups_thousands || options.decimal.is_some(),
            is_export: header.position(&Column::Method).is_some() && header.label("run").is_some(),
            is_for_program,
        })
    }

    /// The mark for this cell, unless it matters and nothing tells it.
    fn decimal_for(&self, cell: &str) -> Option<char> {
        // Where commas separate the cells, a point is the format's own decimal mark.
        let is_plain =
            !cell.contains(',') && (self.is_comma_separated || number::parse(cell, ',').is_none());
        self.decimal
            .or((is_plain || !cell.contains(['.', ','])).then_some('.'))
    }

    pub fn time_ns(&self, cell: &str) -> Result<f64, String> {
        let digits = without_unit(cell);
        let readings = ['.', ','].map(|mark| number::parse(digits, mark));
        let problem = match (self.decimal_for(digits), readings) {
            (_, [None, None]) => "is not a number of nanoseconds".into(),
            (Some('.'), [Some(number), _]) | (Some(','), [_, Some(number)]) => {
                match number.plain.parse::<f64>() {
                    Ok(time_ns) if time_ns.is_finite() && time_ns > 0.0 => return Ok(time_ns),
                    _ => "must be finite and above zero".into(),
                }
            }
            (Some(mark), _) if self.is_for_program => {
                format!("is not a number with '{mark}' as the decimal mark")
            }
            (Some(mark), _) => {
                format!("is not a number with '{mark}' as the decimal mark (--decimal)")
            }
            (None, _) => "depends on the decimal mark; pass --decimal . or --decimal ,".into(),
        };
        Err(format!("the time_ns {} {problem}", quoted(cell)))
    }

    pub fn axis_value(&self, name: &str, cell: &str) -> Result<Value, String> {
        let as_written = axis::value(cell);
        if self.is_export
            && self.is_comma_separated
            && self.decimal != Some(',')
            && !self.groups_thousands
        {
            return Ok(as_written);
        }
        let unclear = |problem| {
            Err(format!(
                "the value {} of axis {} {problem}",
                quoted(cell),
                quoted(name)
            ))
        };
        let Some(decimal) = self.decimal_for(cell) else {
            let is_text = ['.', ',']
                .iter()
                .all(|&mark| number::parse(cell, mark).is_none());
            return if is_text {
                Ok(as_written)
            } else {
                unclear("depends on the decimal mark; pass --decimal . or --decimal ,".into())
            };
        };
        match number::parse(cell, decimal) {
            Some(number)
                if number.is_grouped && !self.groups_thousands && cell.contains(['.', ',']) =>
            {
                unclear(format!(
                    "may hold a thousands separator; pass --decimal {decimal} if it does, or else write it another way"
                ))
            }
            Some(number) => Ok(Some(axis::value(&number.plain))
                .filter(Value::is_number)
                .unwrap_or(as_written)),
            None => Ok(as_written),
        }
    }
}

fn without_unit(time_ns: &str) -> &str {
    time_ns.strip_suffix("ns").map_or(time_ns, str::trim_end)
}
