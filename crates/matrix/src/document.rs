//! A TOML file as a tree in which every value knows its key and its line.
//!
//! The files are read from this tree and not through serde, because serde loses the lines inside an
//! untagged enum or a flattened struct, and most keys take a scalar, a list or a table in several places.
//! Serde's errors also do not know the key that holds a bad value, and it cannot accept a key in any letter case.

use std::sync::Arc;

use toml::de::{DeTable, DeValue};
use warpfleet_wording::not_among;

use crate::error::{Error, Location, Result};
use crate::value::Value;

pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 200;

pub(crate) struct Document<'a> {
    path: Arc<str>,
    lines: LineIndex,
    root: DeValue<'a>,
}

struct LineIndex {
    line_starts: Vec<usize>,
}

impl LineIndex {
    fn new(text: &str) -> Self {
        let mut line_starts = vec![0];
        line_starts.extend(text.match_indices('\n').map(|(offset, _)| offset + 1));
        Self { line_starts }
    }

    /// Lines are counted from 1.
    fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }
}

impl<'a> Document<'a> {
    pub fn parse(path: &str, text: &'a str) -> Result<Self> {
        if text.len() > MAX_DOCUMENT_BYTES {
            let message = format!(
                "the file is larger than the limit of {} MiB",
                MAX_DOCUMENT_BYTES >> 20
            );
            return Err(Location::new(path, None).error(message));
        }

        let lines = LineIndex::new(text);
        let table = match DeTable::parse(text) {
            Ok(table) => table.into_inner(),
            Err(error) => {
                let line = error.span().map(|span| lines.line_at(span.start));
                let message = format!("not valid TOML: {}", error.message());
                return Err(Location::new(path, line).error(message));
            }
        };
        if table.is_empty() {
            return Err(
                Location::new(path, Some(1)).error("the file is empty, or holds only comments")
            );
        }
        Ok(Self {
            path: path.into(),
            lines,
            root: DeValue::Table(table),
        })
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            document: self,
            value: &self.root,
            offset: 0,
            key: "the file",
        }
    }
}

/// One value in a document.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a Document<'a>,
    value: &'a DeValue<'a>,
    offset: usize,
    /// The key of this value, or of the list that holds it.
    pub key: &'a str,
}

impl<'a> Node<'a> {
    pub fn at(self) -> Location {
        Location {
            file: self.document.path.clone(),
            line: Some(self.document.lines.line_at(self.offset)),
        }
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        self.at().error(message)
    }

    pub fn must_be(self, expected: &str) -> Error {
        self.error(format!("`{}` must be {expected}", self.key))
    }

    pub fn is_table(self) -> bool {
        self.value.is_table()
    }

    pub fn is_list(self) -> bool {
        self.value.is_array()
    }

