//! A JSON collection of bounded length, whose items stay text until their turn.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::limits;

/// The items of a list, the entries of a map with their keys, or nothing for null.
#[derive(Default)]
pub(super) struct Entries<'a>(pub Vec<(Option<Box<str>>, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Entries<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<'a>(PhantomData<&'a ()>);

impl<'de: 'a, 'a> Visitor<'de> for EntriesVisitor<'a> {
    type Value = Entries<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list, a map or null")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Entries::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(item) = items.next_element()? {
            entries.push((None, item));
            check_length(entries.len())?;
        }
        Ok(Entries(entries))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, item)) = map.next_entry()? {
            entries.push((Some(key), item));
            check_length(entries.len())?;
        }
        Ok(Entries(entries))
    }
}

fn check_length<E: serde::de::Error>(length: usize) -> Result<(), E> {
    limits::check_count("entries", length, limits::MAX_RECORDS).map_err(E::custom)
}
