//! The commands about the fleet: `targets`, `agents` and `drain`.

use serde_json::{Value, json};
use warpfleet_agent::{Machine, host_name};
use warpfleet_model::Target;
use warpfleet_proto::{required, v1};
use warpfleet_results::records::agent_record;

use crate::arguments::{Global, Profiles};
use crate::connection::{self, Client};
use crate::failure::Failure;
use crate::note;
use crate::output::Listing;

async fn entries(
    client: &mut Client,
) -> Result<Vec<(Target, v1::list_targets_response::Entry)>, Failure> {
    let entries = client
        .list_targets(v1::ListTargetsRequest {})
        .await?
        .into_inner()
        .targets
        .into_iter();
    entries
        .map(|mut entry| Ok((required(entry.target.take(), "target")?.try_into()?, entry)))
        .collect()
}

pub async fn known_targets(client: &mut Client) -> Result<Vec<Target>, Failure> {
    Ok(entries(client)
        .await?
        .into_iter()
        .map(|(target, _)| target)
        .collect())
}

fn target_record(target: &Target, online: &[String], away: &[String]) -> Value {
    let device = Some(&target.device).filter(|_| !target.is_host());
    json!({
        "target": target.name,
        "emulated": target.is_emulated(),
        "uuid": target.uuid,
        "device": target.device.name,
        "compute_capability": device.map(|device| device.compute_capability.to_string()),
        "sm_count": device.map(|device| device.sm_count),
        "clock_mhz": device.map(|device| device.clock_mhz),
        "memory_mib": device.map(|device| device.memory_bytes >> 20),
        "peak_gb_per_s": device.map(|device| device.peak_gb_per_s.round() as u64),
        "online": !online.is_empty(),
        "agents": online,
        "away_agents": away,
    })
}

pub async fn targets(global: &Global, profiles: &Profiles) -> Result<(), Failure> {
    let mut columns = vec![
        "target",
        "compute_capability",
        "sm_count",
        "clock_mhz",
        "memory_mib",
        "peak_gb_per_s",
    ];
    let records = match global.fleet_url() {
        Some(url) => {
            profiles.forbid_for_fleet()?;
            columns.extend(["agents", "away_agents"]);
            let entries = entries(&mut connection::client(global.connect(&url).await?)).await?;
            entries
                .iter()
                .map(|(target, entry)| {
                    target_record(target, &entry.online_agents, &entry.away_agents)
                })
                .collect()
        }
        None => {
            let machine = Machine::discover(profiles.all()?).await;
            machine
                .gpu_problem
                .iter()
                .for_each(|problem| note(format!("This machine has no GPU: {problem}.")));
            let mut targets = machine.targets();
            targets.sort_by_cached_key(Target::age);
            targets
                .iter()
                .map(|target| target_record(target, &[host_name()], &[]))
                .collect()
        }
    };
    let if_empty = "No targets yet. Start a `warpfleet agent`.";
    Ok(Listing {
        name: "targets",
        columns: &columns,
        records,
        if_empty,
    }
    .print(global.format)?)
}

pub async fn retire(global: &Global, pattern: String) -> Result<(), Failure> {
    let request = v1::RetireTargetsRequest {
        pattern: pattern.clone(),
    };
    let retired = global
        .client()
        .await?
        .retire_targets(request)
        .await?
        .into_inner()
        .retired;
    if retired.is_empty() {
        return Err(Failure::BadInput(format!(
            "`{pattern}` matches no target whose agent is away"
        )));
    }
    let records = retired
        .iter()
        .map(|target| json!({"target": target}))
        .collect();
    Ok(Listing {
        name: "retired",
        columns: &["target"],
        records,
        if_empty: "",
    }
    .print(global.format)?)
}

pub async fn agents(global: &Global) -> Result<(), Failure> {
    print_agents(
        global,
        &global
            .client()
            .await?
            .list_agents(v1::ListAgentsRequest {})
            .await?
            .into_inner()
            .agents,
    )
}

pub async fn drain(
    global: &Global,
    pattern: String,
    resume: bool,
    wait: bool,
) -> Result<(), Failure> {
    let mut client = global.client().await?;
    let mut agents = client
        .drain_agents(v1::DrainAgentsRequest { pattern, resume })
        .await?
        .into_inner()
        .agents;
    while wait && agents.iter().any(|agent| agent.leases > 0) {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        let all =
            connection::patiently(async || client.list_agents(v1::ListAgentsRequest {}).await)
                .await?
                .into_inner()
                .agents;
        agents = all
            .into_iter()
            .filter(|agent| agents.iter().any(|drained| drained.id == agent.id))
            .collect();
    }
    print_agents(global, &agents)
}

fn print_agents(global: &Global, agents: &[v1::Agent]) -> Result<(), Failure> {
    let records = Vec::from_iter(agents.iter().map(agent_record));
    let mut columns = vec!["name", "state", "host", "leases", "last_seen_at", "targets"];
    columns.extend(
        records
            .iter()
            .any(|record| !record["problem"].is_null())
            .then_some("problem"),
    );
    let if_empty = "No agent has registered. Start a `warpfleet agent`.";
    Ok(Listing {
        name: "agents",
        columns: &columns,
        records,
        if_empty,
    }
    .print(global.format)?)
}
