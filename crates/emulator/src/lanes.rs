//! A register's value in all 32 lanes of a warp, and functions that work on it lane by lane.

use arrayvec::ArrayVec;
use warpfleet_ptx::Type;

use crate::vectors::Vectorised;

pub const WARP_SIZE: usize = 32;

/// One register's value in each lane. A reader uses only as many low bits as its type has, and a
/// predicate is 0 or 1.
pub type Row = [u64; WARP_SIZE];

/// A set of lanes, with one bit for each.
pub type Mask = u32;

/// A row in the register file. The alignment keeps each vector within one of the host's cache lines.
#[derive(Clone, Copy, Default, Hash)]
#[repr(align(64))]
pub struct Register(pub Row);

/// The rows of the register file that an operation reads and writes. The output may be one of the inputs.
#[derive(Clone, Copy)]
pub struct Operands {
    pub inputs: [usize; 3],
    pub output: usize,
}

/// Computes an output row from three input rows. The function also runs on inactive lanes, whose
/// values are arbitrary, so it must accept any bits.
pub type Lanewise = Box<dyn Fn(&mut [Register], &Operands) + Send + Sync>;

/// Applies a function to a single lane's inputs.
pub fn evaluate(function: &Lanewise, inputs: [u64; 3]) -> u64 {
    let mut rows = inputs.map(|input| Register([input; WARP_SIZE]));
    let operands = Operands {
        inputs: [0, 1, 2],
        output: 0,
    };
    function(&mut rows, &operands);
    rows[0].0[0]
}

/// Yields the lanes in `mask`, lowest first.
pub fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        // The `% WARP_SIZE` changes no value, but lets the compiler drop the bounds check when the lane
        // indexes a row.
        let lane = first_lane(mask) % WARP_SIZE;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The lowest lane in `mask`, which must not be empty.
#[inline]
pub fn first_lane(mask: Mask) -> usize {
    mask.trailing_zeros() as usize
}

/// The lanes in `mask` that pass `test`.
#[inline]
pub fn lanes_where(mask: Mask, test: impl Fn(usize) -> bool) -> Mask {
    let mut passed = 0;
    for lane in lanes_of(mask) {
        if test(lane) {
            passed |= 1 << lane;
        }
    }
    passed
}

/// The lanes in which a predicate register is true.
#[inline(always)]
pub fn true_lanes(predicate: &Row) -> Mask {
    let mut mask = 0;
    for (lane, &value) in predicate.iter().enumerate() {
        mask |= (value & 1).wrapping_neg() & (1 << lane);
    }
    mask as Mask
}

/// Selects lanes without a branch, so that a loop over them vectorises.
#[inline(always)]
pub fn all_ones_if_active(mask: Mask, lane: usize) -> u64 {
    u64::from(u64::from(mask) & (1 << lane) != 0).wrapping_neg()
}

#[inline(always)]
pub fn copy_lanes(source: &Row, target: &mut Row, mask: Mask) {
    for (lane, value) in target.iter_mut().enumerate() {
        *value ^= (*value ^ source[lane]) & all_ones_if_active(mask, lane);
    }
}

/// Sign-extends or zero-extends a value of type `element` to 64 bits.
#[inline]
pub fn extend(bits: u64, element: Type) -> u64 {
    let unused_bits = 64 - 8 * element.bytes().min(8);
    if element.is_signed() {
        ((bits << unused_bits) as i64 >> unused_bits) as u64
    } else {
        (bits << unused_bits) >> unused_bits
    }
}

/// The integer that `bits` stand for in type `element`.
#[inline]
pub fn integer_value(bits: u64, element: Type) -> i128 {
    let extended = extend(bits, element);
    if element.is_signed() {
        i128::from(extended as i64)
    } else {
        i128::from(extended)
    }
}

/// A Rust type that can be read from, and written to, one lane of a row.
pub trait Lane: Copy {
    fn from_lane(bits: u64) -> Self;
    fn into_lane(self) -> u64;
}

macro_rules! integer_lanes {
    ($($integer:ty as $unsigned:ty),*) => {$(
        impl Lane for $integer {
            fn from_lane(bits: u64) -> Self {
                bits as Self
            }

            fn into_lane(self) -> u64 {
                (self as $unsigned).into()
            }
        }
    )*};
}
integer_lanes!(
    u16 as u16, i16 as u16, u32 as u32, i32 as u32, u64 as u64, i64 as u64
);

impl Lane for bool {
    fn from_lane(bits: u64) -> Self {
        bits & 1 == 1
    }

    fn into_lane(self) -> u64 {
        self.into()
    }
}

// Hosts differ in the bits of the NaNs that they produce, so every NaN is stored as the GPU's.
const GPU_NAN_F32: u32 = 0x7fff_ffff;
const GPU_NAN_F64: u64 = 0xfff8_0000_0000_0000;

