//! How a launch's output is verified.

use crate::element::bits_from;
use crate::{BlobId, Blobs, Buffer, Call, ElementType, Reason, ReasonCode};

/// Repeated, this is a NaN in every floating-point type.
pub const POISON_BYTE: u8 = 0xff;

/// The setup and timed calls run on fresh buffers, the setup and reference calls on fresh ones too,
/// and the outputs of the two must agree.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub reference: Vec<Call>,
    /// Indices into the launch's buffers.
    pub outputs: Vec<usize>,
    /// Further outputs, whose right contents are known beforehand.
    pub expected: Vec<Expected>,
    pub tolerance: Tolerance,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expected {
    /// An index into the launch's buffers.
    pub buffer: usize,
    /// Little-endian elements, exactly as many as the buffer holds.
    pub data: BlobId,
}

impl Expected {
    pub fn bytes<'a>(&self, buffer: &Buffer, blobs: &'a Blobs) -> Result<&'a [u8], Reason> {
        buffer.data(self.data, blobs)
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
    /// Holds one output, as the timed calls left it, against the reference's.
    pub fn compare(&self, buffer: &Buffer, actual: &[u8], expected: &[u8]) -> Result<(), Reason> {
        let size = buffer.element.bytes();
        let pairs = actual
            .chunks_exact(size)
            .map(bits_from)
            .zip(expected.chunks_exact(size).map(bits_from));
        let mut wrong = (0..)
            .zip(pairs)
            .filter(|&(_, (a, e))| !self.tolerance.accepts(buffer.element, a, e));
        if let Some((index, (actual, expected))) = wrong.next() {
            return Err(Self::wrong_output(
                buffer,
                1 + wrong.count() as u64,
                index,
                actual,
                expected,
            ));
        }
        if buffer.fill == crate::Fill::Poison && expected.iter().all(|&byte| byte == POISON_BYTE) {
            return Err(Self::never_written(buffer));
        }
        Ok(())
    }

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
        let unwritten = actual == element.truncate(u64::MAX) && buffer.fill == crate::Fill::Poison;
        let found = if unwritten {
            "was not written".to_owned()
        } else {
            format!("is {}", element.show(actual))
        };
        let text = format!(
            "wrong output in {count} of {length} elements: {name}[{first_index}] {found}, expected {}",
            element.show(expected)
        );
        Reason::new(ReasonCode::WrongOutput, text)
    }

    /// Two kernels that both write nothing agree, but nothing was verified.
    pub fn never_written(buffer: &Buffer) -> Reason {
        Reason::new(
            ReasonCode::WrongOutput,
            format!(
                "neither the kernel nor its reference wrote `{}`",
                buffer.name
            ),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(actual: &[f32], expected: &[f32], tolerance: Tolerance) -> Result<(), String> {
        let bytes = |values: &[f32]| {
            values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect::<Vec<_>>()
        };
        let (length, fill) = (actual.len() as u64, crate::Fill::Poison);
        let buffer = Buffer {
            name: "out".into(),
            element: ElementType::F32,
            length,
            fill,
            is_symbol: false,
        };
        let check = Check {
            reference: vec![],
            outputs: vec![0],
            expected: vec![],
            tolerance,
        };
        check
            .compare(&buffer, &bytes(actual), &bytes(expected))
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
        let (poison, loose) = (
            f32::from_bits(u32::MAX),
            Tolerance {
                absolute: 1e30,
                relative: 1.0,
            },
        );
        assert!(
            compare(&[poison], &[1.0], loose)
                .unwrap_err()
                .contains("out[0] was not written")
        );
        assert!(compare(&[1.0], &[f32::INFINITY], loose).is_err());
        assert!(
            compare(&[poison], &[poison], loose)
                .unwrap_err()
                .contains("neither")
        );
    }
}
