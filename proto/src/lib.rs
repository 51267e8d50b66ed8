//! The `warpfleet.v1` gRPC protocol, and its conversions to and from the types in `warpfleet-model`.
//!
//! Whatever a peer sends is validated here, once.

mod alert;
mod credentials;
mod interface;
mod launch;
mod local_users;
mod outcome;
mod program;
mod target;

use std::time::Duration;

use warpfleet_model::BlobId;

pub use credentials::{Bearer, Channel, Credentials, cause_of, is_loopback, root_cause};
pub use launch::{FEATURES, PROGRAM_FEATURE, features_of};
pub use local_users::{is_own_user_or_root, user_of_client};

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("warpfleet.v1");
}

/// The `.proto` files as a `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
/// So that people and scanners know a token when they see one. 64 hexadecimal digits follow.
pub const TOKEN_PREFIX: &str = "wft_";
/// Blobs travel in pieces of this size.
pub const CHUNK_BYTES: usize = 1 << 20;
pub const MAX_BLOB_BYTES: u64 = 1 << 30;
/// A submission holds the text of its files and the signatures of its kernels.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Of all the messages of one import.
pub const MAX_IMPORT_BYTES: usize = 512 << 20;
/// Of one program's cell.
pub const MAX_ROWS_BYTES: usize = 4 << 20;
/// Without pings at both ends, a half-open connection hangs for ever.
pub const KEEPALIVE: Duration = Duration::from_secs(10);

/// A message that breaks the protocol's rules.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}

impl From<Malformed> for tonic::Status {
    fn from(malformed: Malformed) -> Self {
        Self::invalid_argument(malformed.0)
    }
}

pub fn required<T>(field: Option<T>, name: &str) -> Result<T, Malformed> {
    field.ok_or_else(|| Malformed(format!("the {name} is missing")))
}

pub fn blob_id(bytes: &[u8]) -> Result<BlobId, Malformed> {
    bytes
        .try_into()
        .map(BlobId)
        .map_err(|_| Malformed::new("a blob's id must have 32 bytes"))
}

fn serialize_json_text<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(
        &serde_json::from_str::<serde_json::Value>(text).unwrap_or_default(),
        serializer,
    )
}

fn duration(seconds: f64) -> Result<Duration, Malformed> {
    match seconds {
        0.0..=86_400.0 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(Malformed::new(
            "a budget or a time limit must be between 0 and a day",
        )),
    }
}

fn ensure(condition: bool, otherwise: &str) -> Result<(), Malformed> {
    if condition {
        Ok(())
    } else {
        Err(Malformed::new(otherwise))
    }
}

fn convert_all<T, U: TryFrom<T, Error = Malformed>>(items: Vec<T>) -> Result<Vec<U>, Malformed> {
    items.into_iter().map(U::try_from).collect()
}