impl Lane for f32 {
    fn from_lane(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }

    fn into_lane(self) -> u64 {
        let bits = if self.is_nan() {
            GPU_NAN_F32
        } else {
            self.to_bits()
        };
        bits.into()
    }
}

impl Lane for f64 {
    fn from_lane(bits: u64) -> Self {
        Self::from_bits(bits)
    }

    fn into_lane(self) -> u64 {
        if self.is_nan() {
            GPU_NAN_F64
        } else {
            self.to_bits()
        }
    }
}

/// Applies a function of one value to every lane.
pub fn unary<A: Lane, R: Lane>(f: impl Fn(A) -> R + Send + Sync + 'static) -> Lanewise {
    ternary(move |a, _: u64, _: u64| f(a))
}

/// Applies a function of two values to every lane.
pub fn binary<A: Lane, B: Lane, R: Lane>(
    f: impl Fn(A, B) -> R + Send + Sync + 'static,
) -> Lanewise {
    ternary(move |a, b, _: u64| f(a, b))
}

/// Applies a function of three values to every lane.
pub fn ternary<A: Lane, B: Lane, C: Lane, R: Lane>(
    f: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Lanewise {
    let on_bits = move |a, b, c| f(A::from_lane(a), B::from_lane(b), C::from_lane(c)).into_lane();
    Box::new(move |rows, operands| {
        let each_lane = EachLane {
            rows,
            operands,
            function: &on_bits,
        };
        each_lane.run_on_widest_vectors();
    })
}

/// As `binary`, for a function that takes the host only an instruction or two.
pub fn cheap_binary<A: Lane, B: Lane, R: Lane>(
    f: impl Fn(A, B) -> R + Send + Sync + 'static,
) -> Lanewise {
    cheap_ternary(move |a, b, _: u32| f(a, b))
}

/// As `ternary`, for a function that takes the host only an instruction or two. If all values have at most 32
/// bits, it is applied to both halves of each lane, which is quicker than picking out the lower ones.
pub fn cheap_ternary<A: Lane, B: Lane, C: Lane, R: Lane>(
    f: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Lanewise {
    if size_of::<A>() > 4 || size_of::<B>() > 4 || size_of::<C>() > 4 || size_of::<R>() > 4 {
        return ternary(f);
    }
    let on_bits = move |a: u32, b: u32, c: u32| {
        f(
            A::from_lane(a.into()),
            B::from_lane(b.into()),
            C::from_lane(c.into()),
        )
        .into_lane() as u32
    };
    Box::new(move |rows, operands| {
        let each_half = EachHalf {
            rows,
            operands,
            function: &on_bits,
        };
        each_half.run_on_widest_vectors();
    })
}

struct EachHalf<'a, F> {
    rows: &'a mut [Register],
    operands: &'a Operands,
    function: &'a F,
}

impl<F: Fn(u32, u32, u32) -> u32> Vectorised for EachHalf<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run(self) {
        let [a, b, c] = self.operands.inputs;
        let output = self.operands.output;
        assert!(a.max(b).max(c).max(output) < self.rows.len());
        for part in 0..WARP_SIZE / 4 {
            let a: [u32; 8] = bytemuck::cast(self.rows[a].0.as_chunks::<4>().0[part]);
            let b: [u32; 8] = bytemuck::cast(self.rows[b].0.as_chunks::<4>().0[part]);
            let c: [u32; 8] = bytemuck::cast(self.rows[c].0.as_chunks::<4>().0[part]);
            let mut halves = [0; 8];
            for half in 0..8 {
                halves[half] = (self.function)(a[half], b[half], c[half]);
            }
            let lanes: [u64; 4] = bytemuck::cast(halves);
            self.rows[output].0.as_chunks_mut::<4>().0[part] =
                lanes.map(|lane| lane & u64::from(u32::MAX));
        }
    }
}

struct EachLane<'a, F> {
    rows: &'a mut [Register],
    operands: &'a Operands,
    function: &'a F,
}

impl<F: Fn(u64, u64, u64) -> u64> Vectorised for EachLane<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run(self) {
        let [a, b, c] = self.operands.inputs;
        let a = &self.rows[a].0;
        let b = &self.rows[b].0;
        let c = &self.rows[c].0;
        let mut result = [0; WARP_SIZE];
        for lane in 0..WARP_SIZE {
            result[lane] = (self.function)(a[lane], b[lane], c[lane]);
        }
        self.rows[self.operands.output].0 = result;
    }
}

/// The values of the lanes in `mask`, in ascending order.
#[inline]
pub fn sorted_values(row: &Row, mask: Mask) -> ArrayVec<u64, WARP_SIZE> {
    let mut values: ArrayVec<_, _> = lanes_of(mask).map(|lane| row[lane]).collect();
    values.sort_unstable();
    values
}
