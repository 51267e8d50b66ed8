//! The tables of tracking over time: series with their points and changes, alerts, and schedules.

mod alert_cells;
pub mod alert_reports;
pub mod alerts;
pub mod branches;
pub mod changes;
pub mod commits;
pub mod expected;
pub mod hidden_points;
pub(crate) mod merge;
pub mod outbox;
pub(crate) mod pieces;
pub mod points;
pub mod schedules;
pub mod series;
pub mod steps;
#[cfg(test)]
mod tests;
