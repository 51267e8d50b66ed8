//! What `slurm` hands to sbatch, and what it makes of the answer.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use super::SHELL_CODE;
use crate::harness::*;

/// An sbatch that keeps what it was given, queues three jobs and refuses the rest.
const SBATCH: &str = r#"#!/bin/sh
printf '%s\n' "$@" >arguments
env >environment
cat >script
echo >>jobs
[ "$(wc -l <jobs)" -le 3 ] || { echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1; }
echo "Welcome to the cluster"
echo "10$(wc -l <jobs);west"
"#;

fn home_with_sbatch(script: &str) -> Home {
    let home = Home::new().with("sbatch.sh", script);

    // Another process makes the executable. A file that this process wrote could still be open in
    // another test's child, and then cannot be run.
    let mut install = Command::new("install");
    install
        .arg("-D")
        .args([home.path("sbatch.sh"), home.path("bin/sbatch")]);
    run_to_end(&mut install).success();
    home
}

/// A `slurm` command that finds the home's sbatch.
fn slurm(home: &Home, options: &str) -> Command {
    let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
    let mut command = home.command(&format!(
        "slurm --coordinator https://127.0.0.1:1 {options}"
    ));
    command.env("PATH", path);
    command
}

fn run_slurm(home: &Home, options: &str) -> Ended {
    run_to_end(&mut slurm(home, options))
}

fn canonical(path: impl AsRef<Path>) -> String {
    path.as_ref().canonicalize().unwrap().display().to_string()
}

#[test]
fn a_job_gets_words_as_they_are_and_secrets_by_path() {
    let home = home_with_sbatch(SBATCH).with(SHELL_CODE, "first-secret");
    let options = "--gpus 2 --time 90m10s --emulate tesla-* --threads 3 -- --comment";
    let mut command = slurm(&home, options);
    command
        .arg(SHELL_CODE)
        .env("WARPFLEET_TOKEN_FILE", SHELL_CODE)
        .env("WARPFLEET_TOKEN", "second-secret")
        .env("WARPFLEET_NAME", "taken")
        .env("WARPFLEET_LOG", "warn");

    run_to_end(&mut command).expect(0, "is loopback");

    let arguments = home
        .read("arguments")
        .replace(&canonical(BINARY), "[BINARY]")
        .replace(&canonical(home.folder()), "[HOME]");
    insta::assert_snapshot!(arguments, @r#"
    --job-name=warpfleet
    --nodes=1
    --time=91
    --gres=gpu:2
    --comment
    it's "$(touch ran)"; `touch ran`
    --ntasks=1
    --signal=B:TERM@120
    --parsable
    /dev/stdin
    [BINARY]
    agent
    --coordinator=https://127.0.0.1:1
    --token-file=[HOME]/it's "$(touch ran)"; `touch ran`
    --leave-when-idle=300s
    --threads=3
    --emulate=tesla-*
    "#);
    // A snapshot ignores blank lines at its end, which would be empty arguments.
    assert_eq!(arguments.lines().count(), 17);

    let environment = home.read("environment");
    let our_variables: Vec<_> = environment
        .lines()
        .filter(|line| line.starts_with("CUDA_VISIBLE_DEVICES") || line.starts_with("WARPFLEET_"))
        .collect();
    assert_eq!(our_variables, ["WARPFLEET_LOG=warn"]);

    let script = home.read("script");
    assert_lacks(&script, "secret");
    assert_lacks(&script, "touch");
}

#[track_caller]
fn assert_third_job_is_printed(format: &str, third_job: &str) {
    let home = home_with_sbatch(SBATCH);

    let ended = run_slurm(&home, &format!("--agents 5 --format {format}"));

    let printed = ended.expect(1, "UserLimit\nerror: sbatch refused a job");
    assert_says(printed.stdout, third_job);
    let calls_of_sbatch = home.read("jobs").lines().count();
    assert_eq!(calls_of_sbatch, 4);
}

#[test]
fn job_ids_are_printed_in_every_format_even_if_a_later_job_is_refused() {
    assert_third_job_is_printed("table", "103");
    assert_third_job_is_printed("csv", "\n103,west");
    assert_third_job_is_printed("markdown", "103 |");
    assert_third_job_is_printed("json", "\"job\": 103");
}

#[test]
fn bad_input_queues_nothing() {
    let home = home_with_sbatch(SBATCH)
        .with("token", "two words")
        .with("sound", "word");

    run_slurm(&home, "--agents 0").expect(2, "1..=1000");
    run_slurm(&home, "--time 90").expect(2, "with its unit");
    run_slurm(&home, "--time 3m").expect(2, "must exceed --drain-before");
    run_slurm(&home, "--time 48h --drain-before 19h").expect(2, "18h at most");
    run_slurm(&home, "--drain-before 0s").expect(2, "from 1s");
    run_slurm(&home, "--gpus 0").expect(2, "nothing to offer");
    run_slurm(&home, "--emulate a1000").expect(2, "a100");
    run_slurm(&home, "--token-file token").expect(2, "is not one word");
    run_slurm(&home, "-- job.sh").expect(2, "only options of sbatch");

    let token = File::open(home.path("sound")).unwrap();
    run_to_end(slurm(&home, "--token-file /dev/stdin").stdin(token))
        .expect(2, "no file that a job could read later");
    run_to_end(slurm(&home, "").env("WARPFLEET_TOKEN", "secret"))
        .expect(2, "Slurm would store WARPFLEET_TOKEN");
    run_to_end(home.command("slurm").env("PATH", home.path("bin")))
        .expect(2, "name the agents' coordinator");

    assert!(!home.path("jobs").exists());
}

#[test]
fn a_missing_or_silent_sbatch_is_named() {
    let home = home_with_sbatch("#!/bin/sh\n");

    run_slurm(&home, "").expect(1, "sbatch printed no job id");
    run_to_end(slurm(&home, "").env("PATH", home.path("nowhere"))).expect(1, "there is no sbatch");
}
