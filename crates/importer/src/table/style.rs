//! How one table writes its numbers, which a spreadsheet or the writer's locale may have changed.

use warpfleet_model::AxisValue;

use super::number::{self, Number};
use crate::error::quoted;

pub(crate) const UNKNOWN_MARK: &str =
    "depends on the decimal mark; pass --decimal . or --decimal ,";

pub(crate) struct NumberStyle {
    pub decimal_mark: Option<char>,
    pub is_comma_separated: bool,
    /// Unless the file is known to group thousands, an axis value such as "128,128" may well be text.
    pub groups_thousands: bool,
}

impl NumberStyle {
    /// Lets a cell that holds a measurement settle the decimal mark, if no earlier cell has.
    pub(super) fn learn_from(&mut self, cell: &str) {
        if let Some(mark) = number::mark_shown_by(cell)
            && mark == *self.decimal_mark.get_or_insert(mark)
        {
            self.groups_thousands |=
                Number::parse(cell, mark).is_some_and(|number| number.is_grouped);
        }
    }

    /// The decimal mark to read this cell with. It is `None` if the mark matters and nothing tells it.
    pub fn decimal_mark_for(&self, cell: &str) -> Option<char> {
        if self.decimal_mark.is_some() {
            return self.decimal_mark;
        }
        // Where commas separate the cells, a point is the format's own decimal mark.
        let point_may_group =
            !self.is_comma_separated && cell.contains('.') && Number::parse(cell, ',').is_some();
        if cell.contains(',') || point_may_group {
            return None;
        }
        Some('.')
    }

    /// Gives NaN for a cell in which a tool says that it has no time.
    pub fn time(&self, cell: &str) -> Result<f64, String> {
        let is_missing = cell.is_empty()
            || cell.eq_ignore_ascii_case("n/a")
            || cell.parse::<f64>().is_ok_and(|time| !time.is_finite());
        if is_missing {
            return Ok(f64::NAN);
        }

        let mark = self.decimal_mark_for(cell);
        let number = mark.and_then(|mark| Number::parse(cell, mark));
        let problem = match number.and_then(|number| number.plain.parse::<f64>().ok()) {
            Some(time) if time < 0.0 => "is negative",
            Some(time) => return Ok(time),
            None if !number::is_number(cell) => "is not a number",
            None if mark.is_none() => UNKNOWN_MARK,
            None => "has another decimal mark than the rest of the file",
        };
        Err(format!("the time {} {problem}", quoted(cell)))
    }

    pub fn axis_value(&self, name: &str, cell: &str) -> Result<AxisValue, String> {
        let number = self.parse_axis_number(cell).map_err(|problem| {
            format!(
                "the value {} of axis {} {problem}",
                quoted(cell),
                quoted(name)
            )
        })?;
        Ok(number.unwrap_or_else(|| AxisValue::parse(cell)))
    }

    /// Returns `None` if the cell is to be read as it is written.
    fn parse_axis_number(&self, cell: &str) -> Result<Option<AxisValue>, String> {
        let mark = match self.decimal_mark_for(cell) {
            Some(mark) => mark,
            None if number::is_number(cell) => return Err(UNKNOWN_MARK.into()),
            None => return Ok(None),
        };
        let Some(number) = Number::parse(cell, mark) else {
            return Ok(None);
        };

        if number.is_grouped && !self.groups_thousands && cell.contains(['.', ',']) {
            return Err(format!(
                "may hold a thousands separator; pass --decimal {mark} if it does, or else write it another way"
            ));
        }
        match AxisValue::parse(&number.plain) {
            // A label such as "007" is no number for an axis.
            AxisValue::Text(_) => Ok(None),
            value => Ok(Some(value)),
        }
    }
}
