//! Plans what to measure again for each suspect, and reduces the new measurements to medians.
//!
//! A suspect is measured on its own card, alternating with its previous revision, and also on another card of
//! its model.

use std::collections::{HashMap, HashSet};

use warpfleet_model::{AxesKey, CellId, Method, Presentation, RepeatedCell, TargetKey};
use warpfleet_store::results::Measured;

use super::compare::Claim;
use super::suspect::Suspect;

/// Each round runs in a new process. The median of three is not moved by one outlier.
pub const ROUNDS: usize = 3;
/// This many suspects go through all of their rounds before the next ones start.
const SUSPECTS_PER_BATCH: usize = 50;
const MOST_TRIALS_PER_SUSPECT: usize = 4;

/// Why a suspect could not be measured again. Its text completes a sentence.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Obstacle {
    #[strum(to_string = "its agent is away")]
    AgentAway,
    #[strum(to_string = "the budget ran out")]
    BudgetSpent,
    #[strum(to_string = "the new measurements were disturbed, failed or were cancelled")]
    NoUsableResult,
    #[strum(to_string = "its run could not be repeated")]
    NotRepeatable,
    #[strum(to_string = "no other card of its model was at hand")]
    NoSibling,
}

/// The medians of one suspect's new measurements.
#[derive(Clone, Debug)]
pub struct Remeasurement {
    pub current: Result<Measured, Obstacle>,
    pub previous: Option<Measured>,
    pub sibling: Option<SiblingMeasurement>,
}

#[derive(Clone, Debug)]
pub struct SiblingMeasurement {
    pub uuid: String,
    pub measured: Measured,
}

/// One thing to measure: a cell of an earlier run, on a given card. The rows of one program share a trial.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Trial {
    cell: CellId,
    uuid: Option<String>,
}

/// The trials for one suspect.
struct Trials {
    current: Trial,
    previous: Option<Trial>,
    /// The configuration of the tuning axes that used to beat the current one.
    rival: Option<Trial>,
    /// The current revision on another card.
    sibling: Option<Trial>,
}

/// The target that measured the suspect. Only a GPU is told apart by its UUID.
fn own_target(suspect: &Suspect) -> TargetKey {
    let identity = &suspect.anomaly.series.identity;
    let is_gpu = !identity.is_emulated() && !identity.is_on_host();
    TargetKey {
        target: identity.target.clone(),
        uuid: is_gpu.then(|| suspect.anomaly.point.source.clone()),
    }
}

/// The cards and hosts that are worth a short wait, because only they can confirm their own results.
pub fn targets_to_wait_for(suspects: &[Suspect]) -> HashSet<TargetKey> {
    suspects
        .iter()
        .filter(|suspect| !suspect.is_emulated())
        .map(own_target)
        .collect()
}

impl Trials {
    /// Returns `None` if the suspect cannot be measured again, or need not be.
    fn of(suspect: &Suspect, online: &[TargetKey]) -> Option<Self> {
        let own = own_target(suspect);
        // The same emulator would only give the same time again.
        let is_certain = suspect.is_emulated() && suspect.anomaly.claim != Claim::EmulatorChanged;
        if is_certain || !online.contains(&own) {
            return None;
        }

        let on_own_card = |cell| Trial {
            cell,
            uuid: own.uuid.clone(),
        };
        let rival = suspect.past.as_ref().and_then(|past| past.rival.as_ref());
        Some(Self {
            current: on_own_card(suspect.current.cell),
            previous: suspect
                .previous_revision()
                .map(|previous| on_own_card(previous.cell)),
            rival: rival.map(|rival| on_own_card(rival.cell)),
            sibling: best_sibling(suspect, online).map(|uuid| Trial {
                cell: suspect.current.cell,
                uuid: Some(uuid.clone()),
            }),
        })
    }

    /// The two revisions take turns at going first, so that neither always meets the colder GPU.
    fn in_round(&self, round: usize) -> impl Iterator<Item = &Trial> {
        let mut revisions = [Some(&self.current), self.previous.as_ref()];
        if round % 2 == 1 {
            revisions.reverse();
        }
        revisions
            .into_iter()
            .flatten()
            .chain(&self.rival)
            .chain(&self.sibling)
    }
}

/// Chooses another online card of the suspect's model, and prefers those whose usual time is known.
fn best_sibling<'a>(suspect: &Suspect, online: &'a [TargetKey]) -> Option<&'a String> {
    let anomaly = &suspect.anomaly;
    if matches!(
        anomaly.claim,
        Claim::Recovered {
            is_of_card: false,
            ..
        }
    ) {
        return None;
    }
    online
        .iter()
        .filter(|offered| offered.target == anomaly.series.identity.target)
        .filter_map(|offered| offered.uuid.as_ref())
        .filter(|&uuid| *uuid != anomaly.point.source && !anomaly.blamed_cards.contains(uuid))
        .min_by_key(|&uuid| {
            anomaly
                .siblings
                .iter()
                .position(|known| known.uuid == *uuid)
                .unwrap_or(usize::MAX)
        })
}

pub struct ConfirmationPlan {
    /// The cells of the run that measures the suspects again, in the order in which they must run.
    pub cells: Vec<RepeatedCell>,
    /// There is one entry for each suspect.
    trials: Vec<Option<Trials>>,
    /// For each trial, the number of its cell in each round.
    cells_by_trial: HashMap<Trial, Vec<u32>>,
}

