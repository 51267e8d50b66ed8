//! What an atomic or a reduction makes of the old value.

use warpfleet_ptx::Type;

use crate::lanes::extend;
use crate::program::Atomic;
use crate::rounding::{Format, Real, Rounding};

/// `second` is the new value of a compare-and-swap.
pub fn apply(operation: Atomic, element: Type, old: u64, first: u64, second: u64) -> u64 {
    let (old, first) = (extend(old, element), extend(first, element));
    let is_less = if element.is_signed() {
        (old as i64) < first as i64
    } else {
        old < first
    };
    match (operation, Format::of(element)) {
        (Atomic::Add, Some(format)) => {
            let add = |a, b| {
                format.narrow(
                    Real::sum(format.widen(a), format.widen(b)),
                    Rounding::Nearest,
                )
            };
            let is_pair = matches!(element, Type::F16x2 | Type::Bf16x2);
            add(old, first)
                | if is_pair {
                    add(old >> 16, first >> 16) << 16
                } else {
                    0
                }
        }
        (Atomic::Add, None) => old.wrapping_add(first),
        (Atomic::Min | Atomic::Max, _) if is_less == (operation == Atomic::Min) => old,
        (Atomic::Min | Atomic::Max | Atomic::Exch, _) => first,
        (Atomic::And, _) => old & first,
        (Atomic::Or, _) => old | first,
        (Atomic::Xor, _) => old ^ first,
        (Atomic::Inc, _) if old >= first => 0,
        (Atomic::Inc, _) => old + 1,
        (Atomic::Dec, _) if old == 0 || old > first => first,
        (Atomic::Dec, _) => old - 1,
        (Atomic::Cas, _) if old == first => second,
        (Atomic::Cas, _) => old,
    }
}
