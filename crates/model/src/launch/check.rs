//! How a launch's output is verified.

use super::element::bits_from;
use crate::{BlobId, Buffer, Call, ElementType, Fill, Reason, ReasonCode};

/// An element that has this in every byte is a NaN in every floating-point type.
pub const POISON_BYTE: u8 = 0xff;

/// The timed calls and the reference calls each run after the setup, on freshly filled buffers.
/// Their outputs must agree.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub reference: Vec<Call>,
    /// The buffers to compare, as indices into the launch's buffers.
    pub outputs: Vec<usize>,
    /// Further outputs, whose right contents are known beforehand.
    pub expected: Vec<Expected>,
    pub tolerance: Tolerance,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expected {
    /// An index into the launch's buffers.
    pub buffer: usize,
    /// The blob holds exactly as many elements as the buffer or its part does, in little-endian order. The pointers that the
    /// buffer holds are written over it, as they are over the fill.
    pub data: BlobId,
    /// Without this, the whole buffer is compared, with the check's tolerance.
    pub part: Option<Part>,
}

/// A range of a buffer that is compared on its own terms, as a tensor in a shared allocation is. It lies inside
/// the buffer, at a multiple of its element's size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub at_byte: u64,
    pub element: ElementType,
    pub length: u64,
    pub tolerance: Tolerance,
}

impl Part {
    pub fn bytes(&self) -> u64 {
        self.length.saturating_mul(self.element.bytes() as u64)
    }

    pub fn fits_in(&self, buffer: &Buffer) -> bool {
        self.at_byte.is_multiple_of(self.element.bytes() as u64)
            && self.at_byte.saturating_add(self.bytes()) <= buffer.bytes()
    }

    /// Describes the part as if it were a buffer of its own, for a comparison and its messages.
    pub fn as_buffer(&self, whole: &Buffer) -> Buffer {
        let name = match self.at_byte {
            0 => whole.name.clone(),
            at_byte => format!("({} + {at_byte} bytes)", whole.name),
        };
        Buffer::new(name, self.element, self.length, whole.fill.clone())
    }
}

/// An element passes if its bits are the expected ones, or if it is within `absolute + relative * |expected|`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Tolerance {
    pub fn accepts(self, element: ElementType, actual: u64, expected: u64) -> bool {
        let difference = if element.is_float() {
            element.to_float(actual) - element.to_float(expected)
        } else {
            (element.to_integer(actual) - element.to_integer(expected)) as f64
        };
        let allowed = self.absolute + self.relative * element.to_float(expected).abs();
        actual == expected || (difference.is_finite() && difference.abs() <= allowed)
    }
}

impl Check {
    /// The part that covers all of an output, with the check's tolerance.
    pub fn whole(&self, buffer: &Buffer) -> Part {
        Part {
            at_byte: 0,
            element: buffer.element,
            length: buffer.length,
            tolerance: self.tolerance,
        }
    }

    /// Compares one output, as the timed calls left it, with what it should be.
    pub fn compare(
        buffer: &Buffer,
        tolerance: Tolerance,
        actual: &[u8],
        expected: &[u8],
    ) -> Result<(), Reason> {
        let mut mismatches = Self::mismatches(buffer.element, tolerance, actual, expected);
        if let Some(first) = mismatches.next() {
            let count = 1 + mismatches.count() as u64;
            return Err(Self::wrong_output(
                buffer,
                count,
                first.index,
                first.actual,
                first.expected,
            ));
        }
        if buffer.fill == Fill::Poison && expected.iter().all(|&byte| byte == POISON_BYTE) {
            return Err(Self::never_written(buffer));
        }
        Ok(())
    }

    fn mismatches(
        element: ElementType,
        tolerance: Tolerance,
        actual: &[u8],
        expected: &[u8],
    ) -> impl Iterator<Item = ComparedElement> {
        let actual = actual.chunks_exact(element.bytes()).map(bits_from);
        let expected = expected.chunks_exact(element.bytes()).map(bits_from);
        actual
            .zip(expected)
            .enumerate()
            .map(|(index, (actual, expected))| ComparedElement {
                index: index as u64,
                actual,
                expected,
            })
            .filter(move |compared| !tolerance.accepts(element, compared.actual, compared.expected))
    }

    /// Says that `count` elements are wrong. `actual` and `expected` are the bits of the first of them.
    pub fn wrong_output(
        buffer: &Buffer,
        count: u64,
        first_index: u64,
        actual: u64,
        expected: u64,
    ) -> Reason {
        let Buffer {
            name,
            element,
            length,
            ..
        } = buffer;
        let poison = element.truncate(u64::from_le_bytes([POISON_BYTE; 8]));
        let finding = if buffer.fill == Fill::Poison && actual == poison {
            "was not written".to_owned()
        } else {
            format!("is {}", element.show(actual))
        };
        let text = format!(
            "wrong output in {count} of {length} elements: {name}[{first_index}] {finding}, expected {}",
            element.show(expected)
        );
        Reason::new(ReasonCode::WrongOutput, text)
    }

    /// The failure for an output that neither kernel wrote. The two outputs then agree, but that
    /// verifies nothing.
    pub fn never_written(buffer: &Buffer) -> Reason {
        let text = format!(
            "neither the kernel nor its reference wrote `{}`",
            buffer.name
        );
        Reason::new(ReasonCode::WrongOutput, text)
    }
}

/// The bits of one element in both outputs.
struct ComparedElement {
    index: u64,
    actual: u64,
    expected: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(values: &[f32]) -> Vec<u8> {
        values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect()
    }

    fn compare(actual: &[f32], expected: &[f32], tolerance: Tolerance) -> Result<(), String> {
        let buffer = Buffer::new("out", ElementType::F32, actual.len() as u64, Fill::Poison);
        Check::compare(&buffer, tolerance, &bytes_of(actual), &bytes_of(expected))
            .map_err(|reason| reason.text)
    }

    #[test]
    fn tolerances_add_up() {
        let tolerance = Tolerance {
            absolute: 0.5,
            relative: 0.01,
        };
        assert_eq!(compare(&[101.5, -0.5], &[100.0, 0.0], tolerance), Ok(()));
        assert_eq!(
            compare(&[1.0, 101.75], &[1.0, 100.0], tolerance),
            Err("wrong output in 1 of 2 elements: out[1] is 101.75, expected 100.0".into())
        );
    }

    #[test]
    fn no_tolerance_covers_poison_or_infinity() {
        let poison = f32::from_le_bytes([POISON_BYTE; 4]);
        let loose = Tolerance {
            absolute: 1e30,
            relative: 1.0,
        };

        let unwritten = compare(&[poison], &[1.0], loose).unwrap_err();
        assert!(unwritten.contains("out[0] was not written"));
        let both_unwritten = compare(&[poison], &[poison], loose).unwrap_err();
        assert!(both_unwritten.contains("neither"));
        assert!(compare(&[1.0], &[f32::INFINITY], loose).is_err());
    }
}
