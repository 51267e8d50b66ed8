//! Blobs are modules, data and archives. They travel apart from launches, and are named by their content.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use crate::{Reason, ReasonCode};

pub const MAX_BLOB_BYTES: u64 = 1 << 30;

/// The BLAKE3 hash of a blob's bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlobId(pub [u8; 32]);

impl BlobId {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(formatter)
    }
}

impl fmt::Debug for BlobId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// The blobs that are at hand. Cloning shares their bytes.
#[derive(Clone, Default)]
pub struct Blobs(HashMap<BlobId, Arc<[u8]>>);

impl Blobs {
    pub fn insert(&mut self, bytes: impl Into<Arc<[u8]>>) -> BlobId {
        let bytes = bytes.into();
        let id = BlobId::of(&bytes);
        self.0.insert(id, bytes);
        id
    }

    pub fn ids(&self) -> impl Iterator<Item = BlobId> {
        self.0.keys().copied()
    }

    pub fn get(&self, id: BlobId) -> Result<&Arc<[u8]>, Reason> {
        self.0
            .get(&id)
            .ok_or_else(|| Reason::new(ReasonCode::BadLaunch, format!("blob {id} is missing")))
    }
}

/// The caller must make sure that each id is the hash of its bytes, which is not computed again.
impl FromIterator<(BlobId, Arc<[u8]>)> for Blobs {
    fn from_iter<I: IntoIterator<Item = (BlobId, Arc<[u8]>)>>(blobs: I) -> Self {
        Self(blobs.into_iter().collect())
    }
}
