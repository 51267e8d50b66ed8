//! A submission made into cells, with the same code that its submitter checked it with.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use warpfleet_launch::{BlobId, ModuleInterface, Reason, ReasonCode, Target};
use warpfleet_matrix::{Artifacts, Build, Cell, Cells, DataFile, Error, Plan, Request, Resolved, Unavailable};
use warpfleet_proto::{blob_id, features_of, v1};

use crate::registry::place;
use crate::scheduler::{Priority, Queue, Terms};
use crate::store::runs::Features;

const MAX_LABELS: usize = 64;
const MAX_LABEL_BYTES: usize = 1024;
pub const DEFAULT_DEADLINE: Duration = Duration::from_hours(2);

pub struct Submitted {
    pub cells: Cells,
    pub terms: Terms,
    /// By build, architecture and whether it is for profiles.
    modules: HashMap<(Build, u32, bool), Result<Arc<ModuleInterface>, Reason>>,
    data_files: HashMap<String, DataFile>,
}

impl Submitted {
    pub fn new(submission: &v1::Submission, fleet: &[Target]) -> Result<Self, Error> {
        let is_long = |(key, value): (&String, &String)| key.len() + value.len() > MAX_LABEL_BYTES;
        if submission.labels.len() > MAX_LABELS || submission.labels.iter().any(is_long) {
            return Err(Error::new(format!("a run may have {MAX_LABELS} labels of {MAX_LABEL_BYTES} bytes at most")));
        }
        let is_plain = |text: &String| text.len() <= MAX_LABEL_BYTES && !text.contains(char::is_control);
        if submission.revision.as_ref().is_some_and(|at| !is_plain(&at.commit) || !is_plain(&at.branch)) {
            return Err(Error::new(format!(
                "a commit and a branch are each one line of {MAX_LABEL_BYTES} bytes at most"
            )));
        }
        let request = Request {
            roots: submission.roots.clone(),
            targets: submission.targets.clone(),
            axes: submission.axes.clone(),
        };
        let mut read = |path: &str| submission.documents.get(path).cloned().ok_or_else(|| not_submitted(path));
        let malformed = |error: warpfleet_proto::Malformed| Error::new(error.to_string());

        let mut modules = HashMap::new();
        for module in &submission.modules {
            let build = Build {
                source: module.source.clone(),
                options: module.options.clone(),
                instances: module.instances.clone(),
            };
            let made = match &module.skipped {
                Some(reason) => Err(reason.clone().into()),
                None => Ok(Arc::new(module.try_into().map_err(malformed)?)),
            };
            modules.insert((build, module.architecture, module.for_profiles), made);
        }
        let mut data_files = HashMap::new();
        for (path, file) in &submission.data_files {
            let element = file.element.parse().map_err(|_| Error::new(format!("`{}` is no type", file.element)))?;
            data_files.insert(
                path.clone(),
                DataFile { blob: blob_id(&file.blob).map_err(malformed)?, element, length: file.length },
            );
        }
        let cells = Plan::load(&request, &mut read)?.place(fleet)?;
        let terms = Terms {
            priority: match submission.priority() {
                v1::Priority::Low => Priority::Low,
                v1::Priority::Unspecified | v1::Priority::Normal => Priority::Normal,
                v1::Priority::High => Priority::High,
            },
            project: cells.plan.project.clone(),
            is_tracked: submission.track,
            deadline: submission.deadline_s.map_or(DEFAULT_DEADLINE, |seconds| Duration::from_secs(seconds.into())),
        };
        Ok(Self { cells, terms, modules, data_files })
    }

    pub fn blobs(&self) -> BTreeSet<BlobId> {
        let modules = self.modules.values().flatten().map(|module| module.blob);
        modules.chain(self.data_files.values().map(|file| file.blob)).collect()
    }

    pub fn resolve(&self, number: u32) -> Result<Resolved, Error> {
        self.cells.resolve(number, self)
    }

    /// Makes every launch, which proves them all, and gives what each target's launches ask of an agent.
    pub fn features(&self, cells: &[Cell]) -> Result<Vec<Features>, Error> {
        let mut features = vec![BTreeSet::new(); self.cells.targets.len()];
        for cell in cells {
            features[cell.target].extend(self.resolve(cell.number)?.launch.iter().flat_map(features_of));
        }
        Ok(features.into_iter().map(|features| features.into_iter().map(Into::into).collect()).collect())
    }

    pub fn queues(&self, cells: &[Cell], features: Vec<Features>) -> Vec<Queue> {
        let mut numbers = vec![Vec::new(); self.cells.targets.len()];
        cells.iter().for_each(|cell| numbers[cell.target].push(cell.number));
        let parts = self.cells.targets.iter().zip(features).zip(numbers);
        parts
            .map(|((target, features), cells)| Queue {
                place: place(target),
                features,
                cells: cells.into_iter().collect(),
            })
            .collect()
    }
}

/// Whatever fleet each was compiled for, and whatever its labels.
pub fn is_same_work(first: &v1::Submission, second: &v1::Submission) -> bool {
    let work = |it: &'_ v1::Submission| {
        let made = it.modules.iter().filter(|module| module.skipped.is_none());
        let origin = |module: &v1::Module| {
            if module.source_hash.is_empty() { module.blob.clone() } else { module.source_hash.clone().into() }
        };
        let kernels = BTreeSet::from_iter(made.map(origin));
        let rest = v1::Submission {
            modules: Vec::new(),
            labels: Default::default(),
            revision: None,
            priority: 0,
            deadline_s: None,
            ..it.clone()
        };
        (kernels, rest)
    };
    work(first) == work(second)
}

fn not_submitted(path: &str) -> String {
    format!("{path} is not in the submission")
}

impl Artifacts for Submitted {
    fn module(&self, build: &Build, target: &Target) -> Result<Arc<ModuleInterface>, Unavailable> {
        let key = (build.clone(), target.device.compute_capability.number(), target.is_emulated());
        match self.modules.get(&key).or_else(|| self.modules.get(&(key.0, 0, false))) {
            Some(made) => made.clone().map_err(Unavailable::Skipped),
            // A schedule outlives the fleet that it was compiled for.
            None if self.modules.keys().any(|(known, ..)| known.source == build.source) => {
                let text =
                    format!("{} was uploaded before this target joined the fleet; upload it again", build.source);
                Err(Unavailable::Skipped(Reason::new(ReasonCode::NotCompiled, text)))
            }
            None => Err(Unavailable::Invalid(Error::new(not_submitted(&build.source)))),
        }
    }

    fn data(&self, path: &str) -> Result<DataFile, String> {
        self.data_files.get(path).copied().ok_or_else(|| not_submitted(path))
    }
}
