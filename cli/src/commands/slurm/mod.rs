//! `slurm`: starts agents as Slurm jobs.

mod agent_command;
mod sbatch;

use std::ffi::OsString;
use std::time::Duration;

use self::agent_command::agent_command;
use self::sbatch::Job;
use crate::arguments::Slurm;
use crate::context::Context;
use crate::failure::Failure;
use crate::output::{Column, Field, Format, Listing};

/// sbatch(1) says that its signal may come this much too soon.
const SIGNAL_SLACK: Duration = Duration::from_secs(60);
/// Slurm stores the seconds of `--signal` in 16 bits, which is a little over 18 hours.
const LONGEST_DRAIN: Duration = Duration::from_hours(18);

pub fn slurm(context: &Context, options: &Slurm) -> Result<(), Failure> {
    validate(options)?;
    let job_options = job_options(options);
    let command = agent_command(context, options)?;

    let mut jobs = Vec::new();
    for _ in 0..options.agents {
        match sbatch::submit(&job_options, &command) {
            Ok(job) => jobs.push(job),
            Err(refusal) => {
                // The jobs that were queued before the refusal will run, so their ids are still printed.
                if !jobs.is_empty() {
                    _ = print_jobs(&jobs, context.format);
                }
                return Err(refusal);
            }
        }
    }
    Ok(print_jobs(&jobs, context.format)?)
}

fn validate(options: &Slurm) -> Result<(), Failure> {
    if options.drain_before > LONGEST_DRAIN {
        return Err(Failure::BadInput(
            "--drain-before can be 18h at most".into(),
        ));
    }
    if options.time <= options.drain_before + SIGNAL_SLACK {
        return Err(Failure::BadInput(
            "--time must exceed --drain-before by more than a minute, or the agents may drain as they start".into(),
        ));
    }
    if let Some(first) = options.sbatch_options.first()
        && !first.as_encoded_bytes().starts_with(b"-")
    {
        return Err(Failure::BadInput(
            "only options of sbatch can follow `--`, such as --partition=gpu".into(),
        ));
    }
    Ok(())
}

/// If an option is repeated, sbatch takes the last. So the user's options follow the defaults that they may
/// override, and precede the options that they may not.
fn job_options(options: &Slurm) -> Vec<OsString> {
    let minutes = options.time.as_millis().div_ceil(60_000);
    let mut words: Vec<OsString> = vec![
        "--job-name=warpfleet".into(),
        "--nodes=1".into(),
        format!("--time={minutes}").into(),
    ];
    if options.gpus > 0 {
        words.push(format!("--gres=gpu:{}", options.gpus).into());
    }

    words.extend(options.sbatch_options.iter().cloned());

    // If the user's last option lacks its value, sbatch takes the next word for it. `--ntasks=1` is Slurm's
    // default anyway, so it stands here to keep `--signal` from being swallowed.
    words.push("--ntasks=1".into());
    // `B:` signals the agent alone, and spares the GPU worker that is to finish its cell.
    words.push(format!("--signal=B:TERM@{}", options.drain_before.as_secs()).into());
    words
}

fn print_jobs(jobs: &[Job], format: Format) -> std::io::Result<()> {
    let listing = Listing::<Job> {
        name: "jobs",
        columns: vec![
            Column::new("job", |job| Field::number(job.id)),
            Column::new("cluster", |job| {
                Field::optional(job.cluster.as_ref(), Field::text)
            }),
        ],
        if_empty: "",
    };
    listing.print(jobs, format)
}
