//! What several pages are made of.

pub mod alert_card;
pub mod chart;
pub mod frame;
pub mod gaps;
pub mod heat_map;
mod scale;
pub mod source;
pub mod sweep;
pub mod table;
pub mod words;
