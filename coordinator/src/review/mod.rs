//! The review of a tracked run: its results join their series, suspects are measured again, and alerts are raised.
//!
//! Each step may be repeated after a crash. All alerts, and the end of the review, share the last commit.

mod cause;
mod confirmation;
mod examination;
mod gaps;
mod grouping;
mod suspect;
mod track;
mod verdict;
mod whole_series;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use confirmation::Again;
use examination::Examination;
use grouping::Examined;
use rusqlite::Connection;
use suspect::{Claim, Suspect};
use tonic::Status;
use track::Track;
use warpfleet_proto::v1;

use crate::coordinator::Core;
use crate::store::alerts::{self, NewAlert};
use crate::store::changes::{self, SeriesState};
use crate::store::provenance::{self, Provenance};
use crate::store::schedules::{self, ScheduleKey};
use crate::store::series::{self, Series, SeriesId};
use crate::store::tuning::Contest;
use crate::store::{StoreError, cards, points, results, runs};

/// For runs that another process left behind, and after an error.
const RECHECK: Duration = Duration::from_secs(10);
/// Keeps each read and each write short.
const SERIES_AT_ONCE: usize = 200;

/// What the first look at a run's series brought up.
#[derive(Default)]
struct Notes {
    suspects: Vec<Suspect>,
    /// Cells that newly have no time.
    losses: Vec<(Series, Provenance)>,
    /// The hits of those that have one again.
    mended: Vec<i64>,
    examined: Examined,
    /// By UUID, one for each series.
    ratios_of_cards: HashMap<String, Vec<f64>>,
    unstored: Unstored,
}

#[derive(Default)]
struct Unstored {
    changes: Vec<(SeriesState, Vec<v1::Change>)>,
    /// By result.
    expected_ns: Vec<(i64, f64)>,
}

impl Core {
    pub async fn review_runs(self: Arc<Self>, budget: Duration) {
        loop {
            let run_ended = self.run_ended.notified();
            let (own, is_daemon) = (self.state().own_tracked_runs.clone(), self.is_daemon());
            let reviewed = match self
                .store
                .read(move |connection| runs::next_to_review(connection, &own, is_daemon))
                .await
            {
                Ok(Some(run)) => self.review(run, budget).await,
                Ok(None) => {
                    _ = tokio::time::timeout(RECHECK, run_ended).await;
                    continue;
                }
                Err(error) => Err(error.into()),
            };
            if let Err(error) = reviewed {
                tracing::error!(error = error.message(), "cannot review a run; trying again");
                tokio::time::sleep(RECHECK).await;
            }
        }
    }

    async fn review(&self, run: v1::Run, budget: Duration) -> Result<(), Status> {
        let (id, run) = (run.id, Arc::new(run));
        self.add_to_series(&run).await?;
        self.analyse_imports().await?;
        let mut notes = Notes::default();
        for page in self
            .store
            .read(move |connection| series::of_run(connection, id))
            .await?
            .chunks(SERIES_AT_ONCE)
        {
            let page = page.to_vec();
            let examined = self.store.read(move |connection| {
                page.iter()
                    .try_for_each(|(series, results)| notes.examine(connection, *series, results))
                    .map(|()| notes)
            });
            notes = examined.await?;
            self.store_findings(std::mem::take(&mut notes.unstored))
                .await?;
        }
        notes.mended.extend(
            self.store
                .read(move |connection| alerts::mended_elsewhere(connection, id))
                .await?,
        );
        notes
            .suspects
            .sort_by(|a, b| (b.seen_ns / b.expected_ns).total_cmp(&(a.seen_ns / a.expected_ns)));
        let answers = self.measure_again(id, &notes.suspects, budget).await?;
        let incomplete = self.incomplete(&run).await?;
        self.store
            .write(move |connection| notes.conclude(connection, &run, &answers, incomplete))
            .await?;
        tracing::info!(run = id, "reviewed");
        self.run_ended.notify_waiters();
        Ok(())
    }

    async fn add_to_series(&self, run: &Arc<v1::Run>) -> Result<(), StoreError> {
        let shared = run.clone();
        self.store
            .write(move |connection| series::adopt_earlier_axes(connection, &shared))
            .await?;
        let (id, mut next) = (run.id, Some((0, 0)));
        let contest = Arc::new(
            self.store
                .read(move |connection| Contest::of_run(connection, id))
                .await?,
        );
        while let Some(first) = next {
            let (run, contest) = (run.clone(), contest.clone());
            next = self
                .store
                .write(move |connection| series::add_results(connection, &run, &contest, first))
                .await?;
        }
        Ok(())
    }

    async fn store_findings(
        &self,
        Unstored {
            changes,
            expected_ns,
        }: Unstored,
    ) -> Result<(), StoreError> {
        let stored = self.store.write(move |connection| {
            changes.iter().try_for_each(|(state, revised)| {
                changes::store_revised(connection, *state, revised)
            })?;
            expected_ns.iter().try_for_each(|&(result, expected_ns)| {
                results::set_expected(connection, result, expected_ns)
            })
        });
        stored.await
    }
}

