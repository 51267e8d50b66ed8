//! What the results of a run have in common, held once: their axes, and the names and texts in their maps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value};

/// A map that shares its names with all others that have the same ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamedValues<V> {
    /// Sorted.
    names: Arc<[String]>,
    values: Box<[V]>,
}

impl<V> NamedValues<V> {
    pub fn get(&self, name: &str) -> Option<&V> {
        self.names
            .binary_search_by(|own| own.as_str().cmp(name))
            .ok()
            .map(|index| &self.values[index])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.names.iter().map(String::as_str).zip(&self.values)
    }

    pub fn to_map<U>(&self, convert: impl Fn(&V) -> U) -> BTreeMap<String, U> {
        self.iter()
            .map(|(name, value)| (name.into(), convert(value)))
            .collect()
    }

    pub fn to_json(&self, convert: impl Fn(&V) -> Value) -> Value {
        self.iter()
            .map(|(name, value)| (name, convert(value)))
            .collect()
    }
}

/// Needed only while results are added. Runs that are read with one pool share with each other too.
#[derive(Default)]
pub struct Pool {
    /// By their JSON.
    axes: HashMap<String, Arc<Map<String, Value>>>,
    names: HashSet<Arc<[String]>>,
    texts: HashSet<Arc<str>>,
}

impl Pool {
    /// Returns `None` unless the text is a JSON object.
    pub(crate) fn axes(&mut self, json: String) -> Option<Arc<Map<String, Value>>> {
        if let Some(known) = self.axes.get(&json) {
            return Some(known.clone());
        }
        let parsed: Map<String, Value> = serde_json::from_str(&json).ok()?;
        // The parser's map has room to spare.
        let mut axes = Map::with_capacity(parsed.len());
        axes.extend(parsed);
        Some(self.axes.entry(json).or_insert(Arc::new(axes)).clone())
    }

    pub(crate) fn numbers<V>(&mut self, map: BTreeMap<String, V>) -> NamedValues<V> {
        let (names, values): (Vec<_>, Vec<_>) = map.into_iter().unzip();
        NamedValues {
            names: shared(&mut self.names, names.as_slice()),
            values: values.into(),
        }
    }

    pub(crate) fn texts(&mut self, map: BTreeMap<String, String>) -> NamedValues<Arc<str>> {
        let NamedValues { names, values } = self.numbers(map);
        NamedValues {
            names,
            values: values
                .iter()
                .map(|text| shared(&mut self.texts, text.as_str()))
                .collect(),
        }
    }
}

fn shared<T: ?Sized + Eq + std::hash::Hash>(known: &mut HashSet<Arc<T>>, value: &T) -> Arc<T>
where
    for<'a> Arc<T>: From<&'a T>,
{
    known.get(value).cloned().unwrap_or_else(|| {
        let new = Arc::from(value);
        known.insert(Arc::clone(&new));
        new
    })
}
