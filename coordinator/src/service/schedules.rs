//! What clients call about schedules.

use tonic::{Request, Response};
use warpfleet_proto::v1;
use warpfleet_proto::v1::schedules_server::Schedules;

use super::{Reply, to_the_end};
use crate::Coordinator;
use crate::access::Caller;
use crate::schedules::Occasion;
use crate::store::schedules;

#[tonic::async_trait]
impl Schedules for Coordinator {
    async fn put_schedule(
        &self,
        request: Request<v1::PutScheduleRequest>,
    ) -> Reply<v1::PutScheduleResponse> {
        let caller = Caller::of(&request);
        let core = self.0.clone();
        let key = to_the_end(async move { core.put_schedule(request.into_inner(), caller).await })
            .await?;
        Ok(Response::new(v1::PutScheduleResponse {
            schedule: Some(self.0.schedule(&key).await?.schedule),
        }))
    }

    async fn list_schedules(
        &self,
        _: Request<v1::ListSchedulesRequest>,
    ) -> Reply<v1::ListSchedulesResponse> {
        Ok(Response::new(v1::ListSchedulesResponse {
            schedules: self.0.store.read(schedules::all).await?,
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
        let key = self.0.find_schedule(&name, project.as_deref()).await?;
        self.0.pause_schedule(key.clone(), paused).await?;
        Ok(Response::new(v1::PauseScheduleResponse {
            schedule: Some(self.0.schedule(&key).await?.schedule),
        }))
    }

    async fn trigger_schedule(
        &self,
        request: Request<v1::TriggerScheduleRequest>,
    ) -> Reply<v1::TriggerScheduleResponse> {
        let occasion = Occasion::Trigger(Caller::of(&request));
        let v1::TriggerScheduleRequest { name, project } = request.into_inner();
        let key = self.0.find_schedule(&name, project.as_deref()).await?;
        let core = self.0.clone();
        let run = to_the_end(async move { core.start_schedule(key, occasion).await }).await?;
        Ok(Response::new(v1::TriggerScheduleResponse {
            run: Some(self.0.run(Some(run)).await?),
        }))
    }

    async fn remove_schedule(
        &self,
        request: Request<v1::RemoveScheduleRequest>,
    ) -> Reply<v1::RemoveScheduleResponse> {
        let v1::RemoveScheduleRequest { name, project } = request.get_ref();
        let key = self.0.find_schedule(name, project.as_deref()).await?;
        self.0.remove_schedule(key, Caller::of(&request)).await?;
        Ok(Response::new(Default::default()))
    }

    async fn adopt_schedule(
        &self,
        request: Request<v1::AdoptScheduleRequest>,
    ) -> Reply<v1::AdoptScheduleResponse> {
        let v1::AdoptScheduleRequest { name, project } = request.get_ref();
        let key = self.0.find_schedule(name, project.as_deref()).await?;
        self.0
            .adopt_schedule(key.clone(), Caller::of(&request))
            .await?;
        Ok(Response::new(v1::AdoptScheduleResponse {
            schedule: Some(self.0.schedule(&key).await?.schedule),
        }))
    }
}
