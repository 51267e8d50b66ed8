//! Tensor maps, through which a kernel copies boxes of a tensor, and the rules that they must follow.
//!
//! The order, the units and the rules are those of the driver's `cuTensorMapEncodeTiled`.

use crate::{Buffer, ElementType};

/// Every list starts with the innermost dimension. The matrix and the conversion from gRPC both call `validate`.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorMap {
    /// Where the encoded map goes. All of its bytes lie inside the argument or the buffer that holds it.
    pub at_byte: usize,
    /// An index into the launch's buffers.
    pub buffer: usize,
    /// The distance from the buffer's start to the tensor's.
    pub offset_bytes: u64,
    pub element: ElementType,
    /// The number of elements along each dimension.
    pub shape: Vec<u64>,
    /// The distances in bytes along the dimensions after the first, so there is one fewer than in `shape`.
    pub strides: Vec<u64>,
    /// The number of elements that one copy traverses along each dimension.
    pub box_shape: Vec<u32>,
    /// A copy takes every nth element that it traverses, except along the first dimension.
    pub element_strides: Vec<u32>,
    /// It is 0, 32, 64 or 128.
    pub swizzle_bytes: u32,
    /// Elements outside the tensor are read as NaN, and not as zero.
    pub fills_with_nan: bool,
    /// It is 0, 64, 128 or 256.
    pub l2_promotion_bytes: u32,
}

const MAX_SIDE: u64 = 1 << 32;
const STRIDE_LIMIT: u64 = 1 << 40;
const MAX_BOX_SIDE: u32 = 256;
const MAX_ELEMENT_STRIDE: u32 = 8;
/// The driver's documentation does not state this limit. Driver 580 applies it on an H200.
const MAX_BOX_BYTES: u64 = 228 << 10;
/// Strides and the rows of a box are multiples of this.
const UNIT_BYTES: u64 = 16;

impl TensorMap {
    pub const BYTES: usize = 128;
    /// The hardware needs this much. CUDA 13's `CUtensorMap` asks for twice as much.
    pub const ALIGNMENT: usize = 64;
    pub const MAX_DIMENSIONS: usize = 5;

    /// The strides of a tensor without padding.
    pub fn dense_strides(element: ElementType, shape: &[u64]) -> Vec<u64> {
        let mut strides = Vec::new();
        let mut stride = element.bytes() as u64;
        for &side in &shape[..shape.len().saturating_sub(1)] {
            stride = stride.saturating_mul(side);
            strides.push(stride);
        }
        strides
    }

    /// Names the first rule that the map breaks, in the words of a benchmark file. `buffer` is the map's own.
    pub fn validate(&self, buffer: &Buffer) -> Result<(), String> {
        self.validate_dimensions()?;
        self.validate_tensor()?;
        self.validate_box()?;
        self.validate_options()?;

        if !self.offset_bytes.is_multiple_of(UNIT_BYTES) {
            return Err(format!(
                "the tensor must start at a multiple of {UNIT_BYTES} bytes, not at {}",
                self.offset_bytes
            ));
        }
        let needed = u128::from(self.offset_bytes) + self.tensor_bytes();
        if needed > buffer.bytes().into() {
            return Err(format!(
                "the tensor spans {needed} bytes, but `{}` has only {}",
                buffer.name,
                buffer.bytes()
            ));
        }
        Ok(())
    }

    fn validate_dimensions(&self) -> Result<(), String> {
        let dimensions = self.shape.len();
        if !(1..=Self::MAX_DIMENSIONS).contains(&dimensions) {
            return Err(format!(
                "`shape` must have 1 to {} sides, not {dimensions}",
                Self::MAX_DIMENSIONS
            ));
        }
        if self.strides.len() != dimensions - 1 {
            return Err(format!(
                "`strides` leaves out the first dimension, so its length must be {}, not {}",
                dimensions - 1,
                self.strides.len()
            ));
        }
        for (key, list) in [
            ("box", &self.box_shape),
            ("element_strides", &self.element_strides),
        ] {
            if list.len() != dimensions {
                return Err(format!(
                    "`{key}` must be as long as `shape`, which is {dimensions}, not {}",
                    list.len()
                ));
            }
        }
        Ok(())
    }

