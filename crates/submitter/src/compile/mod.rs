//! `.cu` sources to modules, for each architecture that their cells need.

mod cache;
mod dropped;
mod log;
mod nvcc;
mod nvrtc;
mod toolchain;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};

pub use cache::sources;
pub use dropped::DroppedShared;
pub use toolchain::{HEADER_SETS, INSTALL_ADVICE, Toolchain};
use warpfleet_matrix::{Build, Error};
use warpfleet_model::{Blobs, KernelSignature, Reason, ReasonCode};

use crate::modules::{self, Audience, Fit, architecture_number};
use crate::workshop::Made;

const MAX_COMPILATIONS: usize = 10_000;
/// The compiler recurses as deeply as the templates do.
const STACK_BYTES: usize = 64 << 20;

/// One source, for one architecture.
struct Job<'a> {
    build: &'a Build,
    /// Oldest first. They all map to one architecture.
    audiences: Vec<Audience>,
    product: OnceLock<Result<Product, Error>>,
}

/// Also the cache's format, so its key has a version.
#[derive(Clone, prost::Message)]
struct Product {
    /// Such as "NVRTC 12.9".
    #[prost(string, tag = 1)]
    compiler: String,
    #[prost(string, tag = 2)]
    ptx: String,
    #[prost(bytes, tag = 3)]
    cubin: Vec<u8>,
    /// From the names in the benchmark file to those in the module.
    #[prost(btree_map = "string, string", tag = 4)]
    entries: BTreeMap<String, String>,
    #[prost(string, tag = 5)]
    log: String,
}

/// A build's options, with the architecture taken out if they name one.
struct Options {
    others: Vec<String>,
    architecture: Option<String>,
}

impl Options {
    fn of(build: &Build) -> Self {
        let mut options = Self {
            others: Vec::new(),
            architecture: None,
        };
        for option in &build.options {
            // People write an option and its value as on a command line, but each item is one argument.
            let is_spaced =
                !option.starts_with("-D") && !option.starts_with("-I") && !option.contains('=');
            let option = if is_spaced {
                option.replacen(' ', "=", 1)
            } else {
                option.clone()
            };
            match option.split_once('=') {
                Some(("-arch" | "--gpu-architecture", name)) => {
                    options.architecture = Some(name.replace("compute_", "sm_"))
                }
                // Device code is always optimised; nvcc applies these to host code, and NVRTC refuses them.
                None if matches!(option.as_str(), "-O1" | "-O2" | "-O3") => {}
                _ => options.others.push(option),
            }
        }
        options
    }

    /// The nearest that the compiler has. Its own architecture gets all of a GPU's features, as in `sm_90a`.
    fn architecture_for(&self, own: u32, supported: &[u32], compiler_major: u32) -> String {
        let nearest = supported
            .iter()
            .filter(|&&number| number <= own)
            .max()
            .or(supported.iter().min())
            .unwrap_or(&own);
        let suffix = if *nearest == own && own >= 90 && compiler_major >= 12 {
            "a"
        } else {
            ""
        };
        self.architecture
            .clone()
            .unwrap_or_else(|| format!("sm_{nearest}{suffix}"))
    }
}

type Outcome = Result<Vec<(Audience, Made)>, Error>;

/// A build that compiles for some of its targets is skipped on the others, and one that compiles for none is an error.
pub fn all<'a>(
    wanted: &'a BTreeMap<Build, BTreeSet<Audience>>,
    blobs: &mut Blobs,
    tell: &(dyn Fn(&str) + Sync),
) -> Result<Vec<(&'a Build, Outcome)>, Error> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let toolchain = Toolchain::find().map_err(Error::new)?;
    let jobs: Vec<_> = wanted
        .iter()
        .map(|(build, audiences)| jobs_of(build, audiences, &toolchain))
        .collect();
    let count = jobs.iter().map(Vec::len).sum::<usize>();
    if count > MAX_COMPILATIONS {
        return Err(Error::new(format!(
            "the matrix needs {count} compilations, and the limit is {MAX_COMPILATIONS}"
        )));
    }
    let (first_miss, mut warnings, mut outcomes) = (Once::new(), BTreeSet::new(), Vec::new());
    let on_miss = || {
        first_miss.call_once(|| {
            tell(&if count == 1 {
                "Compiling.".into()
            } else {
                format!("Compiling up to {count} modules.")
            })
        })
    };
    // The first build goes alone, so that a plain mistake shows at once.
    for batch in [&jobs[..1], &jobs[1..]] {
        run_side_by_side(
            &batch.iter().flatten().collect::<Vec<_>>(),
            &toolchain,
            &on_miss,
        );
        for (build, jobs) in batch.iter().map(|jobs| (jobs[0].build, jobs)) {
            let products = jobs
                .iter()
                .filter_map(|job| job.product.get()?.as_ref().ok());
            products
                .flat_map(|product| log::warnings(&product.log, &toolchain.include_folders))
                .filter(|&warning| warnings.insert(warning))
                .for_each(tell);
            outcomes.push((build, outcome(jobs, blobs)));
        }
        if outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
            break;
        }
    }
    Ok(outcomes)
}

