//! Finds the tensors that a launch has changed, and compares versions of them.

use std::collections::BTreeMap;
use std::ops::Range;

use warpfleet_model::{ElementType, Part, Pointer, Tolerance, bits_from};

use super::Replay;
use super::addresses::places_of;
use super::number_type::guess_float_type;
use crate::code::Declared;

/// The elements of a tensor that are looked at to find its scale, or to see that a tolerance notices its change.
const MAX_SAMPLED_ELEMENTS: usize = 1 << 16;
/// A buffer that the arguments point into at more places than this is taken as one tensor.
const MAX_TENSORS_IN_A_BUFFER: usize = 64;

/// A range of a buffer from one argument's pointer up to the next. It holds a tensor, and maybe others that the launch does not use.
pub struct Segment {
    pub buffer: usize,
    pub range: Range<usize>,
    pub declared: Option<ElementType>,
    /// An argument or a tensor map points to its start, and not as `const`.
    pub may_be_written: bool,
}

#[derive(Clone)]
pub struct Output {
    pub buffer: usize,
    pub range: Range<usize>,
    /// The range of the segment that it lies in.
    segment: Range<usize>,
    pub element: ElementType,
    pub is_type_guessed: bool,
    /// A typical value's size. Near zero, errors are measured against this.
    pub scale: f64,
    /// An element passes if it is off by no more than this share of its own size and `scale` together.
    pub precision: f64,
    /// The launch overwrites it without reading it.
    pub is_pure: bool,
}

pub fn segments(replay: &Replay) -> Vec<Segment> {
    let buffers = &replay.launch.buffers;
    let mut starts: Vec<BTreeMap<usize, Segment>> =
        buffers.iter().map(|_| BTreeMap::new()).collect();
    let mut note =
        |buffer: usize, offset_bytes: u64, declared: Option<ElementType>, may_be_written: bool| {
            let start = offset_bytes as usize;
            let segment = starts[buffer].entry(start).or_insert(Segment {
                buffer,
                range: start..start,
                declared: None,
                may_be_written: false,
            });
            segment.declared = segment.declared.or(declared);
            segment.may_be_written |= may_be_written;
        };

    for (call, kernel) in replay.launch.timed.iter().zip(&replay.kernels) {
        for (argument, facts) in call.arguments.iter().zip(&kernel.parameters) {
            for pointer in &argument.relocations.pointers {
                match facts.declared {
                    Declared::Pointer {
                        element,
                        is_constant,
                    } => note(pointer.buffer, pointer.offset_bytes, element, !is_constant),
                    _ => note(pointer.buffer, pointer.offset_bytes, None, true),
                }
            }
        }
    }
    for map in replay.launch.tensor_maps() {
        note(
            map.buffer,
            map.offset_bytes,
            Some(map.element).filter(|element| element.is_float()),
            true,
        );
    }
    for index in 0..buffers.len() {
        note(index, 0, None, false);
    }

    let mut segments = Vec::new();
    for (buffer, mut own) in buffers.iter().zip(starts) {
        if own.len() > MAX_TENSORS_IN_A_BUFFER {
            own.split_off(&1);
        }
        let mut end = buffer.bytes() as usize;
        for mut segment in own.into_values().rev() {
            segment.range.end = end;
            end = segment.range.start;
            segments.push(segment);
        }
    }
    segments
}

impl Segment {
    /// The range from the first changed byte to the last.
    pub fn changed_range(&self, replay: &Replay) -> Option<Range<usize>> {
        let before = &replay.contents(self.buffer)[self.range.clone()];
        let after = &replay.after[self.buffer][self.range.clone()];
        if before == after {
            return None;
        }
        let first = before
            .iter()
            .zip(after)
            .position(|(before, after)| before != after)?;
        let last = before
            .iter()
            .zip(after)
            .rposition(|(before, after)| before != after)?;
        Some(self.range.start + first..self.range.start + last + 1)
    }

    /// The type of the elements in a range of the segment, if they are floats or their pointer declares it.
    fn element_type(&self, range: &Range<usize>, replay: &Replay) -> Option<ElementType> {
        let declared = self
            .declared
            .filter(|element| self.range.start.is_multiple_of(element.bytes()));
        let after = &replay.after[self.buffer];
        let words = range.start / 8 * 8..range.end.next_multiple_of(4).min(after.len());
        declared.or_else(|| guess_float_type(&after[words]))
    }

    /// The start of the segment as an output. Other tensors, of other types, may follow it.
    pub fn start_as_output(&self, replay: &Replay) -> Output {
        let start = self.range.start;
        self.output(
            start..self.range.end.min(start + MAX_SAMPLED_ELEMENTS),
            replay,
        )
    }

