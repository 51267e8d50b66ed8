//! Small pieces of HTML that know nothing of the request or of the database.

mod badge;
pub mod frame;
pub mod url;
pub mod values;

pub use self::badge::{Badge, Tone};
