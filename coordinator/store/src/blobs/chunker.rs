//! Cuts a stream at boundaries that depend on its content, so that two blobs that differ in a few
//! bytes share most of their chunks.

use fastcdc::v2020::FastCDC;
use warpfleet_model::BlobId;

use crate::SqlResult;
use crate::sql::cannot_bind;

const MIN_CHUNK_BYTES: usize = 16 << 10;
const AVERAGE_CHUNK_BYTES: usize = 64 << 10;
pub(super) const MAX_CHUNK_BYTES: usize = 256 << 10;

pub struct Chunk {
    pub position: u32,
    /// The hash of the uncompressed bytes.
    pub hash: BlobId,
    pub compressed: Vec<u8>,
}

#[derive(Default)]
pub struct Chunker {
    /// The bytes that have come since the last cut.
    pending: Vec<u8>,
    next_position: u32,
}

impl Chunker {
    /// Returns the chunks that are complete. The cuts do not depend on how the stream is divided
    /// among the calls.
    pub fn push(&mut self, bytes: &[u8]) -> SqlResult<Vec<Chunk>> {
        self.pending.extend(bytes);
        self.cut_while_over(MAX_CHUNK_BYTES)
    }

    /// Returns the remaining chunks at the end of the stream.
    pub fn finish(&mut self) -> SqlResult<Vec<Chunk>> {
        self.cut_while_over(0)
    }

    fn cut_while_over(&mut self, kept_bytes: usize) -> SqlResult<Vec<Chunk>> {
        let mut cuts = FastCDC::new(
            &self.pending,
            MIN_CHUNK_BYTES,
            AVERAGE_CHUNK_BYTES,
            MAX_CHUNK_BYTES,
        );
        let mut chunks = Vec::new();
        let mut end = 0;
        while self.pending.len() - end > kept_bytes
            && let Some(cut) = cuts.next()
        {
            end = cut.offset + cut.length;
            let bytes = &self.pending[cut.offset..end];
            let compressed = zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL);
            chunks.push(Chunk {
                position: self.next_position,
                hash: BlobId::of(bytes),
                compressed: compressed.map_err(cannot_bind)?,
            });
            self.next_position += 1;
        }

        self.pending.drain(..end);
        Ok(chunks)
    }
}
