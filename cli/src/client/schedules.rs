//! The calls about schedules.

use warpfleet_model::{Run, Schedule, Submission};
use warpfleet_proto::v1::schedules_client::SchedulesClient;
use warpfleet_proto::{Channel, convert_all, v1};

use super::{Client, convert_field};
use crate::arguments::{ScheduleName, Timing};
use crate::failure::Failure;

impl Client {
    fn schedules_service(&self) -> SchedulesClient<Channel> {
        SchedulesClient::new(self.channel())
    }

    pub async fn schedules(&self) -> Result<Vec<Schedule>, Failure> {
        let request = v1::ListSchedulesRequest {};
        let response = self.schedules_service().list_schedules(request).await?;
        Ok(convert_all(response.into_inner().schedules)?)
    }

    /// Adds a schedule, or replaces its project's schedule of that name.
    pub async fn put_schedule(
        &self,
        name: String,
        timing: Timing,
        submission: Submission,
    ) -> Result<Schedule, Failure> {
        let request = v1::PutScheduleRequest {
            name,
            cron: timing.cron,
            time_zone: timing.time_zone,
            timeout_s: timing.timeout.map(|timeout| timeout.as_secs() as u32),
            submission: Some(submission.into()),
        };
        let response = self.schedules_service().put_schedule(request).await?;
        convert_field(response.into_inner().schedule, "schedule")
    }

    pub async fn set_paused(
        &self,
        schedule: ScheduleName,
        paused: bool,
    ) -> Result<Schedule, Failure> {
        let ScheduleName { name, project } = schedule;
        let request = v1::PauseScheduleRequest {
            name,
            paused,
            project,
        };
        let response = self.schedules_service().pause_schedule(request).await?;
        convert_field(response.into_inner().schedule, "schedule")
    }

    pub async fn trigger_schedule(&self, schedule: ScheduleName) -> Result<Run, Failure> {
        let ScheduleName { name, project } = schedule;
        let request = v1::TriggerScheduleRequest { name, project };
        let response = self.schedules_service().trigger_schedule(request).await?;
        convert_field(response.into_inner().run, "run")
    }

    pub async fn adopt_schedule(&self, schedule: ScheduleName) -> Result<Schedule, Failure> {
        let ScheduleName { name, project } = schedule;
        let request = v1::AdoptScheduleRequest { name, project };
        let response = self.schedules_service().adopt_schedule(request).await?;
        convert_field(response.into_inner().schedule, "schedule")
    }

    pub async fn remove_schedule(&self, schedule: ScheduleName) -> Result<(), Failure> {
        let ScheduleName { name, project } = schedule;
        let request = v1::RemoveScheduleRequest { name, project };
        self.schedules_service().remove_schedule(request).await?;
        Ok(())
    }
}
