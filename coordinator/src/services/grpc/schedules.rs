//! The service `Schedules`, through which clients manage the matrices that run by the clock.

use tonic::{Request, Response};
use warpfleet_proto::v1::schedules_server::Schedules;
use warpfleet_proto::{required, v1};

use super::{Reply, caller_of, to_messages};
use crate::coordinator::Coordinator;
use crate::error::require_name;
use crate::tasks::run_to_completion;
use crate::tracking::NewSchedule;

#[tonic::async_trait]
impl Schedules for Coordinator {
    async fn put_schedule(
        &self,
        request: Request<v1::PutScheduleRequest>,
    ) -> Reply<v1::PutScheduleResponse> {
        let caller = caller_of(&request);
        let request = request.into_inner();
        require_name("a schedule's name", &request.name)?;
        let new = NewSchedule {
            name: request.name,
            cron: request.cron,
            time_zone: request.time_zone,
            timeout_s: request.timeout_s,
            submission: required(request.submission, "submission")?.try_into()?,
        };

        let schedules = self.schedules.clone();
        let key = run_to_completion(async move { schedules.put(new, caller).await }).await?;
        Ok(Response::new(v1::PutScheduleResponse {
            schedule: Some(self.schedules.get(&key).await?.into()),
        }))
    }

    async fn list_schedules(
        &self,
        _: Request<v1::ListSchedulesRequest>,
    ) -> Reply<v1::ListSchedulesResponse> {
        Ok(Response::new(v1::ListSchedulesResponse {
            schedules: to_messages(self.schedules.all().await?),
        }))
    }

    async fn pause_schedule(
        &self,
        request: Request<v1::PauseScheduleRequest>,
    ) -> Reply<v1::PauseScheduleResponse> {
        let v1::PauseScheduleRequest {
            name,
            paused,
            project,
        } = request.into_inner();
        let key = self.schedules.find(&name, project.as_deref()).await?;
        self.schedules.set_paused(key.clone(), paused).await?;
        Ok(Response::new(v1::PauseScheduleResponse {
            schedule: Some(self.schedules.get(&key).await?.into()),
        }))
    }

    async fn trigger_schedule(
        &self,
        request: Request<v1::TriggerScheduleRequest>,
    ) -> Reply<v1::TriggerScheduleResponse> {
        let caller = caller_of(&request);
        let v1::TriggerScheduleRequest { name, project } = request.into_inner();
        let key = self.schedules.find(&name, project.as_deref()).await?;

        let schedules = self.schedules.clone();
        let run = run_to_completion(async move { schedules.trigger(key, caller).await }).await?;
        Ok(Response::new(v1::TriggerScheduleResponse {
            run: Some(self.fleet.run(run).await?.into()),
        }))
    }

    async fn remove_schedule(
        &self,
        request: Request<v1::RemoveScheduleRequest>,
    ) -> Reply<v1::RemoveScheduleResponse> {
        let caller = caller_of(&request);
        let v1::RemoveScheduleRequest { name, project } = request.into_inner();
        let key = self.schedules.find(&name, project.as_deref()).await?;
        self.schedules.remove(key, caller).await?;
        Ok(Response::new(v1::RemoveScheduleResponse {}))
    }

    async fn adopt_schedule(
        &self,
        request: Request<v1::AdoptScheduleRequest>,
    ) -> Reply<v1::AdoptScheduleResponse> {
        let caller = caller_of(&request);
        let v1::AdoptScheduleRequest { name, project } = request.into_inner();
        let key = self.schedules.find(&name, project.as_deref()).await?;
        self.schedules.adopt(key.clone(), caller).await?;
        Ok(Response::new(v1::AdoptScheduleResponse {
            schedule: Some(self.schedules.get(&key).await?.into()),
        }))
    }
}
