//! Runs that measure cells of earlier runs again, in a given order and on given cards.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use tonic::Status;
use warpfleet_matrix::{Error, Resolved};
use warpfleet_model::{BlobId, Reason, ReasonCode, Target};
use warpfleet_proto::v1;

use crate::access::Caller;
use crate::coordinator::{Core, compute};
use crate::registry::place;
use crate::scheduler::{AgentId, Priority, Queue, RunId, Terms};
use crate::store::runs::{self, Features, NewRun};
use crate::submission::{DEFAULT_DEADLINE, Submitted, features_of_kind};

pub const MAX_REPEATED_CELLS: usize = 100_000;
const MAX_SOURCE_RUNS: usize = 1000;
const MAX_NAME_BYTES: usize = 1000;

/// Where a running run's launches come from.
pub enum OpenRun {
    Matrix {
        submitted: Box<Submitted>,
        /// Each agent with the index of its offer, once that has had a cell.
        begun: Mutex<HashSet<(AgentId, usize)>>,
    },
    Repeats {
        sources: Sources,
        cells: Vec<Repeated>,
        terms: Terms,
    },
}

type Sources = BTreeMap<RunId, Source>;

/// A run whose cells are repeated.
pub struct Source {
    submitted: Submitted,
    features: Vec<Features>,
    expired_blobs: BTreeSet<BlobId>,
    /// The token that submitted it is no longer valid, so its programs must not run again.
    has_token_ended: bool,
}

impl Source {
    fn resolve(&self, cell: u32) -> Result<Resolved, Error> {
        let mut resolved = self.submitted.resolve(cell)?;
        let obstacle = match &resolved.launch {
            Ok(launch) if launch.program.is_some() && self.has_token_ended => {
                "the token that sent its program has ended"
            }
            Ok(launch) if !launch.blobs().is_disjoint(&self.expired_blobs) => {
                "its data files have expired"
            }
            _ => return Ok(resolved),
        };
        resolved.launch = Err(Reason::new(ReasonCode::NotRepeatable, obstacle));
        Ok(resolved)
    }
}

pub struct Repeated {
    run: RunId,
    cell: u32,
    /// An index into the new run's targets.
    target: usize,
    begins_round: bool,
}

impl OpenRun {
    pub fn matrix(submitted: Submitted) -> Self {
        Self::Matrix {
            submitted: submitted.into(),
            begun: Mutex::default(),
        }
    }

    pub fn terms(&self) -> &Terms {
        match self {
            Self::Matrix { submitted, .. } => &submitted.terms,
            Self::Repeats { terms, .. } => terms,
        }
    }

    pub fn resolve(&self, number: u32) -> Result<Resolved, Error> {
        match self {
            Self::Matrix { submitted, .. } => submitted.resolve(number),
            Self::Repeats { sources, cells, .. } => {
                let Repeated {
                    run, cell, target, ..
                } = cells[number as usize];
                let mut resolved = Resolved {
                    target,
                    ..sources[&run].resolve(cell)?
                };
                resolved
                    .provenance
                    .insert("repeats_run".into(), run.to_string());
                Ok(resolved)
            }
        }
    }

    /// Runs that shared a process would share its offset, and their series would seem to have less noise than it has.
    pub fn needs_fresh_process(&self, number: u32, offer: (AgentId, usize)) -> bool {
        match self {
            Self::Matrix { begun, .. } => begun
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(offer),
            Self::Repeats { cells, .. } => cells[number as usize].begins_round,
        }
    }
}

/// The new run's targets, each with its kernels' queue and its programs'.
type Queues = Vec<(Target, [Queue; 2])>;

fn arrange(
    sources: &Sources,
    wanted: &[v1::RepeatedCell],
) -> Result<(Vec<Repeated>, Queues), Error> {
    let (mut cells, mut queues) = (Vec::new(), Queues::new());
    let (mut positions, mut begun) = (HashMap::new(), HashSet::new());
    for (
        number,
        v1::RepeatedCell {
            run,
            cell,
            uuid,
            round,
        },
    ) in (0..).zip(wanted)
    {
        let Source {
            submitted: source,
            features,
            ..
        } = &sources[run];
        let source_target = source.resolve(*cell)?.target;
        let original = &source.cells.targets[source_target];
        let uuid = uuid.as_ref().or(original.uuid.as_ref());
        let target = *positions.entry((&original.name, uuid)).or_insert_with(|| {
            let target = Target {
                uuid: uuid.cloned(),
                ..original.clone()
            };
            let both = [(); 2].map(|()| Queue {
                place: place(&target),
                features: BTreeSet::new(),
                cells: BTreeSet::new(),
            });
            queues.push((target, both));
            queues.len() - 1
        });
        let is_program = source.cells.is_program(*cell);
        let queue = &mut queues[target].1[usize::from(is_program)];
        queue.features.extend(
            features
                .get(source_target)
                .into_iter()
                .flat_map(|all| features_of_kind(all, is_program)),
        );
        queue.cells.insert(number);
        cells.push(Repeated {
            run: *run,
            cell: *cell,
            target,
            begins_round: begun.insert((target, *round)),
        });
    }
    Ok((cells, queues))
}

