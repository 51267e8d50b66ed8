//! The fleet: every agent that has registered, online or not, and the targets that it has offered.

use std::collections::BTreeMap;

use warpfleet_matrix::matches_target;
use warpfleet_model::Target;
use warpfleet_proto::v1;

use crate::scheduler::{AgentId, Obstacle, Place, Queue, Scheduler};
use crate::store::tokens::TokenId;

const MOST_MISSING_CARDS: usize = 256;
const LONGEST_LINE: usize = 300;

#[derive(Clone, Debug)]
pub struct AgentRecord {
    pub name: String,
    pub host: String,
    pub version: String,
    pub last_seen_at: String,
    pub targets: Vec<Target>,
    pub token: Option<TokenId>,
    /// Of the process that registered last, if one has since the coordinator started.
    pub instance: Option<u64>,
    /// The same process's, by target.
    pub profile_hashes: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Registry(pub BTreeMap<AgentId, AgentRecord>);

pub fn place(target: &Target) -> Place {
    Place {
        target: target.name.clone(),
        uuid: target.uuid.clone(),
    }
}

/// For what an agent says of itself.
pub fn one_line(text: &str) -> String {
    text.chars()
        .take(LONGEST_LINE)
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect()
}

pub fn describe_set_aside((place, why): &(Place, String)) -> String {
    let card = place
        .uuid
        .as_ref()
        .map(|uuid| format!(" ({uuid})"))
        .unwrap_or_default();
    format!(
        "{}{card} is set aside, because it fails a kernel that is known to be good: {why}.",
        place.target
    )
}

impl Registry {
    pub fn agent(&self, id: AgentId, scheduler: &Scheduler) -> Option<v1::Agent> {
        let (agent, standing) = (self.0.get(&id)?, scheduler.standing(id));
        Some(v1::Agent {
            id: id.0.to_string(),
            name: agent.name.clone(),
            host: agent.host.clone(),
            version: agent.version.clone(),
            online: scheduler.is_online(id),
            last_seen_at: agent.last_seen_at.clone(),
            targets: agent
                .targets
                .iter()
                .map(|target| target.name.clone())
                .collect(),
            leases: scheduler.leases_of(id) as u32,
            drained: standing.is_drained,
            trouble: scheduler.trouble(id).cloned(),
            set_aside: standing.set_aside.iter().map(describe_set_aside).collect(),
        })
    }

    /// By name.
    pub fn agents(&self, scheduler: &Scheduler) -> Vec<v1::Agent> {
        let mut agents = Vec::from_iter(self.0.keys().filter_map(|&id| self.agent(id, scheduler)));
        agents.sort_by(|a, b| a.name.cmp(&b.name));
        agents
    }

    /// A lower-case phrase on why the queue does not move.
    pub fn explain(&self, queue: &Queue, obstacle: &Obstacle) -> String {
        let serves =
            |target: &Target| target.name == queue.place.target && queue.is_for(&place(target));
        let agents = self
            .0
            .values()
            .filter(|agent| agent.targets.iter().any(serves));
        let names = agents
            .map(|agent| agent.name.as_str())
            .take(5)
            .collect::<Vec<_>>()
            .join(", ");
        match obstacle {
            Obstacle::Away if names.is_empty() => "no agent offers it any more".into(),
            Obstacle::Away => format!("its agents are away ({names})"),
            Obstacle::Drained => format!("its agents are drained ({names})"),
            Obstacle::TooOld if queue.is_of_programs() => {
                format!("its agents were started without --allow-programs ({names})")
            }
            Obstacle::TooOld => format!("its agents need an upgrade ({names})"),
            Obstacle::Stopped(why) => format!("its agents have stopped ({names}): {why}"),
            Obstacle::SetAside(why) => format!("it is set aside ({names}): {why}"),
        }
    }

    /// Another online agent of that version, and a target for which it has another profile.
    pub fn disagreeing(
        &self,
        id: AgentId,
        new: &AgentRecord,
        scheduler: &Scheduler,
    ) -> Option<(&str, &str)> {
        let mut others = self.0.iter().filter(|&(&other, agent)| {
            other != id && agent.version == new.version && scheduler.is_online(other)
        });
        others.find_map(|(_, agent)| {
            let differs = |(target, hash): &(&String, &String)| {
                new.profile_hashes
                    .get(*target)
                    .is_some_and(|own| own != *hash)
            };
            Some((
                agent.name.as_str(),
                agent.profile_hashes.iter().find(differs)?.0.as_str(),
            ))
        })
    }

    /// A card that an agent no longer sees stays known, so that its loss shows as missing results.
    pub fn register(&mut self, id: AgentId, mut record: AgentRecord) {
        let is_offered = |target: &Target| {
            record
                .targets
                .iter()
                .any(|offered| offered.uuid == target.uuid)
        };
        let earlier = self
            .0
            .remove(&id)
            .into_iter()
            .flat_map(|earlier| earlier.targets);
        let missing: Vec<_> = earlier
            .filter(|target| target.uuid.is_some() && !is_offered(target))
            .take(MOST_MISSING_CARDS)
            .collect();
        record.targets.extend(missing);
        self.0.insert(id, record);
    }

    /// Each card and each profile once, oldest first.
    pub fn targets(
        &self,
        scheduler: &Scheduler,
    ) -> Vec<(Target, v1::list_targets_response::Entry)> {
        let mut entries = BTreeMap::new();
        for (&id, agent) in &self.0 {
            let set_aside = scheduler.standing(id).set_aside;
            for target in &agent.targets {
                let (known, entry): &mut (Target, v1::list_targets_response::Entry) = entries
                    .entry((&target.name, &target.uuid))
                    .or_insert_with(|| (target.clone(), Default::default()));
                let is_aside = set_aside.iter().any(|(aside, _)| *aside == place(target));
                entry
                    .set_aside_agents
                    .extend(is_aside.then(|| agent.name.clone()));
                if scheduler.offers(id).contains(&place(target)) {
                    // An agent that is away may know an older description of it.
                    known.clone_from(target);
                    entry.online_agents.push(agent.name.clone());
                } else {
                    entry.away_agents.push(agent.name.clone());
                }
            }
        }
        let mut entries: Vec<_> = entries.into_values().collect();
        entries.sort_by_cached_key(|(target, _)| target.age());
        entries
    }

    /// Gives the names of the targets that went, and the agents that lost one.
    pub fn retire(
        &mut self,
        pattern: &str,
        scheduler: &mut Scheduler,
    ) -> (Vec<String>, Vec<AgentId>) {
        let (mut retired, mut changed) = (Vec::new(), Vec::new());
        self.0.retain(|&id, agent| {
            let goes = |target: &mut Target| {
                matches_target(pattern, &target.name)
                    && !scheduler.offers(id).contains(&place(target))
            };
            let before = retired.len();
            retired.extend(agent.targets.extract_if(.., goes).map(|target| target.name));
            let has_changed = retired.len() > before;
            changed.extend(has_changed.then_some(id));
            scheduler.forget_health(id, &Vec::from_iter(agent.targets.iter().map(place)));
            !has_changed
                || !agent.targets.is_empty()
                || scheduler.is_online(id)
                || scheduler.standing(id).is_drained
        });
        retired.sort();
        retired.dedup();
        (retired, changed)
    }
}
