//! Finds the results around the moment that a series went wrong.

use std::ops::Range;

use rusqlite::Result;

use super::{Examination, PLACEMENT};
use crate::review::suspect::{Past, Suspect};
use crate::store::provenance;

impl Examination<'_> {
    /// `doubtful` runs from the first point that may be bad up to the suspect's own.
    pub(super) fn past(&self, suspect: &Suspect, doubtful: Range<usize>) -> Result<Option<Past>> {
        let is_good = |&index: &usize| {
            self.track.points[index].time_ns <= suspect.expected_ns.midpoint(suspect.seen_ns)
        };
        // The points just before may have been bad already, but not enough to be confirmed.
        let before = (doubtful.start.saturating_sub(2 * PLACEMENT)..doubtful.start).rev();
        let Some(last_good) = before.clone().find(is_good).or(before.max()) else {
            return Ok(None);
        };
        self.past_from(suspect, last_good, doubtful.end)
    }

    pub(super) fn past_from(
        &self,
        suspect: &Suspect,
        mut last_good: usize,
        own: usize,
    ) -> Result<Option<Past>> {
        let points = &self.track.points;
        let of = |index: usize| {
            points[index]
                .result
                .map(|result| provenance::of_result(self.connection, result))
                .transpose()
        };
        let on_card = (0..=last_good).rfind(|&index| points[index].source == suspect.point.source);
        let (on_card, mut of_last_good) = (of(on_card.unwrap_or(last_good))?, of(last_good)?);

        // Equal launches are equal code, which narrows the commits from both sides.
        let mut first_bad = suspect.now.clone();
        for index in last_good + 1..own {
            let Some(later) = of(index)? else { continue };
            if later.launch_hash == suspect.now.launch_hash {
                first_bad = later;
                break;
            }
            if of_last_good
                .as_ref()
                .is_some_and(|good| good.launch_hash == later.launch_hash)
            {
                (last_good, of_last_good) = (index, Some(later));
            }
        }
        let rival = of_last_good
            .as_ref()
            .map(|earlier| provenance::of_rival(self.connection, &suspect.now, earlier));
        let rival = rival.transpose()?.flatten();
        Ok(Some(Past {
            last_good: points[last_good].clone(),
            of_last_good,
            on_card,
            first_bad,
            rival,
        }))
    }
}
