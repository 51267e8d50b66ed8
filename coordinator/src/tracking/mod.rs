//! Tracking: results over time, and the alerts that come from them.

mod branches;
mod detection;
mod history;
mod review;
mod schedules;
mod token_ends;
mod webhook;

pub use self::history::{Editor, History, SeriesFilter};
pub use self::review::Reviewer;
pub use self::schedules::{Calendar, NewSchedule, Schedules};
pub use self::token_ends::TokenEnds;
pub use self::webhook::{Webhook, start_webhooks};