impl ConfirmationPlan {
    /// `online` are the targets that can take cells. Suspects that do not fit into `most_cells` are left out.
    pub fn new(suspects: &[Suspect], online: &[TargetKey], most_cells: usize) -> Self {
        let trials: Vec<_> = suspects
            .iter()
            .map(|suspect| Trials::of(suspect, online))
            .collect();
        let mut cells = Vec::new();
        let mut cells_by_trial = HashMap::<Trial, Vec<u32>>::new();

        let most_batches = most_cells / (MOST_TRIALS_PER_SUSPECT * ROUNDS * SUSPECTS_PER_BATCH);
        let batches = suspects
            .chunks(SUSPECTS_PER_BATCH)
            .zip(trials.chunks(SUSPECTS_PER_BATCH));
        for (batch, (suspects, trials)) in batches.take(most_batches).enumerate() {
            for round in 0..ROUNDS {
                for trial in trials_of_round(suspects, trials, round) {
                    let own_cells = cells_by_trial.entry(trial.clone()).or_default();
                    // A trial that several suspects share is measured only once in each round.
                    if own_cells.len() == round {
                        own_cells.push(cells.len() as u32);
                        cells.push(RepeatedCell {
                            original: trial.cell,
                            uuid: trial.uuid.clone(),
                            round: (batch * ROUNDS + round) as u32,
                        });
                    }
                }
            }
        }
        Self {
            cells,
            trials,
            cells_by_trial,
        }
    }

    /// Returns one remeasurement for each suspect. `obstacle` is the reason to give for a planned trial
    /// that has too few results.
    pub fn evaluate(
        &self,
        suspects: &[Suspect],
        results: &RepeatedResults,
        obstacle: Obstacle,
    ) -> Vec<Remeasurement> {
        let mut remeasurements = Vec::new();
        for (suspect, trials) in suspects.iter().zip(&self.trials) {
            let Some(trials) = trials else {
                remeasurements.push(Remeasurement {
                    current: Err(Obstacle::AgentAway),
                    previous: None,
                    sibling: None,
                });
                continue;
            };
            let median = |trial: &Trial| results.median(suspect, self.cells_by_trial.get(trial)?);

            let mut current = median(&trials.current);
            // The rival may have lost in the run by bad luck alone.
            if let Some(current) = &mut current
                && let Some(rival) = trials.rival.as_ref().and_then(median)
                && rival.time_ns < current.time_ns
            {
                *current = rival;
            }
            remeasurements.push(Remeasurement {
                current: current.ok_or(obstacle),
                previous: trials.previous.as_ref().and_then(median),
                sibling: trials.sibling.as_ref().and_then(|trial| {
                    Some(SiblingMeasurement {
                        uuid: trial.uuid.clone()?,
                        measured: median(trial)?,
                    })
                }),
            });
        }
        remeasurements
    }
}

fn trials_of_round<'a>(
    suspects: &[Suspect],
    trials: &'a [Option<Trials>],
    round: usize,
) -> Vec<&'a Trial> {
    let mut of_round = Vec::new();
    for (suspect, trials) in suspects.iter().zip(trials) {
        // An emulated time has no noise, so one round is enough.
        let is_needed = round == 0 || !suspect.is_emulated();
        if is_needed && let Some(trials) = trials {
            of_round.extend(trials.in_round(round));
        }
    }
    of_round
}

/// The parts of a series' identity that can differ among the rows of one program's cell.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RowSeries {
    benchmark: String,
    axes: AxesKey,
    method: Method,
}

#[derive(PartialEq, Eq, Hash)]
struct RepeatKey {
    cell: u32,
    /// A kernel's cell has only one result, and so needs no row.
    row: Option<RowSeries>,
}

/// The results of a run that measured suspects again.
#[derive(Default)]
pub struct RepeatedResults(HashMap<RepeatKey, Measured>);

impl RepeatedResults {
    /// Of a program's rows that differ only in tuning axes, the fastest is kept.
    pub fn new(mut results: Vec<Measured>, benchmarks: &[Presentation]) -> Self {
        let benchmarks: HashMap<_, _> = benchmarks
            .iter()
            .map(|benchmark| (&benchmark.name, benchmark))
            .collect();
        // The slowest come first, so that a faster row replaces a slower one.
        results.sort_by(|first, second| second.time_ns.total_cmp(&first.time_ns));

        let mut fastest = HashMap::new();
        for result in results {
            let benchmark = benchmarks
                .get(&result.benchmark)
                .filter(|_| result.is_program_row);
            let row = benchmark.map(|benchmark| RowSeries {
                benchmark: result.benchmark.clone(),
                axes: benchmark.series_key(&result.axes),
                method: result.method.clone(),
            });
            let cell = result.cell;
            fastest.insert(RepeatKey { cell, row }, result);
        }
        Self(fastest)
    }

    /// Returns `None` unless most of the rounds have a usable result. Of two, the faster counts, since
    /// disturbances only ever add time.
    fn median(&self, suspect: &Suspect, cells: &[u32]) -> Option<Measured> {
        let identity = &suspect.anomaly.series.identity;
        let row = suspect.current.is_of_program.then(|| RowSeries {
            benchmark: identity.benchmark.clone(),
            axes: identity.axes.key(),
            method: identity.method.clone(),
        });
        let mut rounds: Vec<_> = cells
            .iter()
            .filter_map(|&cell| {
                self.0.get(&RepeatKey {
                    cell,
                    row: row.clone(),
                })
            })
            .collect();
        if !suspect.anomaly.is_always_disturbed {
            rounds.retain(|round| !round.is_disturbed);
        }
        if 2 * rounds.len() <= cells.len() {
            return None;
        }
        rounds.sort_by(|first, second| first.time_ns.total_cmp(&second.time_ns));
        Some(rounds[(rounds.len() - 1) / 2].clone())
    }
}
