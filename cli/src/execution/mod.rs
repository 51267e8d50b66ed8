//! Gets cells measured: chooses this machine or a fleet, submits a run there, and waits for it.

pub mod explainer;
pub mod profiles;
pub mod programs;
pub mod progress;
mod session;
mod site;
pub mod submit;

pub use self::session::Session;
pub use self::site::Site;
