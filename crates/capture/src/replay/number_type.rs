//! Guesses from its bytes whether an output holds floats, and of which type. Only floats get a tolerance.
//!
//! A float's top byte is mostly exponent, so it takes few values, and the same ones in every element. The element's
//! size is therefore the least at which neighbours' top bytes are distributed alike.

use warpfleet_model::{ElementType, bits_from};

const WORD_BYTES: usize = 8;
const MAX_SAMPLED_WORDS: usize = 1 << 14;
/// Fewer elements have no distribution to speak of.
const MIN_ELEMENTS: usize = 16;
const MIN_OVERLAP: f64 = 0.5;
/// Random bits would have 7, without the sign.
const MAX_ENTROPY_BITS: f64 = 5.5;
const MIN_PLAUSIBLE_SHARE: f64 = 0.9;
/// The exponents of `f16` data that is read as `bf16` are spread eight times as wide as they really are.
const MAX_BF16_EXPONENT_DEVIATION: f64 = 6.0;
const MAX_BF16_MEAN_EXPONENT: f64 = 24.0;

/// `bytes` must start at a multiple of eight in their buffer.
pub fn guess_float_type(bytes: &[u8]) -> Option<ElementType> {
    if sample(bytes, 4).count() < MIN_ELEMENTS {
        return is_plausible(bytes, ElementType::F32).then_some(ElementType::F32);
    }
    let element = match [1, 2, 4]
        .into_iter()
        .find(|&size| are_neighbours_alike(bytes, size))
    {
        Some(1) => return None,
        Some(2) if is_like_bf16(bytes) => ElementType::Bf16,
        Some(2) => ElementType::F16,
        Some(_) => ElementType::F32,
        None => ElementType::F64,
    };
    let top_bytes = sample(bytes, element.bytes()).map(|element| element.top_byte);
    (entropy_bits(&histogram(top_bytes)) <= MAX_ENTROPY_BITS && is_plausible(bytes, element))
        .then_some(element)
}

struct Sampled {
    bits: u64,
    /// Without the sign.
    top_byte: u8,
    /// Where the element ends in its word.
    end: usize,
}

/// The elements of 64-bit words from all over the bytes. Zeros fit every type, and are left out.
fn sample(bytes: &[u8], size: usize) -> impl Iterator<Item = Sampled> {
    let step = (bytes.len() / WORD_BYTES / MAX_SAMPLED_WORDS) | 1;
    let words = bytes.chunks(WORD_BYTES).step_by(step);
    let elements = words.flat_map(move |word| word.chunks_exact(size).enumerate());
    elements
        .map(move |(position, element)| Sampled {
            bits: bits_from(element),
            top_byte: element[size - 1] & 0x7f,
            end: (position + 1) * size,
        })
        .filter(|element| element.bits != 0)
}

fn histogram(top_bytes: impl Iterator<Item = u8>) -> [f64; 128] {
    let mut counts = [0.0; 128];
    for top_byte in top_bytes {
        counts[usize::from(top_byte)] += 1.0;
    }
    let total = counts.iter().sum::<f64>().max(1.0);
    counts.map(|count| count / total)
}

fn entropy_bits(shares: &[f64]) -> f64 {
    shares
        .iter()
        .filter(|&&share| share > 0.0)
        .map(|share| -share * share.log2())
        .sum()
}

/// Compares the last two elements of each word. The very last byte is a top byte whatever the type is.
fn are_neighbours_alike(bytes: &[u8], size: usize) -> bool {
    let [last, before_last] = [WORD_BYTES, WORD_BYTES - size].map(|end| {
        let elements = sample(bytes, size).filter(|element| element.end == end);
        histogram(elements.map(|element| element.top_byte))
    });
    let overlaps = last
        .iter()
        .zip(before_last)
        .map(|(last, before_last)| last.min(before_last));
    overlaps.sum::<f64>() >= MIN_OVERLAP
}

/// The binary exponents of the finite values.
fn exponents(bytes: &[u8], element: ElementType) -> Vec<f64> {
    let all =
        sample(bytes, element.bytes()).map(|sampled| element.to_float(sampled.bits).abs().log2());
    all.filter(|exponent| exponent.is_finite()).collect()
}

fn is_like_bf16(bytes: &[u8]) -> bool {
    let exponents = exponents(bytes, ElementType::Bf16);
    let count = exponents.len() as f64;
    let mean = exponents.iter().sum::<f64>() / count;
    let variance = exponents
        .iter()
        .map(|exponent| (exponent - mean).powi(2))
        .sum::<f64>()
        / count;
    variance.sqrt() <= MAX_BF16_EXPONENT_DEVIATION && mean.abs() <= MAX_BF16_MEAN_EXPONENT
}

/// Integers that are read as floats are tiny, or are NaN.
fn is_plausible(bytes: &[u8], element: ElementType) -> bool {
    let max_exponent = if element == ElementType::F16 {
        16.0
    } else {
        64.0
    };
    let values = Vec::from_iter(
        sample(bytes, element.bytes()).map(|sampled| element.to_float(sampled.bits).abs()),
    );
    let plausible = values.iter().filter(|value| {
        value.is_infinite() || **value == 0.0 || value.log2().abs() <= max_exponent
    });
    !values.is_empty() && plausible.count() as f64 >= MIN_PLAUSIBLE_SHARE * values.len() as f64
}

#[cfg(test)]
mod tests {
    use warpfleet_model::{Blobs, Buffer, Fill};

    use super::*;

    fn bytes_of(element: ElementType, fill: Fill) -> Vec<u8> {
        let buffer = Buffer::new("data", element, 4096, fill);
        let mut bytes = vec![0; buffer.bytes() as usize];
        buffer
            .contents(&Blobs::default())
            .unwrap()
            .read(0, &mut bytes);
        bytes
    }

    #[test]
    fn floats_of_usual_sizes_are_recognised() {
        use ElementType::*;
        for element in [F16, Bf16, F32, F64] {
            for deviation in [0.02, 1.0, 50.0] {
                let mut bytes = bytes_of(
                    element,
                    Fill::Normal {
                        seed: 1,
                        mean: 0.0,
                        deviation,
                    },
                );
                assert_eq!(guess_float_type(&bytes), Some(element), "{deviation}");

                // An activation leaves half of the values at zero.
                for value in bytes
                    .chunks_exact_mut(element.bytes())
                    .filter(|value| value[element.bytes() - 1] >= 0x80)
                {
                    value.fill(0);
                }
                assert_eq!(guess_float_type(&bytes), Some(element), "{deviation}");
            }
        }
        for element in [F32, F64] {
            assert_eq!(
                guess_float_type(&bytes_of(element, Fill::Index)),
                Some(element)
            );
        }
        assert_eq!(guess_float_type(&1234.5f32.to_le_bytes()), Some(F32));
    }

    #[test]
    fn integers_get_no_tolerance() {
        use ElementType::*;
        for element in [U8, I16, I32, I64] {
            for (low, span) in [(0, 1), (0, 100), (-50i64 as u64, 100), (0, u64::MAX)] {
                let bytes = bytes_of(element, Fill::RandomInteger { seed: 1, low, span });
                assert_eq!(guess_float_type(&bytes), None, "{element} {low} {span}");
            }
        }
        assert_eq!(
            guess_float_type(&bytes_of(
                I32,
                Fill::RandomInteger {
                    seed: 1,
                    low: 0,
                    span: 1 << 26
                }
            )),
            None
        );
        assert_eq!(guess_float_type(&[0; 256]), None);
        assert_eq!(guess_float_type(&7u32.to_le_bytes()), None);
    }
}