    fn validate_tensor(&self) -> Result<(), String> {
        for side in &self.shape {
            if !(1..=MAX_SIDE).contains(side) {
                return Err(format!(
                    "a side of `shape` must be from 1 to 2^32, not {side}"
                ));
            }
        }
        for &stride in &self.strides {
            if stride >= STRIDE_LIMIT {
                return Err(format!("a stride must be below 2^40 bytes, not {stride}"));
            }
            if stride % UNIT_BYTES != 0 {
                return Err(format!(
                    "a stride must be a multiple of {UNIT_BYTES} bytes, not {stride}; \
                     pad the rows, and give `strides` in bytes"
                ));
            }
        }
        Ok(())
    }

    fn validate_box(&self) -> Result<(), String> {
        for side in &self.box_shape {
            if !(1..=MAX_BOX_SIDE).contains(side) {
                return Err(format!(
                    "a side of `box` must be from 1 to {MAX_BOX_SIDE}, not {side}"
                ));
            }
        }
        for stride in &self.element_strides {
            if !(1..=MAX_ELEMENT_STRIDE).contains(stride) {
                return Err(format!(
                    "an element stride must be from 1 to {MAX_ELEMENT_STRIDE}, not {stride}"
                ));
            }
        }

        let row_bytes = u64::from(self.box_shape[0]) * self.element.bytes() as u64;
        if !row_bytes.is_multiple_of(UNIT_BYTES) {
            return Err(format!(
                "the first side of `box` is {row_bytes} bytes of {}, which is no multiple of {UNIT_BYTES}",
                self.element
            ));
        }
        // The driver rounds down here, although a copy rounds up.
        let mut box_bytes = self.element.bytes() as u64;
        for (&side, &stride) in self.box_shape.iter().zip(&self.element_strides) {
            box_bytes *= u64::from(side / stride);
        }
        if box_bytes > MAX_BOX_BYTES {
            return Err(format!(
                "the box has {box_bytes} bytes, and shared memory holds {MAX_BOX_BYTES} at most"
            ));
        }

        let swizzle = self.swizzle_bytes;
        if ![0, 32, 64, 128].contains(&swizzle) {
            return Err(format!("`swizzle` must be 0, 32, 64 or 128, not {swizzle}"));
        }
        if swizzle != 0 && row_bytes > swizzle.into() {
            return Err(format!(
                "the first side of `box` is {row_bytes} bytes of {}, which is more than the swizzle's \
                 {swizzle}; the innermost dimension comes first",
                self.element
            ));
        }
        Ok(())
    }

    fn validate_options(&self) -> Result<(), String> {
        let promotion = self.l2_promotion_bytes;
        if ![0, 64, 128, 256].contains(&promotion) {
            return Err(format!(
                "`l2_promotion` must be 0, 64, 128 or 256, not {promotion}"
            ));
        }
        // The driver has no types of eight-bit floats, and copies them as integers.
        let has_nan = self.element.is_float() && self.element.float8().is_none();
        if self.fills_with_nan && !has_nan {
            return Err(format!(
                "only f16, bf16, f32 and f64 can be NaN out of bounds, not {}",
                self.element
            ));
        }
        Ok(())
    }

    /// The distance from the tensor's first byte to the end of its last element.
    fn tensor_bytes(&self) -> u128 {
        let mut bytes = u128::from(self.shape[0]) * self.element.bytes() as u128;
        for (&side, &stride) in self.shape[1..].iter().zip(&self.strides) {
            bytes += u128::from(side - 1) * u128::from(stride);
        }
        bytes
    }
}
