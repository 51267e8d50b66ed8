//! The life of the database's file: opening and locking it, writing to it, keeping its disk from
//! filling, and copying it.

pub mod backup;
mod companions;
mod condition;
mod daemon_lock;
mod host;
mod id_sequences;
mod open;
mod partial_copy;
mod patience;
pub mod restore;
pub mod revocations;
pub mod room;
mod store;
mod turns;
mod writer;

pub use self::companions::is_companion_of_database;
pub use self::daemon_lock::daemon_address;
pub use self::open::BUSY_INTERVAL;
#[cfg(any(test, feature = "testing"))]
pub use self::open::in_memory;
pub use self::store::Store;
pub use self::turns::{ImportLock, ReviewLock};
