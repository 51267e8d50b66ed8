//! The stored series and alerts, as clients read and change them.

mod alerts;
mod analysis;
mod bisection;
mod edits;
mod filter;
mod import;

use std::sync::Arc;

use warpfleet_store::Store;

pub use self::edits::Editor;
pub use self::filter::SeriesFilter;
use crate::fleet::Fleet;

#[derive(Clone)]
pub struct History {
    store: Arc<Store>,
    fleet: Arc<Fleet>,
}

impl History {
    pub fn new(store: Arc<Store>, fleet: Arc<Fleet>) -> Self {
        Self { store, fleet }
    }
}
