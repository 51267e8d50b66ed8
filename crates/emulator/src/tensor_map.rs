//! Lays out a tensor map in its 128 bytes, and finds the rows of the tile that a bulk copy names through one.
//!
//! A kernel cannot rely on NVIDIA's layout, so the emulator has one of its own. Each field holds what
//! `tensormap.replace` is given for it.

use warpfleet_model::{ElementType, TensorMap, bits_from};
use warpfleet_ptx::Type;

pub const MAP_BYTES: usize = TensorMap::BYTES;
pub const MAP_ALIGNMENT: u64 = TensorMap::ALIGNMENT as u64;
pub const MAX_RANK: usize = TensorMap::MAX_DIMENSIONS;
const MAX_BOX_SIDE: u64 = 256;
const MAX_ELEMENT_STRIDE: u64 = 8;
const MAX_STRIDE_BYTES: u64 = 1 << 40;
/// Addresses, strides and the start of a tile's rows are multiples of this.
pub const BULK_ALIGNMENT: u64 = 16;

/// The element types by their numbers in `tensormap.replace`. The variants of `f32` are alike in a copy.
const ELEMENTS: [Type; 13] = [
    Type::U8,
    Type::U16,
    Type::U32,
    Type::S32,
    Type::U64,
    Type::S64,
    Type::F16,
    Type::F32,
    Type::F32,
    Type::F64,
    Type::Bf16,
    Type::F32,
    Type::F32,
];

/// The names are those of `tensormap.replace`.
#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    GlobalAddress,
    /// There is one for each dimension after the first, in bytes.
    GlobalStride,
    GlobalDim,
    BoxDim,
    ElementStride,
    /// This is one less than the number of dimensions.
    Rank,
    Elemtype,
    InterleaveLayout,
    SwizzleMode,
    FillMode,
}

/// Where a field's values lie.
pub struct FieldLayout {
    pub at_byte: usize,
    pub bytes: usize,
    pub count: usize,
}

impl Field {
    pub fn layout(self) -> FieldLayout {
        let [at_byte, bytes, count] = match self {
            Self::GlobalAddress => [0, 8, 1],
            Self::GlobalStride => [8, 8, MAX_RANK - 1],
            Self::GlobalDim => [40, 4, MAX_RANK],
            Self::BoxDim => [60, 4, MAX_RANK],
            Self::ElementStride => [80, 4, MAX_RANK],
            Self::Rank => [100, 4, 1],
            Self::Elemtype => [104, 4, 1],
            Self::InterleaveLayout => [108, 4, 1],
            Self::SwizzleMode => [112, 4, 1],
            Self::FillMode => [116, 4, 1],
        };
        FieldLayout {
            at_byte,
            bytes,
            count,
        }
    }

    fn read(self, map: &[u8; MAP_BYTES], index: usize) -> u64 {
        let FieldLayout { at_byte, bytes, .. } = self.layout();
        bits_from(&map[at_byte + index * bytes..][..bytes])
    }

    fn write(self, map: &mut [u8], values: impl IntoIterator<Item = u64>) {
        let FieldLayout {
            at_byte,
            bytes,
            count,
        } = self.layout();
        for (index, value) in values.into_iter().take(count).enumerate() {
            map[at_byte + index * bytes..][..bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
        }
    }
}

/// The bytes of a launch's map, whose tensor lies at `address`.
pub fn encode(map: &TensorMap, address: u64) -> [u8; MAP_BYTES] {
    let element = match map.element {
        ElementType::I8 | ElementType::U8 | ElementType::E4m3 | ElementType::E5m2 => Type::U8,
        ElementType::I16 | ElementType::U16 => Type::U16,
        ElementType::U32 => Type::U32,
        ElementType::I32 => Type::S32,
        ElementType::U64 => Type::U64,
        ElementType::I64 => Type::S64,
        ElementType::F16 => Type::F16,
        ElementType::Bf16 => Type::Bf16,
        ElementType::F32 => Type::F32,
        ElementType::F64 => Type::F64,
    };
    let element_number = ELEMENTS.iter().position(|&known| known == element);
    let swizzle_mode = (map.swizzle_bytes / 16).checked_ilog2().unwrap_or(0);

    let mut bytes = [0; MAP_BYTES];
    Field::GlobalAddress.write(&mut bytes, [address]);
    Field::GlobalStride.write(&mut bytes, map.strides.iter().copied());
    Field::GlobalDim.write(
        &mut bytes,
        map.shape.iter().map(|&size| size.min(u32::MAX.into())),
    );
    Field::BoxDim.write(&mut bytes, map.box_shape.iter().copied().map(u64::from));
    Field::ElementStride.write(
        &mut bytes,
        map.element_strides.iter().copied().map(u64::from),
    );
    Field::Rank.write(&mut bytes, [(map.shape.len() as u64).wrapping_sub(1)]);
    Field::Elemtype.write(&mut bytes, element_number.map(|number| number as u64));
    Field::SwizzleMode.write(&mut bytes, [swizzle_mode.into()]);
    Field::FillMode.write(&mut bytes, [map.fills_with_nan.into()]);
    bytes
}

/// Permutes the 16-byte parts of each row of shared memory, so that a column lies on different banks.
#[derive(Clone, Copy, PartialEq)]
pub struct Swizzle {
    /// This is 16 if nothing is permuted, and else 32, 64 or 128.
    pub row_bytes: u64,
}

impl Swizzle {
    pub const NONE: Self = Self { row_bytes: 16 };

