//! Replays a launch to settle its check: which outputs repeat, how closely, and which need no refill.
//!
//! A snapshot shows only what a launch has changed. That is nothing if an earlier launch had left the same values, as
//! in a timing loop or an autotuner. So floats that may be outputs are replaced by NaN, to see which come back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use warpfleet_model::{Check, Expected, POISON_BYTE, Tolerance};

use super::addresses::clear_places;
use super::outputs::{Output, Segment, segments, usual_precision};
use super::{Gpu, Replay};

/// Only the largest outputs are checked, and only the largest of those are tried with NaN.
const MAX_OUTPUTS: usize = 64;
const MAX_TRIALS: usize = 12;
/// A kernel may never end on NaN.
const TRIAL_TIME_LIMIT: Duration = Duration::from_secs(5);
/// So many more replays may show that an output varies.
const EXTRA_REPLAYS: usize = 2;
/// A tolerance is this many times the error that was seen, and this many times smaller than the launch's own change.
const MARGIN: f64 = 4.0;
/// An output that varies by more than this many times its type's usual precision is not checked.
const MAX_WIDENING: f64 = 4.0;

const ONLY_ADDRESSES: &str = "it writes addresses";

/// What some buffers hold after a replay, by their indices.
type Contents = BTreeMap<usize, Vec<u8>>;

pub fn add_check(replay: &mut Replay, gpu: &mut dyn Gpu) -> Result<(), String> {
    let mut changed = Vec::new();
    let mut unchanged = Vec::new();
    for segment in segments(replay) {
        match segment.changed_range(replay) {
            Some(range) => changed.push(segment.output(range, replay)),
            None => unchanged.push(segment),
        }
    }
    changed.sort_by_key(|output| std::cmp::Reverse(output.range.len()));

    let mut experiments = Experiments {
        replay,
        gpu,
        outputs: Vec::new(),
        refilled: BTreeSet::new(),
    };
    experiments.add_repeatable(changed)?;
    experiments.find_pure_outputs();
    if !experiments
        .outputs
        .iter()
        .any(|output| output.element.is_float())
    {
        experiments.find_rewritten_outputs(&unchanged);
    }
    experiments.conclude();
    Ok(())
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
    fn run<'o>(
        &mut self,
        outputs: impl IntoIterator<Item = &'o Output>,
    ) -> Result<Contents, String> {
        let wanted = Vec::from_iter(BTreeSet::from_iter(
            outputs.into_iter().map(|output| output.buffer),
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

    /// Fails if the replays agree with each other, but not with the program.
    fn add_repeatable(&mut self, changed: Vec<Output>) -> Result<(), String> {
        let first = self.run(&changed)?;
        let mut later = Vec::new();
        for mut output in changed.iter().cloned() {
            if output.has_new_addresses(self.replay) {
                self.refilled.insert(output.buffer);
                self.replay.why_unchecked.get_or_insert(ONLY_ADDRESSES);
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
                if later.iter().all(|other: &Contents| {
                    other[&output.buffer][output.range.clone()] == replayed[output.range.clone()]
                }) {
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

    fn find_pure_outputs(&mut self) {
        for index in 0..self.outputs.len().min(MAX_TRIALS) {
            let mut output = self.outputs.remove(index);
            self.try_with_nan(&mut output);
            self.outputs.insert(index, output);
        }
    }

    fn find_rewritten_outputs(&mut self, unchanged: &[Segment]) {
        let candidates = unchanged
            .iter()
            .filter(|segment| segment.may_be_written && !segment.range.is_empty());
        let candidates = candidates.map(|segment| segment.start_as_output(self.replay));
        for mut output in Vec::from_iter(
            candidates
                .filter(|output| output.element.is_float())
                .take(MAX_TRIALS),
        ) {
            self.try_with_nan(&mut output);
            if output.is_pure {
                self.outputs.push(output);
            }
        }
    }

    /// If the launch writes the output all the same, it is pure: it keeps the NaN, and shrinks to what was written.
    ///
    /// Integers are never tried, since they may be indices, counters or locks.
    fn try_with_nan(&mut self, output: &mut Output) {
        if usual_precision(output.element) == 0.0
            || output.held_places(self.replay).next().is_some()
        {
            return;
        }
        let before = self.replay.contents(output.buffer).to_vec();
        let mut poisoned = before.clone();
        poisoned[output.range.clone()].fill(POISON_BYTE);

        let original = self.replay.launch.clone();
        self.replay.set_contents(output.buffer, poisoned);
        self.replay.launch.timing.limit = TRIAL_TIME_LIMIT;
        let others = self.outputs.clone();
        let result = self.run(others.iter().chain([&*output]));
        self.replay.launch = original;

        let after = &self.replay.after;
        if let Ok(contents) = result
            && others.iter().all(|other| {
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
        // Beside real outputs, addresses are a kernel's scratch work, such as the tensor maps that it builds.
        self.replay
            .why_unchecked
            .take_if(|why| *why == ONLY_ADDRESSES);
        self.replay.launch.check = Some(Check {
            reference: Vec::new(),
            outputs: Vec::new(),
            expected,
            tolerance: Tolerance::default(),
        });
    }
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
