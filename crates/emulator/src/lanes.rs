//! A register's value in all 32 lanes of a warp, and functions that work on them lane by lane.

use warpfleet_ptx::Type;

pub const WARP_SIZE: usize = 32;

/// Only as many low bits count as the reader's type has. A predicate is 0 or 1.
pub type Row = [u64; WARP_SIZE];
/// One bit for each lane.
pub type Mask = u32;

/// Runs on idle lanes too, whose values are arbitrary, so it must accept any bits.
pub type Lanewise = Box<dyn Fn(&Row, &Row, &Row, &mut Row) + Send + Sync>;

pub fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP_SIZE);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

pub fn true_lanes(predicate: &Row) -> Mask {
    (0..WARP_SIZE).fold(0, |mask, lane| mask | (predicate[lane] as Mask & 1) << lane)
}

/// Widens the low bits that `element` has, by its sign.
#[inline]
pub fn extend(bits: u64, element: Type) -> u64 {
    let unused = 64 - 8 * element.bytes().min(8);
    if element.is_signed() {
        ((bits << unused) as i64 >> unused) as u64
    } else {
        bits << unused >> unused
    }
}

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

// Hosts differ in the bits of the NaNs that they make, so results hold the GPU's.
impl Lane for f32 {
    fn from_lane(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }

    fn into_lane(self) -> u64 {
        u64::from(if self.is_nan() {
            0x7fff_ffff
        } else {
            self.to_bits()
        })
    }
}

impl Lane for f64 {
    fn from_lane(bits: u64) -> Self {
        Self::from_bits(bits)
    }

    fn into_lane(self) -> u64 {
        if self.is_nan() {
            0xfff8_0000_0000_0000
        } else {
            self.to_bits()
        }
    }
}

pub fn unary<A: Lane, R: Lane>(f: impl Fn(A) -> R + Send + Sync + 'static) -> Lanewise {
    ternary(move |a, _: u64, _: u64| f(a))
}

pub fn binary<A: Lane, B: Lane, R: Lane>(
    f: impl Fn(A, B) -> R + Send + Sync + 'static,
) -> Lanewise {
    ternary(move |a, b, _: u64| f(a, b))
}

pub fn ternary<A: Lane, B: Lane, C: Lane, R: Lane>(
    f: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Lanewise {
    fn each_lane(a: &Row, b: &Row, c: &Row, out: &mut Row, f: impl Fn(u64, u64, u64) -> u64) {
        for lane in 0..WARP_SIZE {
            out[lane] = f(a[lane], b[lane], c[lane]);
        }
    }
    Box::new(move |a, b, c, out| {
        each_lane(a, b, c, out, |a, b, c| {
            f(A::from_lane(a), B::from_lane(b), C::from_lane(c)).into_lane()
        });
    })
}
