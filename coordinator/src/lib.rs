//! The coordinator: takes matrices from clients, leases their cells to agents, stores the results, and raises alerts.

mod coordinator;
mod dashboard;
mod registry;
mod repeat;
mod review;
mod scheduler;
mod schedules;
mod service;
mod store;
mod submission;
mod webhook;

pub use coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Duties, Role};
pub use dashboard::report;
pub use schedules::Calendar;
pub use store::{StoreError, daemon_address};
pub use webhook::Webhook;