impl Core {
    pub async fn repeat(
        &self,
        request: v1::RepeatRequest,
        caller: Caller,
    ) -> Result<RunId, Status> {
        self.require_agents()?;
        let v1::RepeatRequest {
            name,
            cells: wanted,
        } = request;
        let source_runs = BTreeSet::from_iter(wanted.iter().map(|cell| cell.run));
        if !(1..=MAX_REPEATED_CELLS).contains(&wanted.len())
            || source_runs.len() > MAX_SOURCE_RUNS
            || name.len() > MAX_NAME_BYTES
        {
            return Err(Status::invalid_argument(format!(
                "a run may repeat 1 to {MAX_REPEATED_CELLS} cells of {MAX_SOURCE_RUNS} runs, under a name of {MAX_NAME_BYTES} bytes"
            )));
        }
        // A confirmation has its budget for a limit, and a full queue must not cost an alert.
        let _place = (!matches!(caller, Caller::Coordinator))
            .then(|| self.reserve_place(wanted.len()))
            .transpose()?;
        let mut sources = Sources::new();
        for run in source_runs {
            sources.insert(run, self.source_of_repeats(run).await?);
        }
        let (arranged, sources) = compute(move || (arrange(&sources, &wanted), sources)).await?;
        let (cells, queues) =
            arranged.map_err(|error| Status::invalid_argument(error.to_string()))?;
        self.require_known(queues.iter().map(|(_, [kernels, _])| kernels))?;
        if queues
            .iter()
            .any(|(_, [_, programs])| !programs.cells.is_empty())
        {
            self.admit_programs(caller)?;
        }

        let plans = sources.values().map(|source| &source.submitted.cells.plan);
        let benchmarks = BTreeMap::from_iter(
            plans
                .clone()
                .flat_map(|plan| plan.benchmarks())
                .map(|it| (&it.name, it)),
        );
        let new = NewRun {
            name,
            project: plans
                .map(|plan| plan.project.clone())
                .next_back()
                .unwrap_or_default(),
            submission: None,
            repeated_blobs: sources
                .values()
                .flat_map(|source| source.submitted.blobs())
                .collect(),
            targets: queues
                .iter()
                .map(|(target, [kernels, programs])| {
                    (target.clone(), &kernels.features | &programs.features)
                })
                .collect(),
            benchmarks: benchmarks.into_values().cloned().collect(),
            cells: cells.len(),
            schedule: None,
            key: None,
            is_local: !self.is_daemon(),
            author: self.author(caller)?,
        };
        let terms = Terms {
            priority: Priority::Normal,
            project: new.project.clone(),
            is_tracked: false,
            deadline: DEFAULT_DEADLINE,
        };
        let run = self
            .store
            .write(move |connection| runs::insert(connection, &new))
            .await?;
        self.open(
            run,
            OpenRun::Repeats {
                sources,
                cells,
                terms,
            },
            queues
                .into_iter()
                .flat_map(|(_, both)| both)
                .filter(|queue| !queue.cells.is_empty())
                .collect(),
        );
        Ok(run)
    }

    async fn source_of_repeats(&self, run: RunId) -> Result<Source, Status> {
        let missing =
            || Status::not_found(format!("there is no run {run} with a matrix of its own"));
        let (submitted, features) = self.reload(run).await?.ok_or_else(missing)?;
        let expired_blobs = self
            .missing_blobs(Vec::from_iter(submitted.blobs()))
            .await?
            .into_iter()
            .collect();
        let token = self
            .store
            .read(move |connection| runs::token(connection, run))
            .await?;
        let has_token_ended =
            token.is_some_and(|token| self.store.revocations.applied_to(token).ending().is_some());
        Ok(Source {
            submitted,
            features,
            expired_blobs,
            has_token_ended,
        })
    }

    /// Cells for a card that the fleet never had would wait for ever.
    fn require_known<'a>(&self, mut queues: impl Iterator<Item = &'a Queue>) -> Result<(), Status> {
        let known: Vec<_> = self
            .state()
            .registry
            .0
            .values()
            .flat_map(|agent| &agent.targets)
            .map(place)
            .collect();
        match queues.find(|queue| !known.iter().any(|offered| queue.is_for(offered))) {
            None => Ok(()),
            Some(Queue { place, .. }) => {
                let card = place
                    .uuid
                    .as_ref()
                    .map(|uuid| format!(" with the UUID {uuid}"))
                    .unwrap_or_default();
                Err(Status::invalid_argument(format!(
                    "the fleet has no {}{card}",
                    place.target
                )))
            }
        }
    }
}
