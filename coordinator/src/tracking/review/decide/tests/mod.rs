//! Reviews of made-up series, from the comparison to the conclusion.

mod fixture;
mod scenarios;
mod tuning;
