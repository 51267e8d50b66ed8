//! Cuts a stream where its content says, so that two blobs that differ in a few bytes share most of their chunks.

use fastcdc::v2020::FastCDC;
use rusqlite::Result;
use warpfleet_model::BlobId;

const LEAST_CHUNK_BYTES: usize = 16 << 10;
const USUAL_CHUNK_BYTES: usize = 64 << 10;
pub(super) const MOST_CHUNK_BYTES: usize = 256 << 10;

pub struct Chunk {
    pub position: u32,
    pub hash: BlobId,
    pub compressed: Vec<u8>,
}

#[derive(Default)]
pub struct Chunker {
    /// What has come since the last cut.
    pending: Vec<u8>,
    next_position: u32,
}

impl Chunker {
    /// Returns the chunks that are complete. The cuts do not depend on how the stream is divided among the calls.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Chunk>> {
        self.pending.extend(bytes);
        self.cut_while_over(MOST_CHUNK_BYTES)
    }

    pub fn finish(&mut self) -> Result<Vec<Chunk>> {
        self.cut_while_over(0)
    }

    fn cut_while_over(&mut self, kept_bytes: usize) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::new();
        let mut end = 0;
        let mut cuts = FastCDC::new(
            &self.pending,
            LEAST_CHUNK_BYTES,
            USUAL_CHUNK_BYTES,
            MOST_CHUNK_BYTES,
        );
        while self.pending.len() - end > kept_bytes
            && let Some(cut) = cuts.next()
        {
            end = cut.offset + cut.length;
            let bytes = &self.pending[cut.offset..end];
            let compressed = zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL)
                .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
            chunks.push(Chunk {
                position: self.next_position,
                hash: BlobId::of(bytes),
                compressed,
            });
            self.next_position += 1;
        }
        self.pending.drain(..end);
        Ok(chunks)
    }
}
