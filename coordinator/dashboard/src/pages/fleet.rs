//! The fleet: each GPU with its state, driver and standing, the agents, and the other targets.

use std::collections::{BTreeMap, HashSet};

use maud::{Markup, html};
use serde::Serialize;
use warpfleet_model::{Agent, AlertId, FleetTarget, UtcTime};
use warpfleet_results::records::AgentRecord;
use warpfleet_store::cards::{self, Card};
use warpfleet_store::{Connection, SqlResult};

use crate::backend::LiveFleet;
use crate::html::{Badge, Tone, frame, url};
use crate::problem::Problem;
use crate::view::{Column, Field, Page, View};

pub fn page(
    connection: &Connection,
    view: &View,
    fleet: &LiveFleet,
    is_served: bool,
) -> Result<Page, Problem> {
    let body = html! {
        h1 { "Fleet" }
        @if fleet.agents.is_empty() {
            (frame::hint(
                "No agent has registered. Start a coordinator, and an agent on each host:",
                "warpfleet coordinator --http 127.0.0.1:7461\n\
                 warpfleet agent --coordinator http://127.0.0.1:7460 --emulate '*'",
            ))
        } @else if !is_served {
            p.notice { "No coordinator serves this database, so every agent is away." }
        }
        (gpu_section(view, &gpu_records(connection, &fleet.targets)?)?)
        (agent_section(view, &fleet.agents)?)
        (profile_section(view, &fleet.targets)?)
    };
    Ok(Page::new("Fleet", body))
}

#[derive(Clone, Copy, strum::Display, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
enum TargetState {
    Online,
    Away,
    /// The target fails its probe on every agent that is online.
    SetAside,
    /// Only a `warpfleet run` has used the card, or it has been retired.
    NotInTheFleet,
}

impl TargetState {
    fn of(target: &FleetTarget) -> Self {
        if target.online_agents.is_empty() && target.set_aside_agents.is_empty() {
            Self::Away
        } else if target.online_agents.len() <= target.set_aside_agents.len() {
            Self::SetAside
        } else {
            Self::Online
        }
    }
}

impl From<TargetState> for Badge {
    fn from(state: TargetState) -> Self {
        let tone = match state {
            TargetState::Online => Tone::Good,
            TargetState::Away | TargetState::SetAside => Tone::Bad,
            TargetState::NotInTheFleet => Tone::Plain,
        };
        Self::new(state, tone)
    }
}

fn agents_of(target: &FleetTarget) -> Vec<String> {
    let agents = target.online_agents.iter().chain(&target.away_agents);
    agents.cloned().collect()
}

#[derive(Serialize)]
struct GpuRecord {
    target: String,
    state: TargetState,
    host: Option<String>,
    agents: Option<Vec<String>>,
    uuid: String,
    driver: Option<String>,
    /// The share by which the card is slower than the others of its model.
    standing: Option<f64>,
    standing_series: Option<u32>,
    standing_at: Option<UtcTime>,
    /// The active alert that blames the card.
    alert: Option<AlertId>,
    alert_url: Option<String>,
}

impl GpuRecord {
    fn new(card: Card, offer: Option<&FleetTarget>, alert: Option<AlertId>) -> Self {
        let standing = card.standing.as_ref();
        Self {
            target: card.target,
            state: offer.map_or(TargetState::NotInTheFleet, TargetState::of),
            host: card.host,
            agents: offer.map(agents_of),
            uuid: card.uuid,
            driver: card.driver,
            standing: standing.map(|standing| standing.slowdown),
            standing_series: standing.map(|standing| standing.series_count),
            standing_at: standing.map(|standing| standing.found_at),
            alert,
            alert_url: alert.map(url::alert),
        }
    }
}

