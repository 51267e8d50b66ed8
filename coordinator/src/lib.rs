//! The coordinator: takes matrices from clients, leases their cells to agents, stores the results, and
//! raises alerts.
//!
//! Each folder owns its state, and uses only the folders that come after it in this list:
//!
//! - `services` speaks gRPC and HTTP, and converts between messages and the model.
//! - `tracking` turns results into series and alerts, starts runs by the clock, and sends webhooks.
//! - `fleet` knows the agents and the open runs, and decides who runs which cell.
//! - `access` says who a caller is and what the caller may do.
//! - `storage` receives uploads, and frees the room of what has expired.

mod access;
mod alerts;
mod coordinator;
mod error;
mod fleet;
mod role;
mod services;
mod storage;
mod tasks;
mod tls;
mod tracking;

pub use access::NO_SUCH_TOKEN;
pub use coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Duties};
pub use role::Role;
pub use services::Port;
pub use storage::Retention;
pub use tls::Tls;
pub use tracking::{Calendar, Webhook};
