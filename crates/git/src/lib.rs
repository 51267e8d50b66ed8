//! Fetches the repositories that programs come from. It runs the `git` command, and so has this
//! user's credentials.
//!
//! An error holds git's own message. Dropping a future ends the processes that it started.

#![forbid(unsafe_code)]

mod dates;
mod fetch;
mod process;
mod revision;

pub use dates::{is_binary, last_changes, set_mtimes};
pub use fetch::{check_out, clone_history, date_by_remote_history};
pub use process::command;
pub use revision::{Tip, look_up};
