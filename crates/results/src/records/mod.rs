//! The records from which both JSON and CSV are written. Their fields are public: add fields, but change none.

mod agent;
mod difference;
mod result;
mod run;
mod schedule;

use serde::{Serialize, Serializer};

pub use self::agent::AgentRecord;
pub use self::difference::DifferenceRecord;
pub use self::result::{ResultRecord, StoppedBy, write_json};
pub use self::run::{RevisionFields, RunRecord};
pub use self::schedule::ScheduleRecord;

/// An `f64` holds every whole number below this exactly.
const LARGEST_EXACT_COUNT: f64 = 9e15;

/// The value of a metric. If it is a count, it is written without a decimal point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure(pub f64);

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value) = *self;
        if value.fract() == 0.0 && (0.0..LARGEST_EXACT_COUNT).contains(&value) {
            serializer.serialize_u64(value as u64)
        } else {
            serializer.serialize_f64(value)
        }
    }
}
