//! Numbers and suggestions, written the same way in every table, page and message.

#![forbid(unsafe_code)]

mod numbers;
mod suggestions;

pub use numbers::*;
pub use suggestions::{closest, not_among};