    /// The pattern follows from the address itself, and repeats after 8 rows.
    #[inline]
    pub fn apply(self, address: u64) -> u64 {
        self.apply_from(address, 0)
    }

    /// The same for a pattern that starts `first_line` times 128 bytes after a multiple of 1,024.
    #[inline]
    pub fn apply_from(self, address: u64, first_line: u64) -> u64 {
        let line = (address >> 7).wrapping_sub(first_line);
        address ^ (line << 4 & (self.row_bytes - 1))
    }
}

#[derive(Clone, Copy)]
pub struct Dimension {
    pub size: u64,
    pub stride_bytes: u64,
    /// The box covers this many elements, of which it takes every `element_stride`th.
    pub box_size: u64,
    element_stride: u64,
}

/// A map that has been read and checked.
pub struct Map {
    pub address: u64,
    pub element: Type,
    /// The innermost comes first. Those that the tensor lacks have the size 1.
    pub dimensions: [Dimension; MAX_RANK],
    pub swizzle: Swizzle,
    pub fills_with_nan: bool,
}

impl Map {
    /// Returns `None` unless the bytes are a map with `rank` dimensions, and without interleaving.
    pub fn read(bytes: &[u8; MAP_BYTES], rank: usize) -> Option<Self> {
        let element = *ELEMENTS.get(Field::Elemtype.read(bytes, 0) as usize)?;
        let swizzle_mode = Field::SwizzleMode.read(bytes, 0);
        if Field::Rank.read(bytes, 0) + 1 != rank as u64
            || Field::InterleaveLayout.read(bytes, 0) != 0
            || swizzle_mode > 3
        {
            return None;
        }

        let mut dimensions = [Dimension {
            size: 1,
            stride_bytes: element.bytes().into(),
            box_size: 1,
            element_stride: 1,
        }; MAX_RANK];
        for (index, dimension) in dimensions.iter_mut().enumerate().take(rank) {
            dimension.size = Field::GlobalDim.read(bytes, index);
            dimension.box_size = Field::BoxDim.read(bytes, index);
            if index > 0 {
                dimension.stride_bytes = Field::GlobalStride.read(bytes, index - 1);
                dimension.element_stride = Field::ElementStride.read(bytes, index);
            }
            let is_valid = (1..=MAX_BOX_SIDE).contains(&dimension.box_size)
                && (1..=MAX_ELEMENT_STRIDE).contains(&dimension.element_stride)
                && dimension.stride_bytes < MAX_STRIDE_BYTES
                && (index == 0 || dimension.stride_bytes.is_multiple_of(BULK_ALIGNMENT));
            if !is_valid {
                return None;
            }
        }

        let map = Self {
            address: Field::GlobalAddress.read(bytes, 0),
            element,
            dimensions,
            swizzle: Swizzle {
                row_bytes: 16 << swizzle_mode,
            },
            fills_with_nan: Field::FillMode.read(bytes, 0) != 0,
        };
        let fits_swizzle = map.swizzle == Swizzle::NONE || map.row_bytes() <= map.swizzle.row_bytes;
        (fits_swizzle && (map.address | map.row_bytes()).is_multiple_of(BULK_ALIGNMENT))
            .then_some(map)
    }

    fn row_bytes(&self) -> u64 {
        self.dimensions[0].box_size * self.dimensions[0].stride_bytes
    }

    /// The bytes from the tensor's first element to the end of its last.
    pub fn extent_bytes(&self) -> u64 {
        let to_last = self.dimensions.iter().map(|dimension| {
            dimension
                .size
                .saturating_sub(1)
                .saturating_mul(dimension.stride_bytes)
        });
        to_last.fold(self.element.bytes().into(), u64::saturating_add)
    }

