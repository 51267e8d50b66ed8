//! Writes gzip in which a small change of the input changes only a small part of the output.
//!
//! The coordinator stores the parts that two uploads share only once. In ordinary gzip, every byte
//! after a change differs.

use std::io;

use fastcdc::v2020::FastCDC;
use flate2::{Compress, Compression, Crc, FlushCompress};

/// The header of RFC 1952 for deflate, with no name, date or operating system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const MIN_CHUNK_BYTES: usize = 32 << 10;
const AVERAGE_CHUNK_BYTES: usize = 128 << 10;
const MAX_CHUNK_BYTES: usize = 512 << 10;

/// Cuts the input into chunks by its content, and compresses each by itself, all in one gzip member.
pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut gzip = Vec::from(HEADER);
    for chunk in FastCDC::new(bytes, MIN_CHUNK_BYTES, AVERAGE_CHUNK_BYTES, MAX_CHUNK_BYTES) {
        let chunk = &bytes[chunk.offset..chunk.offset + chunk.length];
        // This kind of flush ends on a whole byte, without ending the stream.
        gzip.extend(deflate(chunk, FlushCompress::Sync)?);
    }
    gzip.extend(deflate(&[], FlushCompress::Finish)?);

    let mut checksum = Crc::new();
    checksum.update(bytes);
    gzip.extend(checksum.sum().to_le_bytes());
    gzip.extend(checksum.amount().to_le_bytes());
    Ok(gzip)
}

/// Compresses in one call with ample room, because a flush is not carried out while earlier output waits.
fn deflate(chunk: &[u8], flush: FlushCompress) -> io::Result<Vec<u8>> {
    let mut deflated = Vec::with_capacity(2 * chunk.len() + 1024);
    let mut compressor = Compress::new(Compression::fast(), false);
    compressor.compress_vec(chunk, &mut deflated, flush)?;
    if compressor.total_in() < chunk.len() as u64 || deflated.len() == deflated.capacity() {
        return Err(io::Error::other("the compressor stopped early"));
    }
    Ok(deflated)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// The checksum and the length of the input end a gzip member.
    const TRAILER_BYTES: usize = 8;

    fn decompress(gzip: &[u8]) -> Vec<u8> {
        let mut output = Vec::new();
        flate2::read::GzDecoder::new(gzip)
            .read_to_end(&mut output)
            .unwrap();
        output
    }

    #[test]
    fn the_output_reads_back_however_well_its_chunks_compress() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..8 {
            let mut input = Vec::new();
            for _ in 0..8 {
                let largest_byte = random.choice([0, 15, 255, 255]).unwrap();
                let length = random.usize(..2 * MAX_CHUNK_BYTES);
                input.extend((0..length).map(|_| random.u8(..=largest_byte)));
            }
            assert!(decompress(&compress(&input).unwrap()) == input);
        }
    }

    #[test]
    fn an_empty_input_reads_back() {
        assert_eq!(decompress(&compress(b"").unwrap()), b"");
    }

    #[test]
    fn an_early_change_leaves_the_rest_of_the_output_alone() {
        let text: String = (0..300_000u64)
            .map(|line| format!("{}\n", line * line % 999_983))
            .collect();
        let changed_text = format!("four{text}");
        let original = compress(text.as_bytes()).unwrap();
        let changed = compress(changed_text.as_bytes()).unwrap();
        assert!(decompress(&original) == text.as_bytes());
        assert!(decompress(&changed) == changed_text.as_bytes());

        let pairs_from_the_end = original.iter().rev().zip(changed.iter().rev());
        let equal_bytes = pairs_from_the_end
            .skip(TRAILER_BYTES)
            .take_while(|(left, right)| left == right)
            .count();
        assert!(equal_bytes > original.len() * 3 / 4);
    }
}
