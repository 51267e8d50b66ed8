//! A submission made into cells, with the same code that its submitter checked it with.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use warpfleet_matrix::{
    Artifacts, Build, Cell, Cells, DataFile, Error, Narrowing, Origin, Plan, Request, Resolved,
    Unavailable,
};
use warpfleet_model::{BlobId, ModuleInterface, Reason, ReasonCode, Source, Target, is_commit};
use warpfleet_proto::{PROGRAM_FEATURE, blob_id, features_of, v1};

use crate::registry::{one_line, place};
use crate::scheduler::{Priority, Queue, Terms};
use crate::store::runs::Features;

const MAX_LABELS: usize = 64;
const MAX_REPOSITORIES: usize = 32;
const MAX_LABEL_BYTES: usize = 1024;
pub const DEFAULT_DEADLINE: Duration = Duration::from_hours(2);

pub struct Submitted {
    pub cells: Cells,
    pub terms: Terms,
    /// By build, architecture and whether it is for profiles.
    modules: HashMap<(Build, u32, bool), Result<Arc<ModuleInterface>, Reason>>,
    data_files: HashMap<String, DataFile>,
    sources: HashMap<Origin, Result<Source, Reason>>,
}

impl Submitted {
    pub fn new(submission: &v1::Submission, fleet: &[Target]) -> Result<Self, Error> {
        let is_long = |(key, value): (&String, &String)| key.len() + value.len() > MAX_LABEL_BYTES;
        if submission.labels.len() > MAX_LABELS || submission.labels.iter().any(is_long) {
            return Err(Error::new(format!(
                "a run may have {MAX_LABELS} labels of {MAX_LABEL_BYTES} bytes at most"
            )));
        }
        let is_plain =
            |text: &String| text.len() <= MAX_LABEL_BYTES && !text.contains(char::is_control);
        if submission
            .revision
            .as_ref()
            .is_some_and(|at| !is_plain(&at.commit) || !is_plain(&at.branch))
        {
            return Err(Error::new(format!(
                "a commit and a branch are each one line of {MAX_LABEL_BYTES} bytes at most"
            )));
        }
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
            let element = file
                .element
                .parse()
                .map_err(|_| Error::new(format!("`{}` is no type", file.element)))?;
            data_files.insert(
                path.clone(),
                DataFile {
                    blob: blob_id(&file.blob).map_err(malformed)?,
                    element,
                    length: file.length,
                },
            );
        }
        let mut plan = plan_of(submission)?;
        if let Some(axis) = plan.tuning_axes_set.first().filter(|_| submission.track) {
            return Err(Error::new(format!(
                "a tracked run cannot set the tuning axis `{axis}` with --axis: the best of other values would go into its history"
            )));
        }
        if let Some(v1::Narrowing {
            benchmark,
            axes_json,
            uuid,
        }) = submission.only.clone()
        {
            let axes = serde_json::from_str(&axes_json)
                .map_err(|_| Error::new("the axes to keep are no JSON object"))?;
            plan = plan.narrowed(Narrowing {
                benchmark,
                axes,
                uuid,
            });
        }
        let cells = plan.place(fleet)?;
        let terms = Terms {
            priority: match submission.priority() {
                v1::Priority::Low => Priority::Low,
                v1::Priority::Unspecified | v1::Priority::Normal => Priority::Normal,
                v1::Priority::High => Priority::High,
            },
            project: cells.plan.project.clone(),
            is_tracked: submission.track,
            deadline: submission.deadline_s.map_or(DEFAULT_DEADLINE, |seconds| {
                Duration::from_secs(seconds.into())
            }),
        };
        Ok(Self {
            cells,
            terms,
            modules,
            data_files,
            sources: sources(submission)?,
        })
    }

    pub fn blobs(&self) -> BTreeSet<BlobId> {
        let modules = self.modules.values().flatten().map(|module| module.blob);
        let archives = self.sources.values().filter_map(|source| {
            if let Ok(Source::Archive(id)) = source {
                Some(*id)
            } else {
                None
            }
        });
        modules
            .chain(self.data_files.values().map(|file| file.blob))
            .chain(archives)
            .collect()
    }

    pub fn resolve(&self, number: u32) -> Result<Resolved, Error> {
        self.cells.resolve(number, self)
    }

    /// Makes every launch, which proves them all, and gives what each target's launches ask of an agent.
    pub fn features(&self, cells: &[Cell]) -> Result<Vec<Features>, Error> {
        let mut features = vec![BTreeSet::new(); self.cells.targets.len()];
        for cell in cells {
            features[cell.target].extend(
                self.resolve(cell.number)?
                    .launch
                    .iter()
                    .flat_map(features_of),
            );
        }
        Ok(features
            .into_iter()
            .map(|features| features.into_iter().map(Into::into).collect())
            .collect())
    }

    pub fn queues(&self, cells: &[Cell], features: Vec<Features>) -> Vec<Queue> {
        let mut numbers = BTreeMap::<_, BTreeSet<_>>::new();
        for cell in cells {
            numbers
                .entry((cell.target, self.cells.is_program(cell.number)))
                .or_default()
                .insert(cell.number);
        }
        let queue = |((target, is_program), cells)| Queue {
            place: place(&self.cells.targets[target]),
            features: features
                .get(target)
                .map(|all| features_of_kind(all, is_program))
                .unwrap_or_default(),
            cells,
        };
        numbers.into_iter().map(queue).collect()
    }
}

