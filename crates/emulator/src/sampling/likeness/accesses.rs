//! Proves that an access stays in bounds in the other blocks, and finds how the values that it loads vary.

use warpfleet_model::Fill;
use warpfleet_ptx::Type;

use super::Likeness;
use super::frame::Place;
use super::operand::Operand;
use super::variation::{Cause, Range, Variation};
use crate::address_space::{address_of_region, memory_at, region_at};
use crate::ir::{Access, Action, Memory, Op};
use crate::lanes::{first_lane, integer_value, lanes_of, lanes_where};
use crate::machine::{GlobalMemory, Lanes, Values};

impl Likeness<'_> {
    /// `lanes` vary alike in every input.
    pub(super) fn inspect_access(
        &mut self,
        op: &Op,
        access: &Access,
        lanes: Lanes,
        values: Values,
    ) {
        let mut address = self.operand(op.inputs[0], Type::U64, lanes, values);
        if let Action::CopyToShared { shared_offset } = access.action {
            let target = self.operand(op.inputs[1], Type::U64, lanes, values);
            let size = self.operand(op.inputs[2], Type::U32, lanes, values);
            self.require_same(size.variation);
            let store = Access {
                memory: Memory::Shared,
                offset: shared_offset,
                ..*access
            };
            self.keep_in_bounds(&store, target, values.global);
            self.shared_contents = self.shared_contents | target.variation.cause();

            address.mask = lanes_where(lanes.mask, |lane| size.value(lane) > 0);
            if address.mask != 0 {
                self.keep_in_bounds(access, address, values.global);
                if !access.writes_matrix_data {
                    let copied = self.loaded_from_global(access, address, values.global);
                    self.shared_contents = self.shared_contents | copied.cause();
                }
            }
            return;
        }

        self.keep_in_bounds(access, address, values.global);
        if !op.steers {
            return;
        }
        let in_window = |lane: usize| memory_at(address.values[lane]) != Memory::Global;
        let is_generic_private =
            access.memory == Memory::Generic && lanes_of(lanes.mask).any(in_window);
        let address_cause = address.variation.cause();
        let place = Place::of(access, address).filter(|_| access.memory == Memory::Local);
        let is_one_value = access.bytes == access.element.bytes().min(8);
        if access.action != Action::Load {
            let inputs = op.inputs.iter();
            let stored = inputs.fold(Cause::default(), |cause, &slot| {
                cause | self.variation(slot, lanes).cause()
            });
            if access.memory == Memory::Shared || is_generic_private {
                self.shared_contents = self.shared_contents | stored;
            }
            if access.memory == Memory::Local || is_generic_private {
                self.local_contents = self.local_contents | stored;
                let value = (is_one_value && access.action == Action::Store)
                    .then(|| self.operand(op.inputs[1], access.element, lanes, values));
                self.frames[lanes.warp].store(place, value, &self.reach);
            }
        }

        let loaded = match access.memory {
            Memory::Shared => of_type(access.element, self.shared_contents | address_cause),
            Memory::Local => place
                .filter(|_| is_one_value && access.action == Action::Load)
                .and_then(|place| self.frames[lanes.warp].load(place))
                .unwrap_or(of_type(access.element, self.local_contents | address_cause)),
            _ if is_generic_private || access.action.is_atomic() => {
                of_type(access.element, Cause::ANY_DATA)
            }
            _ => self.loaded_from_global(access, address, values.global),
        };
        for &output in &op.outputs {
            self.set(output, lanes, loaded);
        }
    }

    /// Inspects a load or a store that random data may or may not let through, as if it did. Returns false if some
    /// lane would then fault in the executed block.
    pub(super) fn inspect_random_access(
        &mut self,
        op: &Op,
        access: &Access,
        guard_cause: Cause,
        lanes: Lanes,
        values: Values,
    ) -> bool {
        let is_plain = matches!(access.action, Action::Load | Action::Store)
            && matches!(access.memory, Memory::Shared | Memory::Global);
        let address = self.operand(op.inputs[0], Type::U64, lanes, values);
        let Some((address, allowed)) = self.bounds(access, address, values.global) else {
            return false;
        };
        let is_aligned =
            (address.own_bits() | access.offset as u64).is_multiple_of(access.bytes.into());
        if !is_plain || !is_aligned || !allowed.holds(address.own_range()) {
            return false;
        }
        if access.memory == Memory::Global && access.action == Action::Store {
            self.regions_stored_at_random
                .insert(first_region(access, address));
        }

        let before = guard_cause
            | self.cause_in_any_lane(op.reads().chain(op.outputs.iter().copied()), lanes);
        self.inspect_access(op, access, lanes, values);
        let cause = before | self.cause_in_any_lane(op.outputs.iter().copied(), lanes);
        for &output in &op.outputs {
            self.set(output, lanes, Variation::unknown(cause));
        }
        if access.action == Action::Store && op.steers {
            self.shared_contents = self.shared_contents | cause;
        }
        true
    }

    /// The address at the width of its memory, and the range that it must stay in.
    fn bounds<'v>(
        &self,
        access: &Access,
        address: Operand<'v>,
        global: &GlobalMemory,
    ) -> Option<(Operand<'v>, Range)> {
        let (start, size) = match access.memory {
            Memory::Shared => (0, self.planned.placement.cluster.shared_bytes),
            Memory::Local => (0, self.planned.program.frame_bytes),
            _ => {
                let region = first_region(access, address);
                let size = global.regions.get(region)?.bytes;
                (address_of_region(region), size)
            }
        };
        let lowest = i128::from(start) - i128::from(access.offset);
        let allowed = Range::new(lowest, lowest + i128::from(size) - i128::from(access.bytes));
        let element = if start == 0 {
            Type::S32
        } else {
            address.element
        };
        Some((address.as_type(element), allowed))
    }

    pub(super) fn keep_in_bounds(
        &mut self,
        access: &Access,
        address: Operand,
        global: &GlobalMemory,
    ) {
        if address.is_same() {
            return;
        }
        let Some((address, allowed)) = self.bounds(access, address, global) else {
            return self.require_same(address.variation);
        };
        let stays_aligned = address.variation.same_low_bits() >= access.bytes.trailing_zeros();

        if let Some(slopes) = address.slopes() {
            let own = address.own_range();
            if stays_aligned && allowed.holds(own) {
                let drift = Range::new(allowed.low - own.low, allowed.high - own.high);
                return self.reach.limit_drift(slopes, drift);
            }
            return self.require_same(address.variation);
        }

        // Data of which nothing is known may lie in any pattern, so each block has to show its own.
        self.has_regular_addresses = false;
        let cause = address.variation.cause();
        if !stays_aligned || !allowed.holds(address.range(&self.reach)) {
            self.require_same(address.variation);
        } else if cause.is_data {
            self.close(cause);
        }
    }

    fn loaded_from_global(
        &self,
        access: &Access,
        address: Operand,
        global: &GlobalMemory,
    ) -> Variation {
        let element = access.element;
        let address_of = |lane: usize| address.values[lane].wrapping_add_signed(access.offset);
        let may_have_changed = |address: u64| {
            global.may_have_been_written_by_this_call(address)
                || self.regions_stored_at_random.contains(&region_at(address))
        };
        if lanes_of(address.mask).map(address_of).any(may_have_changed) {
            return of_type(element, Cause::ANY_DATA);
        }
        if address.is_same() {
            return Variation::SAME;
        }

        let region = global.regions.get(first_region(access, address));
        if let Some(buffer) = region.and_then(|region| region.untouched_buffer()) {
            let element_bytes = buffer.element.bytes() as u32;
            match buffer.fill {
                Fill::Poison | Fill::Constant(0) => return Variation::SAME,
                Fill::Constant(_) if element.bytes() >= element_bytes => return Variation::SAME,
                Fill::RandomInteger { low, span, .. } if element.bytes() == element_bytes => {
                    let low = integer_value(low, element);
                    let range = Range::new(low, low + i128::from(span)).wrapped_into(element);
                    return Variation::within(range, Cause::RANDOM);
                }
                Fill::RandomInteger { .. } | Fill::RandomFloat { .. } | Fill::Normal { .. } => {
                    return of_type(element, Cause::RANDOM);
                }
                _ => {}
            }
        }
        let cause = Cause {
            is_data: true,
            ..address.variation.cause()
        };
        of_type(element, cause)
    }
}

fn first_region(access: &Access, address: Operand) -> usize {
    region_at(address.values[first_lane(address.mask)].wrapping_add_signed(access.offset))
}

fn of_type(element: Type, cause: Cause) -> Variation {
    if cause.is_none() {
        Variation::SAME
    } else {
        Variation::within(Range::of_type(element), cause)
    }
}
