//! Warpfleet's dashboard, and the report of one run as a single file.
//!
//! Each page is made on the server from one snapshot of the database, and has no script. `routes`
//! finds the page for an address, and `pages` has a module for each. Pages are built from `parts`
//! and `chart`, and from the tables and controls of `view`. All of those use the small pieces in
//! `html`.

#![forbid(unsafe_code)]

mod backend;
mod chart;
mod explainer;
mod html;
mod kernel;
mod pages;
mod parts;
mod problem;
mod report;
mod routes;
mod view;

pub use backend::{Backend, LiveFleet, WaitingByRun};
pub use explainer::Explainer;
pub use problem::Problem;
pub use report::report;
pub use routes::router;
