//! Gzip in which a small change of the input changes only a small part of the output.
//!
//! The coordinator stores the parts that two uploads share only once. In ordinary gzip, every byte after a change differs.

use std::io;

use fastcdc::v2020::FastCDC;
use flate2::{Compress, Compression, Crc, FlushCompress};

/// RFC 1952: deflate, with no name, date or system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const LEAST_PIECE_BYTES: usize = 32 << 10;
const USUAL_PIECE_BYTES: usize = 128 << 10;
const MOST_PIECE_BYTES: usize = 512 << 10;

/// In one call with ample room, because a flush is not carried out while earlier output is still waiting.
fn deflate(piece: &[u8], flush: FlushCompress) -> io::Result<Vec<u8>> {
    let mut deflated = Vec::with_capacity(2 * piece.len() + 1024);
    let mut compressor = Compress::new(Compression::fast(), false);
    compressor.compress_vec(piece, &mut deflated, flush)?;
    if compressor.total_in() < piece.len() as u64 || deflated.len() == deflated.capacity() {
        return Err(io::Error::other("the compressor stopped early"));
    }
    Ok(deflated)
}

/// One member, in which pieces that are cut by their content are compressed each by itself.
pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut gzip = Vec::from(HEADER);
    for piece in FastCDC::new(
        bytes,
        LEAST_PIECE_BYTES,
        USUAL_PIECE_BYTES,
        MOST_PIECE_BYTES,
    ) {
        // This flush ends on a whole byte, without ending the stream.
        gzip.extend(deflate(
            &bytes[piece.offset..][..piece.length],
            FlushCompress::Sync,
        )?);
    }
    gzip.extend(deflate(&[], FlushCompress::Finish)?);
    let mut checksum = Crc::new();
    checksum.update(bytes);
    gzip.extend(checksum.sum().to_le_bytes());
    gzip.extend(checksum.amount().to_le_bytes());
    Ok(gzip)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn it_reads_back_however_well_its_parts_compress() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..8 {
            let mut input = Vec::new();
            for _ in 0..8 {
                let largest_byte = random.choice([0, 15, 255, 255]).unwrap();
                let length = random.usize(..2 * MOST_PIECE_BYTES);
                input.extend((0..length).map(|_| random.u8(..=largest_byte)));
            }
            let mut output = Vec::new();
            flate2::read::GzDecoder::new(&compress(&input).unwrap()[..])
                .read_to_end(&mut output)
                .unwrap();
            assert!(output == input);
        }
    }

    #[test]
    fn any_reader_of_gzip_reads_it_and_an_early_change_leaves_the_rest_alone() {
        let text =
            String::from_iter((0..300_000u64).map(|line| format!("{}\n", line * line % 999_983)));
        let changed = format!("four{text}");
        for input in ["", &text, &changed] {
            let mut output = String::new();
            flate2::read::GzDecoder::new(&compress(input.as_bytes()).unwrap()[..])
                .read_to_string(&mut output)
                .unwrap();
            assert_eq!(output, input);
        }
        let [first, second] = [text, changed].map(|input| compress(input.as_bytes()).unwrap());
        let before_checksum = first.iter().rev().zip(second.iter().rev()).skip(8);
        assert!(before_checksum.take_while(|(a, b)| a == b).count() > first.len() * 3 / 4);
    }
}
