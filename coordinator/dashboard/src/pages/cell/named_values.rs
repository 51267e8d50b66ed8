//! Tables with two columns, for names and their values.

use maud::Markup;
use serde::Serialize;

use crate::problem::Problem;
use crate::view::{Column, Field, View};

#[derive(Serialize)]
pub struct NamedValue<'a, V> {
    pub name: &'a str,
    pub value: V,
}

pub fn table<'a, V: Serialize>(
    view: &View,
    name: &str,
    records: &[NamedValue<'a, V>],
    value_field: fn(&NamedValue<'a, V>) -> Field,
) -> Result<Markup, Problem> {
    let columns: &[Column<NamedValue<'a, V>>] = &[
        Column::new("Name", "name", |row| Field::text(row.name)),
        Column::new("Value", "value", value_field),
    ];
    view.table(name, columns, records)
}
