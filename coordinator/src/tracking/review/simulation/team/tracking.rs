//! The runs that a team tracks: its nightlies, and whatever else its people and its CI send.

use std::rc::Rc;

use jiff::SignedDuration;
use warpfleet_model::{Schedule, Submission};
use warpfleet_store::schedules;

use super::{Team, Upload};
use crate::tracking::review::simulation::code::Code;
use crate::tracking::review::simulation::lab::between;
use crate::tracking::review::simulation::repository::{Version, WorkingCopy};
use crate::tracking::review::simulation::site::{MATRIX, PROJECT, Request};

impl Team {
    /// Code that is much faster or slower than its base, or that traps.
    fn experiment(&mut self, base: &Version) -> Code {
        let mut code = (*base.code).clone();
        let benchmark = self.any_benchmark();
        code.edit(benchmark, &mut self.random);
        if self.random.u32(..5) == 0 {
            code.trapping = Some(benchmark);
        }
        let factor = between(&mut self.random, 0.6, 1.4);
        for series in benchmark.series() {
            code.other_factors[series] *= factor;
        }
        code
    }

    fn recent_version(&mut self) -> Version {
        let main = &self.repository.main;
        main[self.random.usize(main.len().saturating_sub(20)..main.len())].clone()
    }

    pub(super) fn use_git(&mut self) {
        let main_branch = self.repository.branch;
        if self.happens(30.0) {
            let base = self.recent_version();
            let code = self.experiment(&base);
            let date = self.next_date();
            let feature = self.repository.commit_elsewhere(&base, code, date);
            let copy = [
                WorkingCopy::Full,
                WorkingCopy::Shallow,
                WorkingCopy::ShallowAndDetached,
            ][self.random.usize(..3)];
            self.track(
                &feature,
                self.submission(&feature, copy, "feature", "laptop"),
            );
            // The experiment itself is not kept.
            if self.random.bool() {
                self.commit(self.main_code(), Some(&feature));
            }
        }
        if self.happens(20.0) {
            self.track_local_experiment();
        }
        if self.happens(15.0) {
            let rewritten = self.repository.rewritten.first().cloned();
            let version = rewritten
                .filter(|_| self.random.u32(..4) == 0)
                .unwrap_or_else(|| self.recent_version());
            self.track(
                &version,
                self.submission(&version, self.nightly_copy, main_branch, "ci"),
            );
        }
        if self.happens(10.0) {
            let tip = self.repository.tip().clone();
            self.track(
                &tip,
                self.submission(&tip, WorkingCopy::Full, main_branch, "laptop"),
            );
        }
        if self.happens(3.0) {
            let now = &mut self.now;
            self.repository.rebase(self.random.usize(1..=8), || {
                *now += SignedDuration::from_secs(1);
                (*now).into()
            });
        }
        if self.happens(0.5) {
            self.repository.branch = "main";
        }
    }

    /// Someone tracks uncommitted changes, or a commit to the main branch that will never be pushed.
    fn track_local_experiment(&mut self) {
        let base = self.repository.tip().clone();
        let code = self.experiment(&base);
        let is_dirty = self.random.bool();
        let version = if is_dirty {
            Version {
                code: Rc::new(code),
                number: None,
                ..base
            }
        } else {
            let date = self.next_date();
            self.repository.commit_elsewhere(&base, code, date)
        };

        let mut submission = self.submission(
            &version,
            WorkingCopy::Full,
            self.repository.branch,
            "laptop",
        );
        submission.revision.as_mut().unwrap().dirty = is_dirty;
        let checkout = submission.lineage.checkout.as_mut().unwrap();
        checkout.is_dirty = is_dirty;
        checkout.is_unpushed = !is_dirty;
        self.track(&version, submission);
    }

    fn submission(
        &self,
        version: &Version,
        copy: WorkingCopy,
        branch: &str,
        checkout_id: &str,
    ) -> Submission {
        let (revision, lineage) = self.repository.describe(version, copy, branch, checkout_id);
        Submission {
            track: true,
            revision,
            lineage,
            ..Submission::default()
        }
    }

    fn request(&mut self, version: &Version, submission: Submission) -> Request {
        Request {
            submission,
            code: version.code.clone(),
            number: version.number,
            is_scheduled: false,
            times_out: false,
            date: (self.next_date().timestamp() + self.clock_error).into(),
        }
    }

    fn track(&mut self, version: &Version, submission: Submission) {
        let request = self.request(version, submission);
        let run = self.site.track(request);
        self.judge.judge_run(&self.site, &self.repository, run);
    }

    pub(super) fn run_nightly(&mut self) {
        let tip = self.repository.tip().clone();
        let is_scheduled = self.nightly_copy == WorkingCopy::Full;
        // The upload to a schedule is forgotten on one day in five.
        if !is_scheduled || self.upload.is_none() || self.random.u32(..5) > 0 {
            let submission = self.submission(&tip, self.nightly_copy, self.repository.branch, "ci");
            if is_scheduled {
                let schedule = Schedule {
                    name: MATRIX.into(),
                    project: PROJECT.into(),
                    ..Schedule::default()
                };
                schedules::put(&self.site.database, &schedule, &submission).unwrap();
            }
            self.upload = Some(Upload {
                version: tip,
                submission,
            });
        }

        let Upload {
            version,
            submission,
        } = self.upload.clone().unwrap();
        let request = Request {
            is_scheduled,
            times_out: is_scheduled && self.happens(3.0),
            ..self.request(&version, submission)
        };
        let run = self.site.track(request);
        self.judge.judge_run(&self.site, &self.repository, run);
        self.judge.judge_night(&self.site, run);
    }
}
