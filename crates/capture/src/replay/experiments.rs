//! Replays a launch to settle its check: which outputs repeat, how closely, and which need no refill.
//!
//! A snapshot shows only what a launch has changed. That is nothing if an earlier launch had left the same values, as
//! in a timing loop or an autotuner. So floats that may be outputs are replaced by NaN, to see which come back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use warpfleet_model::{Check, Expected, POISON_BYTE, Tolerance};

use super::addresses::clear_places;
use super::outputs::{Output, segments, usual_precision};
use super::{Gpu, Replay};

/// Only the largest outputs are checked, and only the largest of those are tried with NaN.
const MAX_OUTPUTS: usize = 64;
const MAX_TRIALS: usize = 12;
/// Fewer equal bytes than this may well be locks or counters.
const MIN_FILL_BYTES: usize = 1 << 16;
/// A kernel may never end on NaN.
const TRIAL_TIME_LIMIT: Duration = Duration::from_secs(5);
/// So many more replays may show that an output varies.
const EXTRA_REPLAYS: usize = 2;
/// A tolerance is this many times the error that was seen, and this many times smaller than the launch's own change.
const MARGIN: f64 = 4.0;
/// An output that varies by more than this many times its type's usual precision is not checked.
const MAX_WIDENING: f64 = 4.0;

/// What some buffers hold after a replay, by their indices.
type Contents = BTreeMap<usize, Vec<u8>>;

pub fn add_check(replay: &mut Replay, gpu: &mut dyn Gpu) -> Result<(), String> {
    let mut changed = Vec::new();
    let mut unchanged = Vec::new();
    for segment in segments(replay) {
        match segment.changed_range(replay) {
            Some(range) => changed.push(segment.output(range, replay)),
            None if segment.may_be_written && !segment.range.is_empty() => {
                unchanged.push(segment.start_as_output(replay))
            }
            None => {}
        }
    }
    changed.sort_by_key(|output| Reverse(output.range.len()));
    unchanged.retain(|output| can_be_tried(output, replay));

    let mut experiments = Experiments {
        replay,
        gpu,
        outputs: Vec::new(),
        refilled: BTreeSet::new(),
    };
    experiments.add_repeatable(changed)?;
    experiments.find_pure_outputs();
    experiments.find_rewritten_outputs(unchanged);
    experiments.conclude();
    Ok(())
}

/// Integers may be indices, counters or locks, so they are replaced only where the launch looks like a fill.
fn can_be_tried(output: &Output, replay: &Replay) -> bool {
    (usual_precision(output.element) > 0.0 || looks_like_repeated_fill(output, replay))
        && output.held_places(replay).next().is_none()
}

/// Whether the launch reaches only this allocation, leaves it as it was, and finds one value all over the output's start.
fn looks_like_repeated_fill(output: &Output, replay: &Replay) -> bool {
    let contents = replay.contents(output.buffer);
    let buffers = replay.launch.buffers.iter();
    buffers.filter(|buffer| !buffer.is_symbol).count() == 1
        && *contents == *replay.after[output.buffer]
        && contents[output.range.clone()]
            .get(..MIN_FILL_BYTES)
            .is_some_and(|start| start.chunks(8).all(|word| word == &start[..8]))
}

struct Experiments<'a> {
    replay: &'a mut Replay,
    gpu: &'a mut dyn Gpu,
    /// The outputs that will be checked.
    outputs: Vec<Output>,
    /// The buffers with a change that will not be checked.
    refilled: BTreeSet<usize>,
}

