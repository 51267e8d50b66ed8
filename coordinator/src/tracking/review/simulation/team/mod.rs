//! What a team does in a year: it commits, plants and fixes regressions, and triages alerts.

mod tracking;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use warpfleet_model::{AlertState, Submission, UtcTime};
use warpfleet_store::alert_reports;
use warpfleet_store::tokens::Author;

use super::code::{Benchmark, Code, EMULATED_TARGET, NO_EFFECT, SERIES};
use super::judge::Judge;
use super::lab::between;
use super::repository::{Repository, Version, WorkingCopy};
use super::site::SimulatedSite;
use super::tally::Tally;
use crate::alerts::triage;

const DAYS: u32 = 365;
const DAY: SignedDuration = SignedDuration::from_hours(24);
const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

/// A change to the main branch that is due on a later day.
enum Chore {
    Fix { regression: usize, is_partial: bool },
    MendTrap,
    RestoreRow,
    RestoreBenchmark,
}

/// A planted regression.
struct Planted {
    benchmark: Benchmark,
    /// The benchmark's edits on either side. If the second is still the last, a revert brings the first back.
    edit_before: u64,
    edit_after: u64,
    is_accepted: bool,
}

pub struct Team {
    random: Rng,
    repository: Repository,
    site: SimulatedSite,
    judge: Judge,
    /// How the nightly run gets its files. A team with a full clone uploads them to a schedule.
    nightly_copy: WorkingCopy,
    upload: Option<Upload>,
    planted: Vec<Planted>,
    chores: Vec<(u32, Chore)>,
    day: u32,
    now: Timestamp,
    clock_error: SignedDuration,
}

#[derive(Clone)]
struct Upload {
    version: Version,
    submission: Submission,
}