    /// The box whose first element has these coordinates.
    pub fn tile_at(&self, coordinates: [i64; MAX_RANK]) -> Tile {
        let mut tile = Tile {
            global_address: self.address,
            swizzle: self.swizzle,
            ..Tile::default()
        };
        let mut shared_step = u64::from(self.element.bytes());
        tile.counted_bytes = shared_step;

        for (index, (dimension, start)) in self.dimensions.iter().zip(coordinates).enumerate() {
            let step = dimension.element_stride;
            let taken = dimension.box_size.div_ceil(step);
            let taken_before = |end: i64| ((end - start).max(0) as u64).div_ceil(step).min(taken);
            let skipped = taken_before(0);
            let inside = taken_before(dimension.size as i64).saturating_sub(skipped);

            let first = start.wrapping_add_unsigned(skipped * step) as u64;
            tile.global_address = tile
                .global_address
                .wrapping_add(first.wrapping_mul(dimension.stride_bytes));
            tile.shared_offset += skipped * shared_step;
            tile.counted_bytes *= taken;
            if index == 0 {
                tile.row_bytes = inside * shared_step;
                // A row that is narrower than its swizzle still takes the swizzle's room.
                shared_step = self.row_bytes().max(self.swizzle.row_bytes);
                tile.padding_bytes = shared_step - self.row_bytes();
            } else {
                tile.rows[index - 1] = Rows {
                    count: inside,
                    global_step: step * dimension.stride_bytes,
                    shared_step,
                };
                shared_step *= taken;
            }
        }
        tile.shared_bytes = shared_step;
        tile
    }
}

/// What a bulk copy moves. It leaves out the elements that lie outside their tensor.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Where the first element that is inside lies, in the tensor and from the start of the tile.
    pub global_address: u64,
    shared_offset: u64,
    pub row_bytes: u64,
    rows: [Rows; MAX_RANK - 1],
    pub swizzle: Swizzle,
    /// The bytes that end each row in shared memory, and that the copy leaves alone.
    padding_bytes: u64,
    /// The room that the whole box takes in shared memory.
    pub shared_bytes: u64,
    /// The bytes of the whole box, which is what an `mbarrier` counts.
    pub counted_bytes: u64,
}

#[derive(Clone, Copy)]
struct Rows {
    count: u64,
    global_step: u64,
    shared_step: u64,
}

/// Where one row of a tile starts. The offset has yet to be swizzled.
#[derive(Clone, Copy)]
pub struct RowStart {
    pub global_address: u64,
    pub shared_offset: u64,
}

impl Default for Tile {
    fn default() -> Self {
        Self::of_range(0, 0)
    }
}

impl Tile {
    pub fn of_range(global_address: u64, bytes: u64) -> Self {
        Self {
            global_address,
            shared_offset: 0,
            row_bytes: bytes,
            rows: [Rows {
                count: 1,
                global_step: 0,
                shared_step: 0,
            }; MAX_RANK - 1],
            swizzle: Swizzle::NONE,
            padding_bytes: 0,
            shared_bytes: bytes,
            counted_bytes: bytes,
        }
    }

    pub fn is_padding(&self, offset: u64) -> bool {
        offset % self.swizzle.row_bytes + self.padding_bytes >= self.swizzle.row_bytes
    }

    pub fn row_count(&self) -> u64 {
        match self.row_bytes {
            0 => 0,
            _ => self.rows.iter().map(|rows| rows.count).product(),
        }
    }

    /// The bytes from `global_address` to the end of the last row. There must be a row.
    pub fn extent_bytes(&self) -> u64 {
        let to_last_row: u64 = self
            .rows
            .iter()
            .map(|rows| (rows.count - 1) * rows.global_step)
            .sum();
        to_last_row + self.row_bytes
    }

    pub fn row_starts(self) -> impl Iterator<Item = RowStart> + Clone {
        let [inner, outer @ ..] = self.rows;
        let plane_count = self.row_count().checked_div(inner.count).unwrap_or(0);
        let first = RowStart {
            global_address: self.global_address,
            shared_offset: self.shared_offset,
        };
        (0..plane_count).flat_map(move |mut number| {
            let mut plane = first;
            for rows in outer {
                plane.global_address += number % rows.count * rows.global_step;
                plane.shared_offset += number % rows.count * rows.shared_step;
                number /= rows.count;
            }
            (0..inner.count).map(move |row| RowStart {
                global_address: plane.global_address + row * inner.global_step,
                shared_offset: plane.shared_offset + row * inner.shared_step,
            })
        })
    }
}
