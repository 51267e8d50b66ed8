//! The role that each gRPC method requires, and the guard that enforces it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use tonic::Status;
use warpfleet_model::TokenRole;

use crate::access::Access;
use crate::services::admission::admit;

/// A refusal is sent before any of the request's body is read.
pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let path = head.uri.path();
    if !path.starts_with("/grpc.health.v1.Health/") {
        let needed = role_needed_for(path);
        if let Err(refusal) = admit(&access, &mut head, needed).await {
            return Status::from(refusal).into_http();
        }
    }
    next.run(Request::from_parts(head, body)).await
}

/// Returns `None` if any role will do. A method that is not listed is for admins, so that a new one is
/// never open by mistake.
fn role_needed_for(path: &str) -> Option<TokenRole> {
    if path.starts_with("/grpc.reflection.") {
        return None;
    }
    let service_and_method = path
        .strip_prefix("/warpfleet.v1.")
        .and_then(|rest| rest.split_once('/'));
    Some(match service_and_method.unwrap_or_default() {
        ("Agents", _) => TokenRole::Agent,
        ("Fleet", "ListTargets" | "ListAgents" | "GetRun" | "ListRuns" | "ListResults")
        | (
            "History",
            "ListSeries" | "ListPoints" | "ListHistory" | "ListAlerts" | "GetAlert"
            | "GetBisection",
        )
        | ("Edits", "ListImports" | "ListProjects")
        | ("Schedules", "ListSchedules") => TokenRole::Viewer,
        ("Fleet", "FindMissingBlobs" | "PutBlob" | "Submit" | "Repeat" | "CancelRun")
        | ("History", "Import" | "TriageAlert" | "RecordBisection")
        | ("Edits", "UndoImport" | "ForgetRun" | "SetBranch")
        | (
            "Schedules",
            "PutSchedule" | "PauseSchedule" | "TriggerSchedule" | "RemoveSchedule"
            | "AdoptSchedule",
        ) => TokenRole::Submitter,
        _ => TokenRole::Admin,
    })
}
