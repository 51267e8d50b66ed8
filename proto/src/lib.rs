//! The `warpfleet.v1` gRPC protocol, and its conversions to and from the types in `warpfleet-model`.
//!
//! Whatever a peer sends is validated here, once.

mod convert;
mod credentials;
mod local_users;

use std::time::Duration;

pub use convert::{
    COUNTING_FEATURE, Malformed, PROGRAM_FEATURE, blob_id, built_in_features, convert_all,
    features_of, lease_id, parse_time, required,
};
pub use credentials::{Bearer, Channel, Credentials, cause_of, is_loopback, root_cause};
pub use local_users::{is_own_user_or_root, user_of_client};
pub use warpfleet_model::{MAX_BLOB_BYTES, TOKEN_PREFIX};

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("warpfleet.v1");
}

/// The `.proto` files as a `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
/// Blobs travel in pieces of this size.
pub const CHUNK_BYTES: usize = 1 << 20;
/// Messages may be large, because a submission holds the text of its files and the signatures of its kernels.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// The limit for all the messages of one import together.
pub const MAX_IMPORT_BYTES: usize = 512 << 20;
/// The limit for all the rows of one program's cell together.
pub const MAX_ROWS_BYTES: usize = 4 << 20;
/// The interval of HTTP/2 pings. Without pings at both ends, a half-open connection hangs for ever.
pub const KEEPALIVE: Duration = Duration::from_secs(10);
