//! A JSON list or map of bounded length, whose items stay raw text until they are read.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::limits;

/// Null counts as an empty list.
#[derive(Default)]
pub(super) struct Entries<'a>(Vec<Entry<'a>>);

pub(super) struct Entry<'a> {
    /// The items of a list have no key.
    pub key: Option<Box<str>>,
    pub value: &'a RawValue,
}

impl<'a> Entries<'a> {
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
        deserializer.deserialize_any(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<'a>(PhantomData<&'a ()>);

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
            entries.push(Entry { key: None, value })?;
        }
        Ok(entries)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Entries::default();
        while let Some((key, value)) = map.next_entry()? {
            entries.push(Entry {
                key: Some(key),
                value,
            })?;
        }
        Ok(entries)
    }
}