    /// The output in a range of the segment, widened to whole elements.
    pub fn output(&self, range: Range<usize>, replay: &Replay) -> Output {
        let buffer = &replay.launch.buffers[self.buffer];
        let mut element = self.element_type(&range, replay).unwrap_or(buffer.element);
        let unit = element.bytes().max(buffer.element.bytes());
        let mut range = range.start / unit * unit..range.end.next_multiple_of(unit);
        if range.end as u64 > buffer.bytes() {
            element = buffer.element;
            range.end = buffer.bytes() as usize;
        }

        let mut output = Output {
            buffer: self.buffer,
            range,
            segment: self.range.clone(),
            element,
            is_type_guessed: element.is_float() && self.declared != Some(element),
            scale: 0.0,
            precision: usual_precision(element),
            is_pure: false,
        };
        output.scale = output.typical_size(&replay.after[self.buffer]);
        output
    }
}

/// This allows for another order of summing, and for another GPU's approximations. The narrow types get two to four
/// units in their last place.
pub fn usual_precision(element: ElementType) -> f64 {
    match element {
        ElementType::F64 => 1e-10,
        ElementType::F32 => 1e-4,
        ElementType::F16 => 4e-3,
        ElementType::Bf16 => 2e-2,
        _ => 0.0,
    }
}

impl Output {
    /// The output with all whole elements of its segment.
    pub fn widened(&self) -> Self {
        let size = self.element.bytes();
        let start = self
            .segment
            .start
            .next_multiple_of(size)
            .min(self.range.start);
        let end = (self.segment.end / size * size).max(self.range.end);
        Self {
            range: start..end,
            ..self.clone()
        }
    }

    pub fn first_element(&self) -> Range<usize> {
        self.range.start..self.range.start + self.element.bytes()
    }

    /// The bits of its elements in a version of the whole buffer.
    pub fn elements<'a>(&self, buffer: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
        buffer[self.range.clone()]
            .chunks_exact(self.element.bytes())
            .map(bits_from)
    }

    fn sample_step(&self) -> usize {
        (self.range.len() / self.element.bytes() / MAX_SAMPLED_ELEMENTS) | 1
    }

    /// The median size, without zeros. Masks and outliers would swell a mean.
    fn typical_size(&self, buffer: &[u8]) -> f64 {
        let sampled = buffer[self.range.clone()]
            .chunks_exact(self.element.bytes())
            .step_by(self.sample_step());
        let sizes = sampled.map(|bytes| self.element.to_float(bits_from(bytes)).abs());
        let mut sizes = Vec::from_iter(sizes.filter(|size| size.is_finite() && *size > 0.0));
        sizes.sort_by(f64::total_cmp);
        sizes.get(sizes.len() / 2).copied().unwrap_or(0.0)
    }

    /// The least `precision` with which one element passes.
    pub fn error(&self, actual: u64, expected: u64) -> f64 {
        if actual == expected {
            return 0.0;
        }
        let expected = self.element.to_float(expected);
        let difference = (self.element.to_float(actual) - expected).abs();
        if !self.element.is_float() || !difference.is_finite() {
            return f64::INFINITY;
        }
        difference / (self.scale + expected.abs()).max(f64::MIN_POSITIVE)
    }

    /// The least `precision` with which one version of the buffer passes for another.
    pub fn largest_error(&self, actual: &[u8], expected: &[u8]) -> f64 {
        if actual[self.range.clone()] == expected[self.range.clone()] {
            return 0.0;
        }
        let pairs = self.elements(actual).zip(self.elements(expected));
        pairs
            .map(|(actual, expected)| self.error(actual, expected))
            .fold(0.0, f64::max)
    }

    /// The median error of the changed elements, if a kernel did nothing at all.
    pub fn typical_change(&self, before: &[u8], after: &[u8]) -> f64 {
        let pairs = self.elements(before).zip(self.elements(after));
        let changed = pairs
            .filter(|(before, after)| before != after)
            .step_by(self.sample_step());
        let mut errors = Vec::from_iter(changed.map(|(before, after)| self.error(before, after)));
        errors.sort_by(f64::total_cmp);
        errors.get(errors.len() / 2).copied().unwrap_or(0.0)
    }

    /// Whether the launch has written or overwritten addresses here, which differ in every replay.
    pub fn has_new_addresses(&self, replay: &Replay) -> bool {
        let after = &replay.after[self.buffer];
        let start = self.range.start / Pointer::BYTES * Pointer::BYTES;
        let end = self
            .range
            .end
            .next_multiple_of(Pointer::BYTES)
            .min(after.len());
        let is_overwritten = |place: Range<usize>| after[place].iter().any(|&byte| byte != 0);
        replay
            .addresses
            .pointers_in(&after[start..end])
            .next()
            .is_some()
            || self.held_places(replay).any(is_overwritten)
    }

    /// The pointers and tensor maps of the buffer that overlap the output.
    pub fn held_places(&self, replay: &Replay) -> impl Iterator<Item = Range<usize>> {
        let places = places_of(&replay.launch.buffers[self.buffer].relocations);
        places.filter(|place| place.start < self.range.end && self.range.start < place.end)
    }

    pub fn part(&self) -> Part {
        Part {
            at_byte: self.range.start as u64,
            element: self.element,
            length: (self.range.len() / self.element.bytes()) as u64,
            tolerance: Tolerance {
                absolute: to_three_digits(self.precision * self.scale),
                relative: to_three_digits(self.precision),
            },
        }
    }
}

fn to_three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
