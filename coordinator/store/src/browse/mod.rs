//! What the dashboard reads.
//!
//! A page must stay fast as the database grows. Only counting runs and paging through them may cost
//! more as they grow in number, and no query's cost may grow with the length of a series.

mod runs;
mod selection;
pub mod series;
mod summaries;
#[cfg(test)]
mod tests;

pub use self::runs::{
    benchmark_names, last_night, newest_not_left_out, run_before, run_count, runs_at, runs_with,
};
pub use self::selection::{Brief, ResultInSeries, Selection, result_of};
pub use self::summaries::{Alarm, AlarmKey, Loss, Tally, TallyKey, alarms, losses, tallies};
