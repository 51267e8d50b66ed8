//! Tracked runs, and the alerts that they raise.

mod branches;
mod causes;
mod emulated;
mod failures;
mod missing;
mod noise;
