//! Files to cells to launches, with no I/O: the caller supplies the files' text and the modules' interfaces.
//!
//! `Plan::load` reads the files, `Plan::place` chooses targets and gives the `Cells`, and `Cells::resolve` turns one
//! cell into a launch.

mod artifacts;
mod axis;
mod benchmark;
pub mod built_in;
mod cells;
mod document;
mod error;
mod expression;
mod identity;
mod metric;
pub mod number;
mod plan;
mod resolve;
mod schema;
mod targets;
mod value;

pub use artifacts::{Artifacts, Build, DataFile, Origin, Unavailable};
pub use benchmark::{DEFAULT_THRESHOLD, Presentation, element_type};
pub use cells::{Cell, Cells, MAX_CELLS, Resolved};
pub use document::MAX_DOCUMENT_BYTES;
pub use error::{Error, Location, closest, not_among};
pub use identity::{AxisFilter, Lineage, axes_key, contradiction, covers, describe_cell};
pub use metric::{METRICS, Metric, MetricSource, Moved, moved_metrics};
pub use plan::{Narrowing, Plan, Request};
pub use schema::json_schema;
pub use targets::matches_target;
