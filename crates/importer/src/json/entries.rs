//! A JSON list or map of bounded length, whose items stay raw text until they are read.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::limits;

const SAMPLE_ENTRIES: usize = 100;

/// Null counts as an empty list.
#[derive(Default)]
pub(crate) struct Entries<'a>(Vec<Entry<'a>>);

pub(crate) struct Entry<'a> {
    /// The items of a list have no key.
    pub key: Option<Box<str>>,
    pub value: &'a RawValue,
}

impl Entry<'_> {
    pub fn name(&self) -> &str {
        self.key.as_deref().unwrap_or_default().trim()
    }
}

impl<'a> Entries<'a> {
    /// The first entries only, which are enough to tell a format. A value that is no list or map has none.
    pub fn sample(raw: &'a RawValue) -> Self {
        let visitor = EntriesVisitor {
            max_kept: SAMPLE_ENTRIES,
            text: PhantomData,
        };
        let mut deserializer = serde_json::Deserializer::from_str(raw.get());
        deserializer.deserialize_any(visitor).unwrap_or_default()
    }

    /// The value under a map's key, unless it is null.
    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        let entry = self
            .iter()
            .find(|entry| entry.key.as_deref() == Some(key))?;
        (entry.value.get() != "null").then_some(entry.value)
    }

    /// Null counts too, since it may have been NaN.
    pub fn has(&self, key: &str) -> bool {
        self.iter().any(|entry| entry.key.as_deref() == Some(key))
    }

    /// A sample of the first item's entries, by which the format of a list can be told.
    pub fn of_first(&self) -> Self {
        self.first()
            .map(|first| Self::sample(first.value))
            .unwrap_or_default()
    }

    fn push<E: serde::de::Error>(&mut self, entry: Entry<'a>) -> Result<(), E> {
        self.0.push(entry);
        limits::check_count("entries", self.len(), limits::MAX_RECORDS).map_err(E::custom)
    }
}

impl<'a> Deref for Entries<'a> {
    type Target = [Entry<'a>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Entries<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntriesVisitor {
            max_kept: usize::MAX,
            text: PhantomData,
        })
    }
}

struct EntriesVisitor<'a> {
    max_kept: usize,
    text: PhantomData<&'a ()>,
}

impl<'de: 'a, 'a> Visitor<'de> for EntriesVisitor<'a> {
    type Value = Entries<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list, a map or null")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Entries::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut entries = Entries::default();
        while let Some(value) = items.next_element()? {
            if entries.len() < self.max_kept {
                entries.push(Entry { key: None, value })?;
            }
        }
        Ok(entries)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Entries::default();
        while let Some((key, value)) = map.next_entry()? {
            if entries.len() < self.max_kept {
                entries.push(Entry {
                    key: Some(key),
                    value,
                })?;
            }
        }
        Ok(entries)
    }
}
