//! The fleet: each GPU with its state, driver and standing, and the agents.

use std::collections::BTreeMap;

use maud::html;
use rusqlite::Connection;
use serde_json::json;
use warpfleet_proto::v1;

use crate::dashboard::live::LiveFleet;
use crate::dashboard::parts::{frame, words};
use crate::dashboard::view::{Page, Problem, View};
use crate::store::cards::{self, Card};

pub fn page(connection: &Connection, view: &View, fleet: &LiveFleet) -> Result<Page, Problem> {
    let (mut cards, blamed) = (cards::all(connection)?, cards::blamed(connection)?);
    let (mut offered, mut profiles) = (BTreeMap::new(), Vec::new());
    for (target, entry) in fleet
        .targets
        .iter()
        .filter_map(|entry| Some((entry.target.as_ref()?, entry)))
    {
        match &target.uuid {
            Some(uuid) => _ = offered.insert(uuid.clone(), (&target.name, entry)),
            None => profiles.push((&target.name, entry)),
        }
    }
    let measured: std::collections::HashSet<_> =
        cards.iter().map(|card| card.uuid.clone()).collect();
    let unmeasured = offered.iter().filter(|(uuid, _)| !measured.contains(*uuid));
    cards.extend(unmeasured.map(|(uuid, (target, _))| Card {
        uuid: uuid.clone(),
        target: target.to_string(),
        host: None,
        driver: None,
        standing: None,
    }));
    // Those of the fleet go before those that only a `warpfleet run` has used, or that were retired.
    cards.sort_by_cached_key(|card| (!offered.contains_key(&card.uuid), card.target.clone()));
    let state = |entry: &v1::list_targets_response::Entry| match (
        entry.online_agents.len(),
        entry.set_aside_agents.len(),
    ) {
        (0, 0) => "away",
        (online, set_aside) if online <= set_aside => "set_aside",
        _ => "online",
    };
    let agents_of = |entry: &v1::list_targets_response::Entry| {
        [&entry.online_agents[..], &entry.away_agents].concat()
    };

    let columns = [
        ("Model", "target", ""),
        ("State", "state", ""),
        ("Host", "host", ""),
        ("UUID", "uuid", ""),
        ("Driver", "driver", ""),
        ("Against its siblings", "standing", ""),
        ("In series", "standing_series", ""),
        ("Alert", "alert", "alert_url"),
    ];
    let gpus = view.table("gpus", &columns, &cards, |Card { uuid, target, host, driver, standing }| {
        let (entry, alert) = (offered.get(uuid).map(|(_, entry)| *entry), blamed.get(uuid));
        json!({
            "target": target, "state": entry.map_or("not_in_the_fleet", state), "host": host, "agents": entry.map(agents_of), "uuid": uuid,
            "driver": driver, "standing": standing.as_ref().map(|it| it.0), "standing_series": standing.as_ref().map(|it| it.1),
            "standing_at": standing.as_ref().map(|it| &it.2), "alert": alert, "alert_url": alert.map(|alert| format!("/alerts/{alert}")),
        })
    })?;
    let columns = [
        ("Agent", "name", ""),
        ("State", "state", ""),
        ("Host", "host", ""),
        ("Version", "version", ""),
        ("Cells in hand", "leases", ""),
        ("Last seen", "last_seen_at", ""),
        ("Offers", "targets", ""),
        ("Problem", "problem", ""),
    ];
    let agents = view.table(
        "agents",
        &columns,
        &fleet.agents,
        warpfleet_results::records::agent_record,
    )?;
    let columns = [
        ("Target", "target", ""),
        ("State", "state", ""),
        ("Agents", "agents", ""),
    ];
    let profile_table = view.table("profiles", &columns, &profiles, |(target, entry)| {
        json!({"target": target, "emulated": words::is_emulated(target), "state": state(entry), "agents": agents_of(entry)})
    })?;
    let body = html! {
        h1 { "Fleet" }
        @if fleet.agents.is_empty() {
            (frame::empty("No agent has registered. Start a coordinator, and an agent on each host:", "warpfleet coordinator --http 127.0.0.1:7461\nwarpfleet agent --coordinator http://127.0.0.1:7460 --emulate '*'"))
        } @else if !fleet.is_served { p.notice { "No coordinator serves this database, so every agent is away." } }
        @if !cards.is_empty() { h2 { "GPUs" } }
        (gpus)
        @if !cards.is_empty() {
            p.muted { "A card's standing is its time against the other cards of its model, at the median of the tracked series that they share. "
                "A matrix with " code { "each_device = true" } " gives every card one each night." }
        }
        @if !fleet.agents.is_empty() { h2 { "Agents" } }
        (agents)
        @if !profiles.is_empty() { h2 { "Emulated profiles and hosts" } }
        (profile_table)
    };
    Ok(Page::new("Fleet", body))
}