pub fn plan_of(submission: &v1::Submission) -> Result<Plan, Error> {
    let request = Request {
        roots: submission.roots.clone(),
        targets: submission.targets.clone(),
        axes: submission.axes.clone(),
    };
    Plan::load(&request, &mut |path: &str| {
        submission
            .documents
            .get(path)
            .cloned()
            .ok_or_else(|| not_submitted(path))
    })
}

/// Kernels need not wait for an agent that allows programs.
pub fn features_of_kind(all: &Features, is_program: bool) -> Features {
    all.iter()
        .filter(|&feature| (feature == PROGRAM_FEATURE) == is_program)
        .cloned()
        .collect()
}

pub fn origin_of(repository: &v1::Repository) -> Origin {
    Origin::Repository {
        location: repository.location.clone(),
        revision: repository.revision.clone(),
    }
}

fn sources(submission: &v1::Submission) -> Result<HashMap<Origin, Result<Source, Reason>>, Error> {
    if submission.repositories.len() > MAX_REPOSITORIES {
        return Err(Error::new(format!(
            "a run's programs may come from {MAX_REPOSITORIES} repositories at most"
        )));
    }
    let folders = submission.folders.iter().map(|(path, blob)| {
        let blob = blob_id(blob).map_err(|malformed| Error::new(malformed.to_string()))?;
        Ok((Origin::Folder(path.clone()), Ok(Source::Archive(blob))))
    });
    let repositories = submission.repositories.iter().map(|repository| {
        let v1::Repository {
            url,
            commit,
            problem,
            ..
        } = repository.clone();
        let source = match problem {
            Some(problem) => Err(Reason::new(ReasonCode::FetchFailed, problem)),
            None if is_commit(&commit) => Ok(Source::Git { url, commit }),
            None => return Err(Error::new("a repository's commit must be a whole hash")),
        };
        Ok((origin_of(repository), source))
    });
    folders.chain(repositories).collect()
}

/// That of the one repository which all of its benchmarks come from, or else that of its files.
pub fn revision_of_run(submission: &v1::Submission, plan: &Plan) -> Option<v1::Revision> {
    match &submission.repositories[..] {
        [only]
            if plan
                .origins()
                .all(|origin| origin.is_some_and(|(origin, _)| *origin == origin_of(only))) =>
        {
            let revision = v1::Revision {
                commit: only.commit.clone(),
                branch: one_line(&only.branch),
                dirty: false,
            };
            only.problem.is_none().then_some(revision)
        }
        _ => submission.revision.clone(),
    }
}

/// Whatever fleet each was compiled for, and whatever its labels.
pub fn is_same_work(first: &v1::Submission, second: &v1::Submission) -> bool {
    let work = |it: &'_ v1::Submission| {
        let made = it.modules.iter().filter(|module| module.skipped.is_none());
        let origin = |module: &v1::Module| {
            if module.source_hash.is_empty() {
                module.blob.clone()
            } else {
                module.source_hash.clone().into()
            }
        };
        let kernels = BTreeSet::from_iter(made.map(origin));
        let rest = v1::Submission {
            modules: Vec::new(),
            labels: Default::default(),
            revision: None,
            checkout_roots: Vec::new(),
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
        let key = (
            build.clone(),
            target.device.compute_capability.number(),
            target.is_emulated(),
        );
        match self
            .modules
            .get(&key)
            .or_else(|| self.modules.get(&(key.0, 0, false)))
        {
            Some(made) => made.clone().map_err(Unavailable::Skipped),
            // A schedule outlives the fleet that it was compiled for.
            None if self
                .modules
                .keys()
                .any(|(known, ..)| known.source == build.source) =>
            {
                let text = format!(
                    "{} was uploaded before this target joined the fleet; upload it again",
                    build.source
                );
                Err(Unavailable::Skipped(Reason::new(
                    ReasonCode::NotCompiled,
                    text,
                )))
            }
            None => Err(Unavailable::Invalid(Error::new(not_submitted(
                &build.source,
            )))),
        }
    }

    fn data(&self, path: &str) -> Result<DataFile, String> {
        self.data_files
            .get(path)
            .copied()
            .ok_or_else(|| not_submitted(path))
    }

    fn source(&self, origin: &Origin) -> Result<Source, Unavailable> {
        let missing = || Unavailable::Invalid(Error::new(not_submitted("this source")));
        self.sources
            .get(origin)
            .ok_or_else(missing)?
            .clone()
            .map_err(Unavailable::Skipped)
    }
}
