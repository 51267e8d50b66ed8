//! The role that each gRPC method takes.

use strum::{Display, EnumString, VariantNames};

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum TokenRole {
    Viewer,
    Submitter,
    Agent,
    Admin,
}

impl TokenRole {
    pub(super) fn includes(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self, other) == (Self::Submitter, Self::Viewer)
    }

    /// A method that is not listed is an admin's. `None` if any role will do.
    pub(super) fn needed_for(path: &str) -> Option<Self> {
        if path.starts_with("/grpc.reflection.") {
            return None;
        }
        Some(
            match path
                .strip_prefix("/warpfleet.v1.")
                .and_then(|rest| rest.split_once('/'))
                .unwrap_or_default()
            {
                ("Agents", _) => Self::Agent,
                ("Fleet", "ListTargets" | "ListAgents" | "GetRun" | "ListRuns" | "ListResults")
                | (
                    "History",
                    "ListSeries" | "ListPoints" | "ListHistory" | "ListAlerts" | "GetAlert"
                    | "GetBisection",
                )
                | ("Schedules", "ListSchedules") => Self::Viewer,
                ("Fleet", "FindMissingBlobs" | "PutBlob" | "Submit" | "Repeat" | "CancelRun")
                | ("History", "Import" | "TriageAlert" | "RecordBisection")
                | (
                    "Schedules",
                    "PutSchedule" | "PauseSchedule" | "TriggerSchedule" | "RemoveSchedule"
                    | "AdoptSchedule",
                ) => Self::Submitter,
                _ => Self::Admin,
            },
        )
    }
}
