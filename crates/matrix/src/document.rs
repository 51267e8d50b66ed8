//! A TOML file as a tree whose every value knows its line.

use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Location, Result, not_among};
use crate::value::Value;

pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub(crate) struct Document<'a> {
    path: Arc<str>,
    line_starts: Vec<usize>,
    root: Spanned<DeValue<'a>>,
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
        let line_starts: Vec<_> = [0]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        let root = DeTable::parse(text).map_err(|error| {
            let line = error
                .span()
                .map(|span| line_starts.partition_point(|&start| start <= span.start));
            Location::new(path, line).error(format!("not valid TOML: {}", error.message()))
        })?;
        if root.get_ref().is_empty() {
            return Err(
                Location::new(path, Some(1)).error("the file is empty, or holds only comments")
            );
        }
        let root = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
        Ok(Self {
            path: path.into(),
            line_starts,
            root,
        })
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            document: self,
            value: self.root.get_ref(),
            offset: 0,
            key: "the file",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a Document<'a>,
    value: &'a DeValue<'a>,
    offset: usize,
    /// The key that holds this value, or the list that holds it.
    pub key: &'a str,
}

impl<'a> Node<'a> {
    pub fn at(self) -> Location {
        let line = self
            .document
            .line_starts
            .partition_point(|&start| start <= self.offset);
        Location {
            file: self.document.path.clone(),
            line: Some(line),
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

    /// Text that stands in tables and names a series, so it is one short line.
    pub fn name(self) -> Result<String> {
        let text = self.text()?.trim();
        let is_fit = (1..=200).contains(&text.len()) && !text.contains(char::is_control);
        if is_fit {
            Ok(text.into())
        } else {
            Err(self.must_be("one line of 1 to 200 characters"))
        }
    }

    pub fn flag(self) -> Result<bool> {
        self.value
            .as_bool()
            .ok_or_else(|| self.must_be("true or false"))
    }

    /// A number, a boolean or text, exactly as written.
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

    pub fn number(self) -> Result<f64> {
        self.value()?
            .into_axis_value()
            .to_real()
            .map_err(|_| self.must_be("a number"))
    }

    /// A list's items. One value alone counts as a list of one.
    pub fn items(self) -> Vec<Node<'a>> {
        match self.value.as_array() {
            Some(items) => items
                .iter()
                .map(|item| Node {
                    value: item.get_ref(),
                    offset: item.span().start,
                    ..self
                })
                .collect(),
            None => vec![self],
        }
    }

    pub fn items_up_to(self, most: usize) -> Result<Vec<Node<'a>>> {
        self.limited(self.items(), most)
    }

    /// A table's values, whatever their keys, in the file's order.
    pub fn entries(self, most: usize) -> Result<Vec<Node<'a>>> {
        let table = self
            .value
            .as_table()
            .ok_or_else(|| self.must_be("a table, such as { name = value }"))?;
        let node = |(key, value): (
            &'a Spanned<toml::de::DeString<'a>>,
            &'a Spanned<DeValue<'a>>,
        )| Node {
            document: self.document,
            value: value.get_ref(),
            offset: key.span().start,
            key: key.get_ref(),
        };
        self.limited(table.iter().map(node).collect(), most)
    }

    fn limited(self, nodes: Vec<Node<'a>>, most: usize) -> Result<Vec<Node<'a>>> {
        match nodes.len() {
            count if count > most => Err(self.error(format!(
                "`{}` has {count} entries; the limit is {most}",
                self.key
            ))),
            _ => Ok(nodes),
        }
    }

    /// A table whose keys are among `known`, in any letter case.
    pub fn fields(self, known: &[&[&str]]) -> Result<Fields<'a>> {
        let entries = self.entries(usize::MAX)?;
        let known = known.concat();
        for (index, entry) in entries.iter().enumerate() {
            if !known.iter().any(|key| is_same_key(key, entry.key)) {
                return Err(entry.error(not_among("key", entry.key, &known)));
            }
            if entries[..index]
                .iter()
                .any(|earlier| is_same_key(earlier.key, entry.key))
            {
                return Err(entry.error(format!("`{}` is given twice", entry.key)));
            }
        }
        Ok(Fields {
            table: self,
            entries,
        })
    }

    pub fn has_key(self, key: &str) -> bool {
        self.value
            .as_table()
            .is_some_and(|table| table.keys().any(|other| is_same_key(key, other.get_ref())))
    }
}

pub(crate) fn is_same_key(a: &str, b: &str) -> bool {
    let plain = |byte: u8| {
        if byte == b'-' {
            b'_'
        } else {
            byte.to_ascii_lowercase()
        }
    };
    a.bytes().map(plain).eq(b.bytes().map(plain))
}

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

    pub fn require(&self, key: &str) -> Result<Node<'a>> {
        self.get(key)
            .ok_or_else(|| self.table.error(format!("the key `{key}` is missing")))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(Node<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The items of the list under `key`; none if it is absent.
    pub fn list<T>(
        &self,
        key: &str,
        most: usize,
        read: impl FnMut(Node<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.optional(key, |node| node.items_up_to(most))?
            .unwrap_or_default()
            .into_iter()
            .map(read)
            .collect()
    }

    /// The values of the table under `key`; none if it is absent.
    pub fn table<T>(
        &self,
        key: &str,
        most: usize,
        read: impl FnMut(Node<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.optional(key, |node| node.entries(most))?
            .unwrap_or_default()
            .into_iter()
            .map(read)
            .collect()
    }

    /// Refuses keys that have no effect here, since ignoring them would time something else than was meant.
    pub fn forbid(&self, keys: &[&str], because: &str) -> Result<()> {
        match keys.iter().find_map(|key| self.get(key)) {
            Some(node) => Err(node.error(format!("`{}` has no meaning {because}", node.key))),
            None => Ok(()),
        }
    }
}

/// `path`, as written in the file `from`.
pub(crate) fn path_from(from: &str, path: &str) -> String {
    let path = path.replace('\\', "/");
    let path = path.trim_start_matches("./");
    match from.rsplit_once('/') {
        Some((folder, _)) if !path.starts_with('/') => format!("{folder}/{path}"),
        _ => path.into(),
    }
}

pub(crate) fn has_extension(path: &str, extension: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, found)| found.eq_ignore_ascii_case(extension))
}
