//! The coordinator's two ports. Messages become model types here, and errors become statuses.

mod admission;
mod grpc;
mod http;
mod port;

pub use self::port::Port;
