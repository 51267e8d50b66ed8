//! What the readers of JSON formats share.
//!
//! Each row stays raw text until it is read, so a file is never held in memory as one tree.

mod entries;
mod non_finite;
mod source;

pub(crate) use self::entries::Entries;
pub(crate) use self::non_finite::replace_with_null;
pub(crate) use self::source::{Source, parse_part};