fn jobs_of<'a>(
    build: &'a Build,
    audiences: &BTreeSet<Audience>,
    toolchain: &Toolchain,
) -> Vec<Job<'a>> {
    let (options, mut alike) = (Options::of(build), BTreeMap::<_, Vec<_>>::new());
    for &audience in audiences {
        alike
            .entry(toolchain.architecture_for(&options, audience.architecture))
            .or_default()
            .push(audience);
    }
    let mut jobs: Vec<_> = alike
        .into_values()
        .map(|audiences| Job {
            build,
            audiences,
            product: OnceLock::new(),
        })
        .collect();
    jobs.sort_by_key(|job| job.audiences[0]);
    jobs
}

fn run_side_by_side(jobs: &[&Job<'_>], toolchain: &Toolchain, on_miss: &(dyn Fn() + Sync)) {
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            job.product.get_or_init(|| {
                cache::get_or_make(job.build, job.audiences[0].architecture, toolchain, || {
                    on_miss();
                    toolchain.compile(job.build, job.audiences[0].architecture)
                })
            });
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(jobs.len())
        {
            if std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, work)
                .is_err()
            {
                work();
            }
        }
    });
}

fn outcome(jobs: &[Job<'_>], blobs: &mut Blobs) -> Outcome {
    let products: Vec<_> = jobs
        .iter()
        .filter_map(|job| Some((job, job.product.get()?.as_ref())))
        .collect();
    let is_too_large = |error: &Error| error.message.contains("uses too much shared data");
    if let Some((_, Err(error))) = products
        .last()
        .filter(|_| products.iter().all(|(_, product)| product.is_err()))
        && !is_too_large(error)
    {
        return Err((*error).clone());
    }
    let mut made = Vec::new();
    for (job, product) in products {
        match product {
            Ok(product) => made.extend(modules_of(job, product, blobs)?),
            Err(error) => {
                let code = if is_too_large(error) {
                    ReasonCode::TooMuchSharedMemory
                } else {
                    ReasonCode::UnsupportedByDevice
                };
                let reason = Reason::new(
                    code,
                    format!(
                        "it does not compile for this architecture: {}",
                        log::first_error(error)
                    ),
                );
                made.extend(
                    job.audiences
                        .iter()
                        .map(|&audience| (audience, Err(reason.clone()))),
                );
            }
        }
    }
    Ok(made)
}

/// A GPU gets the cubin if it is for its very architecture: that needs no compiling there, and suits older drivers too.
fn modules_of(
    job: &Job<'_>,
    product: &Product,
    blobs: &mut Blobs,
) -> Result<Vec<(Audience, Made)>, Error> {
    let module = modules::parse(&format!("the PTX of {}", job.build.source), &product.ptx)?;
    let (fit, report) = (
        Fit::Ptx(module.target.clone()),
        log::assembled(&product.log),
    );
    let source_hash = cache::source_hash(job.build)
        .map(|hash| hash.to_string())
        .unwrap_or_default();
    let mut made_for = |audience: Audience| {
        fit.admit(audience)?;
        let is_exact = audience.architecture == architecture_number(&module.target);
        let gets_cubin = is_exact && !audience.is_emulated && !product.cubin.is_empty();
        let mut interface = modules::interface(
            &module,
            blobs.insert(if gets_cubin {
                &product.cubin
            } else {
                product.ptx.as_bytes()
            }),
        );
        interface.compiler = format!("{} for {}", product.compiler, module.target);
        interface.source_hash.clone_from(&source_hash);
        interface.kernels.iter_mut().for_each(|kernel| {
            kernel.assembled = report
                .get(kernel.entry.as_str())
                .copied()
                .filter(|_| is_exact)
        });
        for (name, entry) in &product.entries {
            let kernel = interface
                .kernels
                .iter()
                .find(|kernel| kernel.entry == *entry && kernel.name != *name)
                .cloned();
            interface
                .kernels
                .extend(kernel.map(|kernel| KernelSignature {
                    name: name.clone(),
                    ..kernel
                }));
        }
        Ok(Arc::new(interface))
    };
    Ok(job
        .audiences
        .iter()
        .map(|&audience| (audience, made_for(audience)))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(given: &[&str]) -> Options {
        Options::of(&Build {
            source: String::new(),
            options: given.iter().map(|&option| option.into()).collect(),
            instances: vec![],
        })
    }

    #[test]
    fn a_target_gets_the_nearest_architecture() {
        let nearest = [13, 75, 89, 90, 120]
            .map(|own| options(&[]).architecture_for(own, &[50, 75, 86, 90], 12));
        assert_eq!(nearest, ["sm_50", "sm_75", "sm_86", "sm_90a", "sm_90"]);
        assert_eq!(options(&[]).architecture_for(90, &[90], 11), "sm_90");
        assert_eq!(
            options(&["-arch compute_80"]).architecture_for(90, &[80, 90], 12),
            "sm_80"
        );
    }

    #[test]
    fn options_may_be_written_as_for_nvcc() {
        let given = options(&[
            "-O3",
            "--maxrregcount 32",
            "-DT=unsigned int",
            "-Imy folder",
        ]);
        assert_eq!(
            given.others,
            ["--maxrregcount=32", "-DT=unsigned int", "-Imy folder"]
        );
    }
}
