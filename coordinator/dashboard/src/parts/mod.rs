//! The larger pieces that several pages, or a page and the report, have in common.

pub mod alert_card;
pub mod alert_table;
pub mod change_cause;
pub mod gaps;
pub mod heat_map;
pub mod source;
pub mod sweep;
mod target_heading;
