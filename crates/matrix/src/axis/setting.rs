//! Reads the values of axes as a file or the command line gives them: lists, ranges, and rows that move together.

use super::range;
use super::values::Values;
use crate::document::{Fields, Node};
use crate::error::{Location, Result};
use crate::value::Value;

/// Values for one axis, or for several that move together, as in `"rows,columns" = [[1, 2], [3, 4]]`.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    /// There is at least one column, and no column is empty.
    pub columns: Vec<Column>,
    pub at: Location,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub(super) values: Values,
}

impl Setting {
    /// Reads the table `axes` of a benchmark, or of an entry in a matrix.
    pub fn read_all(fields: &Fields<'_>) -> Result<Vec<Self>> {
        let nodes = fields.entries_of("axes", super::MAX_AXES)?;
        nodes.into_iter().map(Self::read).collect()
    }

    fn read(node: Node<'_>) -> Result<Self> {
        if node.key.contains(',') {
            let rows = node
                .items()
                .into_iter()
                .map(read_list)
                .collect::<Result<_>>()?;
            return Self::of_rows(node.key, rows, node.at());
        }

        let values = if node.is_table() {
            range::read(node)?
        } else {
            Values::Listed(read_list(node)?.into())
        };
        let column = Column {
            name: node.key.trim().into(),
            values,
        };
        Self::new(vec![column], node.at())
    }

    /// Reads the value of `--axis`, which is `NAME=V1,V2` or `A,B=A1:B1,A2:B2`.
    pub fn parse_option(option: &str) -> Result<Self> {
        let at = Location::new("--axis", None);
        let Some((key, list)) = option.split_once('=') else {
            return Err(at.error(format!("write NAME=V1,V2, not `{option}`")));
        };
        if option.contains(char::is_control) {
            return Err(at.error("values must be on one line"));
        }

        // People copy lists from TOML, so brackets and quotes are accepted.
        let width = key.split(',').count();
        let mut rows = Vec::new();
        for row in list.trim().trim_matches(['[', ']']).split(',') {
            if row.trim().is_empty() {
                continue;
            }
            let texts = row
                .splitn(width, ':')
                .map(|text| text.trim().trim_matches(['"', '\'']));
            rows.push(texts.map(Value::parse).collect());
        }
        Self::of_rows(key, rows, at)
    }

    /// `key` names one axis for each value in a row, with commas between the names.
    pub fn of_rows(key: &str, rows: Vec<Vec<Value>>, at: Location) -> Result<Self> {
        let names: Vec<&str> = key.split(',').map(str::trim).collect();
        if let Some(row) = rows.iter().find(|row| row.len() != names.len()) {
            return Err(at.error(format!(
                "each row of `{key}` needs {} values, but one has {}",
                names.len(),
                row.len()
            )));
        }

        let mut columns = Vec::new();
        for (index, name) in names.into_iter().enumerate() {
            let values = rows.iter().map(|row| row[index].clone()).collect();
            columns.push(Column {
                name: name.into(),
                values: Values::Listed(values),
            });
        }
        Self::new(columns, at)
    }

    fn new(columns: Vec<Column>, at: Location) -> Result<Self> {
        if let Some(empty) = columns.iter().find(|column| column.values.len() == 0) {
            return Err(at.error(format!(
                "the axis `{}` is empty: give it a value",
                empty.name
            )));
        }
        Ok(Self { columns, at })
    }

    /// Ignores letter case.
    pub fn sets_axis(&self, axis: &str) -> bool {
        self.columns
            .iter()
            .any(|column| column.name.eq_ignore_ascii_case(axis))
    }
}

fn read_list(node: Node<'_>) -> Result<Vec<Value>> {
    node.items().into_iter().map(read_value).collect()
}

fn read_value(node: Node<'_>) -> Result<Value> {
    match node.unquoted_value()? {
        Value::Text(_) => Ok(Value::Text(node.name()?.into())),
        value => Ok(value),
    }
}