impl Experiments<'_> {
    fn run(&mut self, outputs: &[Output]) -> Result<Contents, String> {
        let wanted = Vec::from_iter(BTreeSet::from_iter(
            outputs.iter().map(|output| output.buffer),
        ));
        let replay = &self.replay;
        let buffers = self
            .gpu
            .run_once(&replay.uuid, &replay.launch, &replay.blobs(), &wanted)
            .map_err(|reason| format!("its replay fails: {reason}"))?;

        let mut contents = Contents::from_iter(wanted.into_iter().zip(buffers));
        for (&index, bytes) in &mut contents {
            clear_places(bytes, &replay.launch.buffers[index].relocations);
        }
        Ok(contents)
    }

    fn leave_unchecked(&mut self, output: &Output, why: &'static str) {
        self.refilled.insert(output.buffer);
        self.replay.why_unchecked = Some(why);
    }

    /// Fails if the replays agree with each other much better than with the program.
    fn add_repeatable(&mut self, changed: Vec<Output>) -> Result<(), String> {
        let first = self.run(&changed)?;
        let mut later = Vec::new();
        for mut output in changed.iter().cloned() {
            if output.has_new_addresses(self.replay) {
                self.leave_unchecked(&output, "it writes addresses");
                continue;
            }
            if self.outputs.len() == MAX_OUTPUTS {
                self.leave_unchecked(&output, "it has too many outputs to check them all");
                continue;
            }

            let replayed = &first[&output.buffer];
            let error = output.largest_error(replayed, &self.replay.after[output.buffer]);
            if error > output.precision {
                while later.len() < EXTRA_REPLAYS {
                    later.push(self.run(&changed)?);
                }
                let others = later.iter().map(|other: &Contents| &other[&output.buffer]);
                let spread = others
                    .map(|other| output.largest_error(other, replayed))
                    .fold(0.0, f64::max);
                if error > MARGIN * spread {
                    return Err("its replay writes other values than the program did".into());
                }
            }

            let change = output.typical_change(
                self.replay.contents(output.buffer),
                &self.replay.after[output.buffer],
            );
            if error > MAX_WIDENING * usual_precision(output.element) || MARGIN * error > change {
                self.leave_unchecked(&output, "an output differs from one run to the next");
                continue;
            }
            output.precision = output.precision.min(change / MARGIN).max(MARGIN * error);
            self.outputs.push(output);
        }
        Ok(())
    }

    /// The launch may have written more than it has changed, so the output's whole segment is tried first.
    fn find_pure_outputs(&mut self) {
        for index in 0..self.outputs.len().min(MAX_TRIALS) {
            let mut output = self.outputs.remove(index);
            let mut widened = output.widened();
            self.try_with_nan(&mut widened);
            if widened.is_pure {
                output = widened;
            } else if widened.range != output.range {
                self.try_with_nan(&mut output);
            }
            self.outputs.insert(index, output);
        }
    }

    /// Most candidates are inputs. So one replay first shows whose first element is written at all.
    fn find_rewritten_outputs(&mut self, mut candidates: Vec<Output>) {
        candidates.truncate(MAX_OUTPUTS);
        if candidates.is_empty() {
            return;
        }
        let mut marked = Contents::new();
        for (number, candidate) in (0..).zip(&candidates) {
            let bytes = marked
                .entry(candidate.buffer)
                .or_insert_with(|| self.replay.contents(candidate.buffer).into());
            bytes[candidate.first_element()].copy_from_slice(&marker(number, candidate));
        }
        let Ok(contents) = self.run_with(marked, &candidates) else {
            return;
        };

        let is_written = |(number, candidate): &(u8, Output)| {
            contents[&candidate.buffer][candidate.first_element()] != marker(*number, candidate)
        };
        for (_, candidate) in (0..).zip(candidates).filter(is_written).take(MAX_TRIALS) {
            let mut output = candidate.widened();
            self.try_with_nan(&mut output);
            if output.is_pure {
                self.outputs.push(output);
            }
        }
    }

    /// Runs a trial in which some buffers start with other contents.
    fn run_with(&mut self, replaced: Contents, outputs: &[Output]) -> Result<Contents, String> {
        let original = self.replay.launch.clone();
        for (buffer, bytes) in replaced {
            self.replay.set_contents(buffer, bytes);
        }
        self.replay.launch.timing.limit = TRIAL_TIME_LIMIT;
        let result = self.run(outputs);
        self.replay.launch = original;
        self.replay.drop_unused_data();
        result
    }

    /// If the launch writes the output all the same, it is pure: it keeps the NaN, and shrinks to what was written.
    fn try_with_nan(&mut self, output: &mut Output) {
        if !can_be_tried(output, self.replay) {
            return;
        }
        let before = self.replay.contents(output.buffer).to_vec();
        let mut poisoned = before.clone();
        poisoned[output.range.clone()].fill(POISON_BYTE);

        let all = [&self.outputs[..], std::slice::from_ref(output)].concat();
        let result = self.run_with(Contents::from([(output.buffer, poisoned)]), &all);

        let after = &self.replay.after;
        if let Ok(contents) = result
            && self.outputs.iter().all(|other| {
                other.largest_error(&contents[&other.buffer], &after[other.buffer])
                    <= other.precision
            })
            && let Some(poisoned) = poison_written(
                output,
                before,
                &contents[&output.buffer],
                &after[output.buffer],
            )
        {
            output.is_pure = true;
            self.replay.set_contents(output.buffer, poisoned);
        }
        self.replay.drop_unused_data();
    }

    fn conclude(mut self) {
        let mut expected = Vec::new();
        for output in &self.outputs {
            let bytes = self.replay.after[output.buffer][output.range.clone()].to_vec();
            expected.push(Expected {
                buffer: output.buffer,
                data: self.replay.add_data(bytes),
                part: Some(output.part()),
            });
            if !output.is_pure {
                self.refilled.insert(output.buffer);
            }
            if output.is_type_guessed {
                self.replay.guessed.insert(output.buffer);
            }
        }

        self.replay.launch.refilled = self.refilled.into_iter().collect();
        if expected.is_empty() {
            self.replay
                .why_unchecked
                .get_or_insert("the launch changed nothing in memory");
            return;
        }
        self.replay.launch.check = Some(Check {
            reference: Vec::new(),
            outputs: Vec::new(),
            expected,
            tolerance: Tolerance::default(),
        });
    }
}

/// A NaN that differs from those of other candidates, so that it is noticed even if the kernel copies another one over it.
fn marker(number: u8, candidate: &Output) -> Vec<u8> {
    let mut bytes = vec![POISON_BYTE; candidate.element.bytes()];
    bytes[0] -= 1 + number;
    bytes
}

/// Returns `before` with NaN in each element that a trial has `written`, and narrows the output to those. Returns `None`
/// unless the trial has written all that the program changed, and all of it rightly.
fn poison_written(
    output: &mut Output,
    mut before: Vec<u8>,
    written: &[u8],
    after: &[u8],
) -> Option<Vec<u8>> {
    let size = output.element.bytes();
    let poison = u64::MAX >> (64 - 8 * size);
    let precision = output.precision.max(usual_precision(output.element));

    if written[output.range.clone()] == after[output.range.clone()]
        && output.elements(after).all(|bits| bits != poison)
    {
        before[output.range.clone()].fill(POISON_BYTE);
        output.precision = precision;
        return Some(before);
    }

    let mut range: Option<Range<usize>> = None;
    for (index, (actual, expected)) in output
        .elements(written)
        .zip(output.elements(after))
        .enumerate()
    {
        let place = output.range.start + index * size..output.range.start + (index + 1) * size;
        if actual == poison && before[place.clone()] == after[place.clone()] {
            continue;
        }
        if output.error(actual, expected) > precision {
            return None;
        }
        before[place.clone()].fill(POISON_BYTE);
        range = Some(range.map_or(place.start, |range| range.start)..place.end);
    }
    output.range = range?;
    output.precision = precision;
    Some(before)
}
