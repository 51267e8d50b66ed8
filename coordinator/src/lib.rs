//! The coordinator: takes matrices from clients, leases their cells to agents, stores the results, and raises alerts.

mod access;
mod bisection;
mod coordinator;
mod dashboard;
mod expiry;
mod import;
mod intake;
mod leasing;
mod metrics;
mod probe;
mod registry;
mod repeat;
mod review;
mod revocation;
mod scheduler;
mod schedules;
mod server;
mod service;
mod store;
mod submission;
mod tls;
mod upkeep;
mod uploads;
mod webhook;

pub use coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Duties, Role};
pub use dashboard::report;
pub use expiry::Retention;
pub use revocation::NO_SUCH_TOKEN;
pub use schedules::Calendar;
pub use server::Port;
pub use store::backup::back_up;
pub use store::restore::{Restored, restore};
pub use store::revocations::revoke_without_room;
pub use store::{StoreError, daemon_address, is_companion_of_database};
pub use tls::Tls;
pub use webhook::Webhook;
