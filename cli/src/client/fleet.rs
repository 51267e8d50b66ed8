//! The calls about a fleet's targets and agents.

use warpfleet_model::{Agent, FleetTarget, Target};
use warpfleet_proto::{convert_all, v1};

use super::{Client, with_retries};
use crate::failure::Failure;

impl Client {
    pub async fn fleet_targets(&self) -> Result<Vec<FleetTarget>, Failure> {
        let request = v1::ListTargetsRequest {};
        let response = self.fleet_service().list_targets(request).await?;
        Ok(convert_all(response.into_inner().targets)?)
    }

    /// The fleet's cards and profiles, without their agents.
    pub async fn targets(&self) -> Result<Vec<Target>, Failure> {
        let entries = self.fleet_targets().await?;
        Ok(entries.into_iter().map(|entry| entry.target).collect())
    }

    /// Returns the names of the targets that were retired.
    pub async fn retire_targets(&self, pattern: &str) -> Result<Vec<String>, Failure> {
        let request = v1::RetireTargetsRequest {
            pattern: pattern.into(),
        };
        let response = self.fleet_service().retire_targets(request).await?;
        Ok(response.into_inner().retired)
    }

    pub async fn agents(&self) -> Result<Vec<Agent>, Failure> {
        let request = v1::ListAgentsRequest {};
        let response = self.fleet_service().list_agents(request).await?;
        Ok(convert_all(response.into_inner().agents)?)
    }

    /// Does what `agents` does, but retries while the coordinator cannot be reached.
    pub async fn poll_agents(&self) -> Result<Vec<Agent>, Failure> {
        let request = v1::ListAgentsRequest {};
        let response =
            with_retries(async || self.fleet_service().list_agents(request).await).await?;
        Ok(convert_all(response.agents)?)
    }

    /// Drains or resumes the agents whose names match, and returns them.
    pub async fn set_drained(
        &self,
        pattern: String,
        is_drained: bool,
    ) -> Result<Vec<Agent>, Failure> {
        let request = v1::DrainAgentsRequest {
            pattern,
            resume: !is_drained,
        };
        let response = self.fleet_service().drain_agents(request).await?;
        Ok(convert_all(response.into_inner().agents)?)
    }
}
