//! One module for each page, with a function `page` that makes it. `routes` gives each its address.

pub mod alert;
pub mod alerts;
pub mod architectures;
pub mod cell;
pub mod compare;
pub mod fleet;
pub mod history;
mod loading;
pub mod night;
pub mod run;
pub mod runs;
pub mod schedules;
pub mod series;