impl Team {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let now: Timestamp = "2020-01-01T00:00:00Z".parse().unwrap();
        let copies = [
            WorkingCopy::Full,
            WorkingCopy::Shallow,
            WorkingCopy::ShallowAndDetached,
            WorkingCopy::Full,
            WorkingCopy::Shallow,
            WorkingCopy::Archive,
        ];
        Self {
            repository: Repository::new(now.into()),
            site: SimulatedSite::new(random.fork()),
            judge: Judge::new(seed),
            nightly_copy: copies[seed as usize % copies.len()],
            upload: None,
            planted: Vec::new(),
            chores: Vec::new(),
            day: 0,
            now,
            clock_error: SignedDuration::ZERO,
            random,
        }
    }

    pub fn live_a_year(mut self) -> Tally {
        for day in 0..DAYS {
            self.day = day;
            self.judge.day = day;
            if day > 0 {
                self.work();
            }
            self.run_nightly();
            self.triage();

            self.site.lab.end_night(&mut self.random);
            self.now += DAY;
            self.clock_error = match self.random.u32(..365) {
                0 => YEAR,
                1 => -YEAR,
                // A wrong clock stays wrong for two days on average.
                2..180 => self.clock_error,
                _ => SignedDuration::ZERO,
            };
        }
        if let Ok(path) = std::env::var("WARPFLEET_YEAR_DATABASE") {
            self.site.database.execute("VACUUM INTO ?", [path]).unwrap();
        }
        self.judge.end_year(&self.site, &self.repository)
    }

    fn happens(&mut self, times_a_year: f64) -> bool {
        self.random.f64() < times_a_year / f64::from(DAYS)
    }

    fn next_date(&mut self) -> UtcTime {
        self.now += SignedDuration::from_secs(10);
        self.now.into()
    }

    fn any_benchmark(&mut self) -> Benchmark {
        Benchmark::ALL[self.random.usize(..Benchmark::ALL.len())]
    }

    fn main_code(&self) -> Code {
        (*self.repository.tip().code).clone()
    }

    fn commit(&mut self, code: Code, merged: Option<&Version>) {
        let date = self.next_date();
        // A developer's clock can be wrong too.
        if self.random.u32(..1000) > 0 {
            return self.repository.commit_to_main(code, date, merged);
        }
        self.repository
            .commit_to_main(code, (self.now + YEAR).into(), merged);
        let hash = self.repository.tip().commit.hash.clone();
        self.repository.wrongly_dated.insert(hash);
    }

    fn work(&mut self) {
        for _ in 0..self.random.u32(..4) {
            let mut code = self.main_code();
            if self.random.bool() {
                code.edit(self.any_benchmark(), &mut self.random);
            }
            self.commit(code, None);
        }

        let is_upgraded = self.site.lab.upgrade(&mut self.random);
        if self.happens(10.0) || (is_upgraded && self.random.u32(..4) == 0) {
            self.plant_regression(is_upgraded);
        }
        self.do_chores();
        self.speed_up_or_break();

        if self.nightly_copy != WorkingCopy::Archive {
            self.use_git();
        }
    }

    /// A third of the regressions are of exactly 3%. Each slows some of one benchmark's series.
    fn plant_regression(&mut self, is_with_upgrade: bool) {
        let benchmark = self.any_benchmark();
        let size = match self.random.u32(..3) {
            0 => 0.03,
            _ => between(&mut self.random, 0.03_f64.ln(), 0.5_f64.ln()).exp(),
        };
        let mut series: Vec<usize> = benchmark.series().collect();
        self.random.shuffle(&mut series);
        series.truncate(self.random.usize(1..=series.len()));
        let mut factors = NO_EFFECT;
        for &series in &series {
            factors[series] += size;
        }

        let number = self.planted.len();
        let mut code = self.main_code();
        let edit_before = code.edits[benchmark as usize];
        code.edit(benchmark, &mut self.random);
        code.regressions.insert(number, factors);
        self.planted.push(Planted {
            benchmark,
            edit_before,
            edit_after: code.edits[benchmark as usize],
            is_accepted: false,
        });
        self.commit(code, None);
        let is_hard =
            size == 0.03 && matches!(series[..], [only] if SERIES[only].target != EMULATED_TARGET);
        self.judge.plant(is_hard, is_with_upgrade);

        let mut day = self.day + self.random.u32(1..=15);
        for is_partial in [true, false] {
            let is_planned = if is_partial {
                size >= 0.06 && self.random.u32(..4) == 0
            } else {
                self.random.u32(..10) > 0
            };
            if is_planned {
                let regression = number;
                self.chores.push((
                    day,
                    Chore::Fix {
                        regression,
                        is_partial,
                    },
                ));
                day += self.random.u32(1..=15);
            }
        }
    }

    fn do_chores(&mut self) {
        let today = self.day;
        let due: Vec<_> = self
            .chores
            .extract_if(.., |(day, _)| *day <= today)
            .collect();
        for (_, chore) in due {
            let mut code = self.main_code();
            match chore {
                Chore::Fix {
                    regression,
                    is_partial,
                } => self.fix(&mut code, regression, is_partial),
                Chore::MendTrap => {
                    let benchmark = code.trapping.take().unwrap();
                    code.edit(benchmark, &mut self.random);
                }
                Chore::RestoreRow => {
                    code.lacks_fragile_row = false;
                    code.edit(Benchmark::Suite, &mut self.random);
                }
                Chore::RestoreBenchmark => code.dropped = None,
            }
            self.commit(code, None);
        }
    }

    fn fix(&mut self, code: &mut Code, regression: usize, is_partial: bool) {
        let planted = &self.planted[regression];
        // No measurement can tell a partial fix from the fix of a newer regression that is as large.
        let mut newer = code.regressions.range(regression + 1..);
        let has_newer = newer.any(|(&other, _)| self.planted[other].benchmark == planted.benchmark);
        if planted.is_accepted || (is_partial && has_newer) {
            return;
        }
        let is_last_edit = code.edits[planted.benchmark as usize] == planted.edit_after;
        code.edit(planted.benchmark, &mut self.random);
        if is_partial {
            let factors = code.regressions.get_mut(&regression).unwrap();
            *factors = factors.map(|factor| 1.0_f64.midpoint(factor));
            return;
        }
        code.regressions.remove(&regression);
        if is_last_edit {
            code.edits[planted.benchmark as usize] = planted.edit_before;
        }
    }

    fn speed_up_or_break(&mut self) {
        let benchmark = self.any_benchmark();
        let mut code = self.main_code();
        // No measurement can tell a speed-up from a fix, so a benchmark with a regression gets none.
        let has_regression = code
            .regressions
            .keys()
            .any(|&number| self.planted[number].benchmark == benchmark);
        let in_a_few_days = self.day + self.random.u32(1..=6);

        if self.happens(6.0) && !has_regression {
            let factor = between(&mut self.random, 0.8, 0.99);
            for series in benchmark.series() {
                code.other_factors[series] *= factor;
            }
            code.edit(benchmark, &mut self.random);
        } else if self.happens(3.0) && code.trapping.is_none() {
            code.trapping = Some(benchmark);
            code.edit(benchmark, &mut self.random);
            self.chores.push((in_a_few_days, Chore::MendTrap));
        } else if self.happens(1.0) && !code.lacks_fragile_row {
            code.lacks_fragile_row = true;
            code.edit(Benchmark::Suite, &mut self.random);
            self.chores.push((in_a_few_days, Chore::RestoreRow));
        } else if self.happens(1.0) && code.dropped.is_none() {
            code.dropped = Some(benchmark);
            self.chores.push((in_a_few_days, Chore::RestoreBenchmark));
        } else {
            return;
        }
        self.commit(code, None);
    }

    /// A regression that has been accepted as intended is never fixed.
    fn triage(&mut self) {
        if self.random.u32(..10) > 0 {
            return;
        }
        for alert in alert_reports::active(&self.site.database).unwrap() {
            let state = match self.random.u32(..6) {
                0 => AlertState::Accepted,
                1 => AlertState::Dismissed,
                2 | 3 => AlertState::Acknowledged,
                _ => continue,
            };
            let regressions = self.judge.regressions_of(alert.id);
            let live = &self.repository.tip().code.regressions;
            if state == AlertState::Accepted {
                if !regressions.iter().all(|number| live.contains_key(number)) {
                    continue;
                }
                for number in regressions {
                    self.planted[number].is_accepted = true;
                }
            }
            triage(&self.site.database, alert.id, state, "", &Author::default()).unwrap();
        }
    }
}
