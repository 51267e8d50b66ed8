//! A small map from names to values, of which a large run has hundreds of thousands.

use std::collections::{BTreeMap, HashSet};
use std::ops::Index;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A map that is sorted by name, and that can share its list of names with other maps.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedValues<V> {
    names: Arc<[String]>,
    values: Box<[V]>,
}

impl<V> NamedValues<V> {
    pub fn get(&self, name: &str) -> Option<&V> {
        let position = self.names.binary_search_by(|own| own.as_str().cmp(name));
        Some(&self.values[position.ok()?])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.names.iter().map(String::as_str).zip(&self.values)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.values.iter_mut()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Uses an equal list of names from `known` in place of this map's own, or adds its own to `known`.
    pub fn share_names(&mut self, known: &mut HashSet<Arc<[String]>>) {
        match known.get(&self.names) {
            Some(names) => self.names = names.clone(),
            None => {
                known.insert(self.names.clone());
            }
        }
    }
}

impl<V> Default for NamedValues<V> {
    fn default() -> Self {
        Self {
            names: Arc::default(),
            values: Box::default(),
        }
    }
}

impl<V> Index<&str> for NamedValues<V> {
    type Output = V;

    /// Panics if the name is missing, as a standard map does.
    fn index(&self, name: &str) -> &V {
        self.get(name).expect("the map has no value of that name")
    }
}

impl<V> From<BTreeMap<String, V>> for NamedValues<V> {
    fn from(map: BTreeMap<String, V>) -> Self {
        let (names, values): (Vec<_>, Vec<_>) = map.into_iter().unzip();
        Self {
            names: names.into(),
            values: values.into(),
        }
    }
}

/// Of two values with one name, the later one is kept.
impl<V> FromIterator<(String, V)> for NamedValues<V> {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(entries: I) -> Self {
        BTreeMap::from_iter(entries).into()
    }
}

/// A new value replaces an old one of the same name.
impl<V> Extend<(String, V)> for NamedValues<V> {
    fn extend<I: IntoIterator<Item = (String, V)>>(&mut self, entries: I) {
        let Self { names, values } = std::mem::take(self);
        let old_entries = names.iter().cloned().zip(values);
        *self = old_entries.chain(entries).collect();
    }
}

impl<V: Serialize> Serialize for NamedValues<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for NamedValues<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extending_keeps_the_names_sorted_and_replaces_old_values() {
        let mut values = NamedValues::from_iter([("c".into(), 1), ("b".into(), 2)]);
        values.extend([("a".into(), 3), ("c".into(), 4)]);
        assert_eq!(
            Vec::from_iter(values.iter()),
            [("a", &3), ("b", &2), ("c", &4)]
        );
        assert_eq!(values.get("c"), Some(&4));
        assert_eq!(values.get("d"), None);
    }
}
