//! `slurm`, against a pretend sbatch and against a real Slurm of one node.

mod cluster;
mod pretend_sbatch;
mod real_jobs;

/// A word that creates the file `ran` if a shell ever evaluates it.
const SHELL_CODE: &str = "it's \"$(touch ran)\"; `touch ran`";
