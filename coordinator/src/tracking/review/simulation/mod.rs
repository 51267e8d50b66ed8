//! Takes the real review and the real store through a team's year, and judges their alerts by what was planted.
//!
//! One seed gives one year. `WARPFLEET_YEARS` sets how many are simulated, and `WARPFLEET_FIRST_YEAR` the first
//! seed. To look into a single year, name a new file in `WARPFLEET_YEAR_DATABASE`, which then gets its database.
//! docs/performance.md describes the years, and has the figures.

mod code;
mod judge;
mod lab;
mod repository;
mod site;
mod tally;
mod team;

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use self::tally::Tally;
use self::team::Team;

const DEFAULT_YEARS: u64 = 6;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a setting is a number"))
}

fn simulate(first_seed: u64, years: u64) -> Tally {
    let next_seed = AtomicU64::new(first_seed);
    let take_years = || {
        let mut tally = Tally::default();
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= first_seed + years {
                return tally;
            }
            tally.add(Team::new(seed).live_a_year());
        }
    };

    let thread_count = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let threads: Vec<_> = (0..thread_count).map(|_| scope.spawn(take_years)).collect();
        let mut tally = Tally::default();
        for thread in threads {
            tally.add(thread.join().unwrap());
        }
        tally
    })
}

#[test]
fn a_teams_year_has_the_alerts_that_it_deserves() {
    let years = setting("WARPFLEET_YEARS", DEFAULT_YEARS);
    let tally = simulate(setting("WARPFLEET_FIRST_YEAR", 0), years);
    println!("{tally}");
    tally.assert_targets_are_met();
}

/// In this year a commit with a date in the future is retried after a newer one has been made.
#[test]
fn a_wrongly_dated_commit_keeps_no_newer_one_out() {
    let tally = simulate(10459, 1);
    assert_eq!(tally.faults(tally::Fault::RefusedRightRun), 0.0, "{tally}");
}
