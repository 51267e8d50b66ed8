//! Whether a series that an alert names seems to be back at its old level.

use rusqlite::Result;

use super::{ENOUGH_POINTS, Examination};
use crate::review::suspect::{Claim, LAG, Suspect};
use crate::review::track::Track;
use crate::store::alerts::Hit;
use crate::store::provenance;

impl Examination<'_> {
    pub(super) fn recovery(&self, hit: &Hit) -> Result<Option<Suspect>> {
        let Track { series, points, .. } = self.track;
        let own = self
            .new
            .iter()
            .find(|&&index| points[index].source == hit.source);
        // Another card may never have had the new driver, so it speaks only for one that is gone.
        let is_in_use = || {
            points
                .iter()
                .rev()
                .take(ENOUGH_POINTS)
                .any(|point| point.source == hit.source)
        };
        let needs_own =
            hit.is_of_card || (hit.is_of_environment && !series.is_emulated() && is_in_use());
        let witness = own.or(self.new.first().filter(|_| !needs_own));
        let (Some(&index), Some([before_ns, after_ns])) = (witness, hit.times_ns) else {
            return Ok(None);
        };
        let then = points.partition_point(|point| point.at < hit.at).min(index);
        let scale = if series.is_emulated() {
            let handovers = points[then..=index]
                .windows(2)
                .filter(|pair| pair[0].source != pair[1].source);
            handovers
                .map(|pair| pair[1].time_ns / pair[0].time_ns)
                .product()
        } else if points[index].source == hit.source {
            1.0
        } else {
            let [now, then] = [index, then].map(|like| self.track.level(self.start(), like));
            now.zip(then)
                .map_or(1.0, |(now, then)| now.time_ns / then.time_ns)
        };
        let tolerance = if hit.is_of_card {
            LAG.max(series.threshold) / 2.0
        } else {
            series.threshold
        };
        let limit_ns = scale
            * before_ns
                .midpoint(after_ns)
                .min(before_ns * (1.0 + tolerance));
        // The scale swallows a mend that came with a new emulator version.
        let limit_ns = if series.is_emulated() && self.is_as_before(hit, index)? {
            f64::INFINITY
        } else {
            limit_ns
        };
        if points[index].time_ns > limit_ns {
            return Ok(None);
        }
        let claim = Claim::Recovered {
            hit: hit.id,
            is_of_card: hit.is_of_card,
        };
        Ok(self
            .suspect(claim, index, scale * before_ns)?
            .map(|suspect| Suspect {
                limit_ns,
                ..suspect
            }))
    }

    fn is_as_before(&self, hit: &Hit, index: usize) -> Result<bool> {
        let Some((before, now)) = hit.earlier_result.zip(self.track.points[index].result) else {
            return Ok(false);
        };
        let launch =
            |result| provenance::of_result(self.connection, result).map(|of| of.launch_hash);
        Ok(launch(before)? == launch(now)?)
    }
}
