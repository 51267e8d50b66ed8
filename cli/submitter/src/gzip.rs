//! Gzip in which a small change of the input changes only a small part of the output.
//!
//! The coordinator stores the parts that two uploads share only once. In ordinary gzip, every byte after a change differs.

use std::io::{self, Write};

use fastcdc::v2020::FastCDC;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

/// RFC 1952: deflate, with no name, date or system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const LEAST_PIECE_BYTES: usize = 32 << 10;
const USUAL_PIECE_BYTES: usize = 128 << 10;
const MOST_PIECE_BYTES: usize = 512 << 10;

/// One member, in which pieces that are cut by their content are compressed each by itself.
pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut gzip = Vec::from(HEADER);
    for piece in FastCDC::new(bytes, LEAST_PIECE_BYTES, USUAL_PIECE_BYTES, MOST_PIECE_BYTES) {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&bytes[piece.offset..][..piece.length])?;
        // A flush ends on a whole byte, without ending the stream.
        encoder.flush()?;
        gzip.extend(encoder.get_ref());
    }
    gzip.extend(DeflateEncoder::new(Vec::new(), Compression::fast()).finish()?);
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
    fn any_reader_of_gzip_reads_it_and_an_early_change_leaves_the_rest_alone() {
        let text = String::from_iter((0..300_000u64).map(|line| format!("{}\n", line * line % 999_983)));
        let changed = format!("four{text}");
        for input in ["", &text, &changed] {
            let mut output = String::new();
            flate2::read::GzDecoder::new(&compress(input.as_bytes()).unwrap()[..]).read_to_string(&mut output).unwrap();
            assert_eq!(output, input);
        }
        let [first, second] = [text, changed].map(|input| compress(input.as_bytes()).unwrap());
        let before_checksum = first.iter().rev().zip(second.iter().rev()).skip(8);
        assert!(before_checksum.take_while(|(a, b)| a == b).count() > first.len() * 3 / 4);
    }
}