impl Notes {
    fn examine(
        &mut self,
        connection: &Connection,
        id: SeriesId,
        results: &[i64],
    ) -> rusqlite::Result<()> {
        let Some(state) = SeriesState::read(connection, id)? else {
            return Ok(());
        };
        let track = &Track::load(connection, id)?;
        let hits = &alerts::hits(connection, id)?;
        let stored = changes::of_series(connection, id)?;
        let revised = track.all_changes(&stored);
        if revised != stored {
            self.unstored.changes.push((state, revised));
        }

        let is_new = |&index: &usize| {
            track.points[index]
                .result
                .is_some_and(|result| results.contains(&result))
        };
        let new: Vec<_> = (0..track.points.len()).filter(is_new).collect();
        // A later run has been reviewed first, and has spoken for the series.
        if new.last().is_some_and(|&last| {
            track.points[last + 1..]
                .iter()
                .any(|point| point.result.is_some())
        }) {
            return Ok(());
        }
        let mut lost = None;
        for &result in results.iter().filter(|&&result| {
            !new.iter()
                .any(|&index| track.points[index].result == Some(result))
        }) {
            let result = provenance::of_result(connection, result)?;
            lost = lost.or(gaps::is_loss(&result, !track.points.is_empty()).then_some(result));
        }
        match (
            lost,
            hits.iter()
                .find(|hit| hit.times_ns.is_none() && !hit.has_recovered),
        ) {
            (Some(result), None) => self.losses.push((track.series.clone(), result)),
            (None, Some(hit)) => self.mended.push(hit.id),
            _ => {}
        }
        if new.first().is_some_and(|&first| first > 0) {
            let identity = &track.series.identity;
            self.examined
                .entry(identity.benchmark.clone())
                .or_default()
                .insert(identity.target.clone());
        }
        let examination = Examination::new(connection, track, hits, new);
        self.unstored.expected_ns.extend(examination.expectations());
        for (card, ratio) in examination.ratios_of_cards() {
            self.ratios_of_cards
                .entry(card.into())
                .or_default()
                .push(ratio);
        }
        self.suspects.extend(examination.suspects()?);
        Ok(())
    }

    fn conclude(
        &self,
        connection: &Connection,
        run: &v1::Run,
        answers: &[Again],
        incomplete: Option<NewAlert>,
    ) -> rusqlite::Result<()> {
        if !runs::end_review(connection, run.id)? {
            return Ok(());
        }
        for (card, mut ratios) in self.ratios_of_cards.clone() {
            ratios.sort_by(f64::total_cmp);
            cards::set_standing(
                connection,
                &card,
                ratios[ratios.len() / 2] - 1.0,
                ratios.len(),
            )?;
        }
        let mut findings = Vec::new();
        for (suspect, again) in self.suspects.iter().zip(answers) {
            findings.extend(verdict::findings(suspect, again));
            if let Claim::Recovered { hit, is_of_card } = suspect.claim
                && verdict::has_recovered(suspect, again)
            {
                alerts::recover_hit(connection, hit, run.id)?;
                begin_level(connection, suspect, is_of_card, None)?;
            }
        }
        let targets: Vec<_> = runs::targets(connection, run.id)?
            .into_iter()
            .map(|(target, _)| target)
            .collect();
        for (alert, findings) in grouping::alerts(run, &findings, &self.examined, &targets) {
            let id = Some(alerts::raise(connection, &alert)?);
            findings.iter().try_for_each(|finding| {
                begin_level(connection, finding.suspect, finding.is_of_card, id)
            })?;
        }
        self.mended
            .iter()
            .try_for_each(|&hit| alerts::recover_hit(connection, hit, run.id))?;
        if let (Some(schedule), None) = (&run.schedule, &incomplete) {
            let key = ScheduleKey {
                project: run.project.clone(),
                name: schedule.clone(),
            };
            // A run that was open when its schedule stopped does not start it again.
            if schedules::get(connection, &key)?.is_none_or(|stored| stored.stopped_by.is_none()) {
                alerts::recover_schedule(connection, &key, run.id)?;
            }
        }
        let gaps = gaps::failing(run, &self.losses, &self.examined)
            .into_iter()
            .chain(incomplete);
        gaps.into_iter()
            .try_for_each(|alert| alerts::raise(connection, &alert).map(drop))
    }
}

/// Later results are held against the new level, so that one change raises one alert.
fn begin_level(
    connection: &Connection,
    suspect: &Suspect,
    is_of_card: bool,
    alert: Option<i64>,
) -> rusqlite::Result<()> {
    let Suspect {
        series,
        point,
        since,
        ..
    } = suspect;
    if is_of_card {
        points::set_gpu_alert(connection, series.id, &point.source, since, alert)
    } else {
        series::begin_level(connection, series.id, since)
    }
}
