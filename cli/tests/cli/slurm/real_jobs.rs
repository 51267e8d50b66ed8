//! Agents as jobs of a real Slurm.

use serde_json::{Value, json};

use super::SHELL_CODE;
use super::cluster::Cluster;
use crate::harness::*;

fn agent_states(fleet: &Value) -> Value {
    pick(&fleet["agents"], &["state"])
}

#[test]
#[ignore = "needs Slurm"]
fn jobs_use_their_own_gpus_drain_before_their_limit_and_leave_when_idle() {
    let home = Home::new().with("slow.toml", SLOW);
    home.succeed("setup --host localhost --dir keys");
    std::fs::rename(home.path("keys/agent.toml"), home.path(SHELL_CODE)).unwrap();
    let coordinator = home.coordinator_with(WITH_TLS);
    let url = &coordinator.url;
    let admin = format!("--coordinator {url} --credentials keys/admin.toml");
    let options = format!("--coordinator {url} --threads 1");
    let cluster = Cluster::start(&home);

    let refused = home.command(&format!("slurm {options} -- --partition=none"));
    run_to_end(&mut cluster.isolate(refused)).expect(1, "Invalid partition");

    // Two jobs get a GPU each, and a third gets none.
    let mut jobs = cluster.queue_agents(&format!("{options} --agents 2"));
    jobs.extend(cluster.queue_agents(&format!("{options} --gpus 0")));
    home.poll(&format!("agents {admin}"), |fleet| {
        agent_states(fleet) == json!(vec![["online"]; 3])
    });
    let visible_gpus: Vec<_> = jobs.iter().map(|&job| cluster.visible_gpus(job)).collect();
    assert_eq!(visible_gpus, ["0", "1", ""]);
    let submit = format!("submit {QUICK} --target emulated:a100 --wait {admin}");
    assert_complete(&home.json(&submit), 2);

    for &job in &jobs[1..] {
        cluster
            .tool(&format!("scancel --batch --signal=TERM {job}"))
            .success();
        cluster.wait_for_completion(job);
    }
    assert_drains_before_its_limit(&home, &cluster, jobs[0], &admin);

    let idle_jobs = cluster.queue_agents(&format!("{options} --leave-when-idle 5s"));
    let log = cluster.wait_for_completion(idle_jobs[0]);
    assert_says(&log, "registered");
    assert_says(&log, "leaving, because there has been no work");

    // There are still three agents, because the fourth job took over an earlier one's identity.
    let fleet = home.json(&format!("agents {admin}"));
    assert_eq!(agent_states(&fleet), json!(vec![["away"]; 3]));

    assert_token_is_in_no_other_file(&home, &cluster);
    assert!(!home.path("ran").exists());
}

fn assert_drains_before_its_limit(home: &Home, cluster: &Cluster, job: u64, admin: &str) {
    let status = format!("status {admin}");
    home.json(&format!("submit slow.toml --target emulated:a100 {admin}"));
    home.poll(&status, |run| run["ok"].as_u64() > Some(0));

    // The limit is now nearer than --drain-before, which Slurm notices within 30 s.
    cluster
        .tool(&format!("scontrol update JobId={job} TimeLimit=2"))
        .success();

    let log = cluster.wait_for_completion(job);
    assert_says(log, "finishing the cells that have started");
    let run = home.json(&status);
    assert_eq!(run["state"], "running");
    assert_eq!(run["leased"], 0);
    assert_eq!(run["failed"], 0);
    home.json(&format!("cancel 2 {admin}"));
}

fn assert_token_is_in_no_other_file(home: &Home, cluster: &Cluster) {
    let credentials: toml::Table = home.read(SHELL_CODE).parse().unwrap();
    home.write("token", credentials["token"].as_str().unwrap());

    let search =
        "grep --recursive --files-with-matches --fixed-strings --file=token --exclude=token";
    assert_eq!(cluster.tool(search).stdout.trim(), SHELL_CODE);
}
