//! Speaking gRPC to a coordinator directly.

use warpfleet_proto::v1::fleet_client::FleetClient;
use warpfleet_proto::{Bearer, Channel, Credentials, v1};

pub fn channel(url: &str, token: Option<&str>) -> Channel {
    let credentials = Credentials {
        bearer: token.and_then(Bearer::new).unwrap_or_default(),
        authority: None,
    };
    credentials.over(credentials.endpoint(url).unwrap().connect_lazy())
}

/// Asks for a run that measures the first cell of each of these runs again.
pub async fn repeat_first_cells(channel: Channel, runs: &[i64]) -> Result<(), tonic::Status> {
    let mut cells = Vec::new();
    for &run in runs {
        cells.push(v1::RepeatedCell {
            run,
            ..Default::default()
        });
    }

    let request = v1::RepeatRequest {
        name: "again".into(),
        cells,
    };
    FleetClient::new(channel).repeat(request).await?;
    Ok(())
}
