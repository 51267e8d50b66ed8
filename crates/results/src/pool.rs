//! Lets results share what they have in common, so that hundreds of thousands of them fit into memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use warpfleet_model::{Axes, CellResult};

/// Holds one copy of each set of axes, each list of names and each text of an environment.
///
/// A pool is needed only while results are added. Runs that are read with one pool share with each other too.
#[derive(Default)]
pub struct Pool {
    /// The key is the axes' JSON, because `==` on axes ignores their order and tables do not.
    axes: HashMap<String, Arc<Axes>>,
    names: HashSet<Arc<[String]>>,
    texts: HashSet<Arc<str>>,
}

impl Pool {
    /// Replaces the result's own copies by those of the pool.
    pub(crate) fn share(&mut self, result: &mut CellResult) {
        result.axes = self.shared_axes(&result.axes);

        let Ok(measurement) = &mut result.outcome else {
            return;
        };
        measurement.counters.share_names(&mut self.names);
        measurement.resources.share_names(&mut self.names);
        measurement.environment.share_names(&mut self.names);
        for text in measurement.environment.values_mut() {
            *text = self.shared_text(text);
        }
    }

    fn shared_axes(&mut self, axes: &Axes) -> Arc<Axes> {
        let shared = self.axes.entry(axes.to_json()).or_insert_with(|| {
            // A map that was parsed has spare capacity, which the pool would keep for as long as the
            // results live.
            let mut compact = axes.clone();
            compact.shrink_to_fit();
            Arc::new(compact)
        });
        shared.clone()
    }

    fn shared_text(&mut self, text: &Arc<str>) -> Arc<str> {
        if let Some(known) = self.texts.get(text) {
            return known.clone();
        }
        self.texts.insert(text.clone());
        text.clone()
    }
}
