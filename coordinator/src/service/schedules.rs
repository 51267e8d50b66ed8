//! What clients call about schedules.

use tonic::{Request, Response};
use warpfleet_proto::v1;
use warpfleet_proto::v1::schedules_server::Schedules;

use super::{Reply, to_the_end};
use crate::Coordinator;
use crate::access::Caller;
use crate::store::schedules;

#[tonic::async_trait]
impl Schedules for Coordinator {
    async fn put_schedule(&self, request: Request<v1::PutScheduleRequest>) -> Reply<v1::PutScheduleResponse> {
        let (core, caller, name) = (self.0.clone(), Caller::of(&request), request.get_ref().name.clone());
        to_the_end(async move { core.put_schedule(request.into_inner(), caller).await }).await?;
        Ok(Response::new(v1::PutScheduleResponse { schedule: Some(self.0.schedule(&name).await?) }))
    }

    async fn list_schedules(&self, _: Request<v1::ListSchedulesRequest>) -> Reply<v1::ListSchedulesResponse> {
        Ok(Response::new(v1::ListSchedulesResponse { schedules: self.0.store.read(schedules::all).await? }))
    }

    async fn pause_schedule(&self, request: Request<v1::PauseScheduleRequest>) -> Reply<v1::PauseScheduleResponse> {
        let v1::PauseScheduleRequest { name, paused } = request.into_inner();
        self.0.pause_schedule(&name, paused).await?;
        Ok(Response::new(v1::PauseScheduleResponse { schedule: Some(self.0.schedule(&name).await?) }))
    }

    async fn trigger_schedule(
        &self,
        request: Request<v1::TriggerScheduleRequest>,
    ) -> Reply<v1::TriggerScheduleResponse> {
        let (core, caller) = (self.0.clone(), Caller::of(&request));
        let run = to_the_end(async move { core.trigger_schedule(&request.get_ref().name, caller).await }).await?;
        Ok(Response::new(v1::TriggerScheduleResponse { run: Some(self.0.run(Some(run)).await?) }))
    }

    async fn remove_schedule(&self, request: Request<v1::RemoveScheduleRequest>) -> Reply<v1::RemoveScheduleResponse> {
        self.0.remove_schedule(&request.get_ref().name).await?;
        Ok(Response::new(Default::default()))
    }
}
