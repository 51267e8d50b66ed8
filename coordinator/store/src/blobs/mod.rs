//! Modules and data, as lists of compressed chunks. A chunk that several blobs have is stored once.

mod chunker;
mod reading;
pub mod sweep;
#[cfg(test)]
mod tests;
mod upload;
pub mod uses;

pub use self::chunker::{Chunk, Chunker};
pub(crate) use self::reading::{changed_on_disk, damaged_chunks, delete_chunk};
pub use self::reading::{chunk, delete_chunk_if_damaged, find, read, sources};
pub use self::upload::{
    any_unused_since, append, begin, finish, keep_alive, missing, new_bytes, touch,
};

/// A blob's row, which exists before its hash is known.
#[derive(Clone, Copy)]
pub struct BlobRow(pub(crate) i64);