    pub fn as_text(self) -> Option<&'a str> {
        self.value.as_str()
    }

    pub fn text(self) -> Result<&'a str> {
        self.as_text().ok_or_else(|| self.must_be("text in quotes"))
    }

    /// Reads text that will stand in tables and name a series, and so must be one short line.
    pub fn name(self) -> Result<String> {
        let text = self.text()?.trim();
        if text.is_empty() || text.len() > MAX_NAME_BYTES || text.contains(char::is_control) {
            return Err(self.must_be(&format!("one line of 1 to {MAX_NAME_BYTES} characters")));
        }
        Ok(text.into())
    }

    pub fn flag(self) -> Result<bool> {
        self.value
            .as_bool()
            .ok_or_else(|| self.must_be("true or false"))
    }

    /// Reads a number, a boolean or text, with the type that it has in TOML.
    pub fn value(self) -> Result<Value> {
        let value = match self.value {
            DeValue::String(text) => Some(Value::Text(text.as_ref().into())),
            DeValue::Boolean(flag) => Some(Value::Bool(*flag)),
            DeValue::Integer(digits) => i128::from_str_radix(digits.as_str(), digits.radix())
                .ok()
                .and_then(Value::integer),
            DeValue::Float(digits) => digits.as_str().parse().ok().and_then(Value::real),
            _ => return Err(self.must_be("a number or text")),
        };
        value.ok_or_else(|| {
            self.error(format!(
                "overflow: the number in `{}` is out of range",
                self.key
            ))
        })
    }

    /// The spelling of TOML's own `inf` or `nan`, with its sign.
    pub fn non_finite(self) -> Option<&'a str> {
        let spelling = self.value.as_float()?.as_str();
        spelling.ends_with(['f', 'n']).then_some(spelling)
    }

    /// Like `value`, but a number or a boolean may stand in quotes.
    pub fn unquoted_value(self) -> Result<Value> {
        match self.as_text() {
            Some(text) => Ok(Value::parse(text)),
            None => self.value(),
        }
    }

    /// The items of a list. One value alone counts as a list of one.
    pub fn items(self) -> Vec<Node<'a>> {
        let Some(items) = self.value.as_array() else {
            return vec![self];
        };
        items
            .iter()
            .map(|item| Node {
                value: item.get_ref(),
                offset: item.span().start,
                ..self
            })
            .collect()
    }

    pub fn items_up_to(self, limit: usize) -> Result<Vec<Node<'a>>> {
        let items = self.items();
        self.check_count(items.len(), limit)?;
        Ok(items)
    }

    /// The values of a table in the file's order, whatever their keys are.
    pub fn entries_up_to(self, limit: usize) -> Result<Vec<Node<'a>>> {
        let Some(table) = self.value.as_table() else {
            return Err(self.must_be("a table, such as { name = value }"));
        };
        self.check_count(table.len(), limit)?;

        let entries = table.iter().map(|(key, value)| Node {
            document: self.document,
            value: value.get_ref(),
            offset: key.span().start,
            key: key.get_ref(),
        });
        Ok(entries.collect())
    }

    fn check_count(self, count: usize, limit: usize) -> Result<()> {
        if count > limit {
            return Err(self.error(format!(
                "`{}` has {count} entries; the limit is {limit}",
                self.key
            )));
        }
        Ok(())
    }

    /// Reads a table whose keys must be in one of the `known` lists.
    pub fn fields(self, known: &[&[&str]]) -> Result<Fields<'a>> {
        let known = known.concat();
        let mut fields = Fields {
            table: self,
            entries: Vec::new(),
        };
        for entry in self.entries_up_to(usize::MAX)? {
            if !known.iter().any(|key| is_same_key(key, entry.key)) {
                return Err(entry.error(not_among("key", entry.key, &known)));
            }
            if fields.has(entry.key) {
                return Err(entry.error(format!("`{}` is given twice", entry.key)));
            }
            fields.entries.push(entry);
        }
        Ok(fields)
    }

    pub fn has_key(self, key: &str) -> bool {
        let Some(table) = self.value.as_table() else {
            return false;
        };
        table.keys().any(|own| is_same_key(key, own.get_ref()))
    }
}

/// Keys are accepted in any letter case, and with hyphens in place of underscores.
pub(crate) fn is_same_key(first: &str, second: &str) -> bool {
    first
        .bytes()
        .map(normalize_key_byte)
        .eq(second.bytes().map(normalize_key_byte))
}

fn normalize_key_byte(byte: u8) -> u8 {
    match byte {
        b'-' => b'_',
        _ => byte.to_ascii_lowercase(),
    }
}

/// A table whose keys are all known.
pub(crate) struct Fields<'a> {
    pub table: Node<'a>,
    entries: Vec<Node<'a>>,
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.entries
            .iter()
            .copied()
            .find(|entry| is_same_key(key, entry.key))
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn require(&self, key: &str) -> Result<Node<'a>> {
        self.get(key).ok_or_else(|| missing_key(self.table, key))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(Node<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Reads each item of the list under `key`. An absent list counts as empty.
    pub fn list<T>(
        &self,
        key: &str,
        limit: usize,
        read: impl FnMut(Node<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self.get(key) {
            Some(node) => node.items_up_to(limit)?.into_iter().map(read).collect(),
            None => Ok(Vec::new()),
        }
    }

    /// The values of the table under `key`. An absent table counts as empty.
    pub fn entries_of(&self, key: &str, limit: usize) -> Result<Vec<Node<'a>>> {
        match self.get(key) {
            Some(node) => node.entries_up_to(limit),
            None => Ok(Vec::new()),
        }
    }

    /// Refuses keys that have no effect here, since ignoring them would time something other than was meant.
    pub fn forbid(&self, keys: &[&str], circumstance: &str) -> Result<()> {
        match keys.iter().find_map(|key| self.get(key)) {
            Some(node) => Err(node.error(format!("`{}` has no meaning {circumstance}", node.key))),
            None => Ok(()),
        }
    }
}

pub(crate) fn missing_key(table: Node<'_>, key: &str) -> Error {
    table.error(format!("the key `{key}` is missing"))
}