/// Every card that has given a result or that an agent offers. Those that are offered come first.
fn gpu_records(connection: &Connection, targets: &[FleetTarget]) -> SqlResult<Vec<GpuRecord>> {
    let mut offers = BTreeMap::new();
    for offer in targets {
        if let Some(uuid) = &offer.target.uuid {
            offers.insert(uuid, offer);
        }
    }

    let mut cards = cards::all(connection)?;
    let with_results: HashSet<String> = cards.iter().map(|card| card.uuid.clone()).collect();
    for (&uuid, offer) in &offers {
        if !with_results.contains(uuid) {
            cards.push(Card {
                uuid: uuid.clone(),
                target: offer.target.name.clone(),
                host: None,
                driver: None,
                standing: None,
            });
        }
    }
    cards.sort_by_cached_key(|card| (!offers.contains_key(&card.uuid), card.target.clone()));

    let alerts = cards::blamed(connection)?;
    let mut records = Vec::new();
    for card in cards {
        let offer = offers.get(&card.uuid).copied();
        let alert = alerts.get(&card.uuid).copied();
        records.push(GpuRecord::new(card, offer, alert));
    }
    Ok(records)
}

fn gpu_section(view: &View, gpus: &[GpuRecord]) -> Result<Markup, Problem> {
    let columns: &[Column<GpuRecord>] = &[
        Column::new("Model", "target", |gpu| Field::target(gpu.target.as_str())),
        Column::new("State", "state", |gpu| Field::badge(gpu.state)),
        Column::new("Host", "host", |gpu| {
            Field::optional_text(gpu.host.as_ref())
        }),
        Column::new("UUID", "uuid", |gpu| Field::uuid(gpu.uuid.as_str())),
        Column::new("Driver", "driver", |gpu| {
            Field::optional_text(gpu.driver.as_ref())
        }),
        Column::new("Against its siblings", "standing", |gpu| {
            Field::change(gpu.standing)
        }),
        Column::new("In series", "standing_series", |gpu| {
            Field::optional_integer(gpu.standing_series)
        }),
        Column::new("Alert", "alert", |gpu| {
            Field::optional_integer(gpu.alert).link(&gpu.alert_url)
        }),
    ];
    let table = view.table("gpus", columns, gpus)?;

    Ok(html! {
        @if !gpus.is_empty() {
            h2 { "GPUs" }
            (table)
            p.muted {
                "A card's standing is its time against the other cards of its model, "
                "at the median of the tracked series that they share. "
                "A matrix with " code { "each_device = true" } " gives every card one each night."
            }
        }
    })
}

fn agent_section(view: &View, agents: &[Agent]) -> Result<Markup, Problem> {
    let columns: &[Column<AgentRecord<'_>>] = &[
        Column::new("Agent", "name", |agent| Field::text(agent.name)),
        Column::new("State", "state", |agent| Field::badge(agent.state)),
        Column::new("Host", "host", |agent| Field::text(agent.host)),
        Column::new("Version", "version", |agent| Field::text(agent.version)),
        Column::new("Cells in hand", "leases", |agent| {
            Field::integer(agent.leases)
        }),
        Column::new("Last seen", "last_seen_at", |agent| {
            Field::time_of_day(agent.last_seen_at)
        }),
        Column::new("Offers", "targets", |agent| Field::list(agent.targets)),
        Column::new("Problem", "problem", |agent| {
            Field::optional_text(agent.problem.as_ref())
        }),
    ];
    let records: Vec<_> = agents.iter().map(AgentRecord::new).collect();
    view.titled_table("Agents", "agents", columns, &records)
}

#[derive(Serialize)]
struct ProfileRecord<'a> {
    target: &'a str,
    emulated: bool,
    state: TargetState,
    agents: Vec<String>,
}

/// The targets that are not cards.
fn profile_section(view: &View, targets: &[FleetTarget]) -> Result<Markup, Problem> {
    let mut records = Vec::new();
    for offer in targets {
        if offer.target.uuid.is_none() {
            records.push(ProfileRecord {
                target: &offer.target.name,
                emulated: offer.target.is_emulated(),
                state: TargetState::of(offer),
                agents: agents_of(offer),
            });
        }
    }

    let columns: &[Column<ProfileRecord<'_>>] = &[
        Column::new("Target", "target", |row| Field::target(row.target)),
        Column::new("State", "state", |row| Field::badge(row.state)),
        Column::new("Agents", "agents", |row| Field::list(&row.agents)),
    ];
    view.titled_table("Emulated profiles and hosts", "profiles", columns, &records)
}
