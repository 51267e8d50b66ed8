//! The service `Tokens`, through which admins make, list and revoke tokens.

use std::time::Duration;

use tonic::{Request, Response};
use warpfleet_proto::v1;
use warpfleet_proto::v1::tokens_server::Tokens;

use super::{Reply, caller_of, to_messages};
use crate::access::NewToken;
use crate::coordinator::Coordinator;
use crate::tasks::run_to_completion;

#[tonic::async_trait]
impl Tokens for Coordinator {
    async fn create_token(
        &self,
        request: Request<v1::CreateTokenRequest>,
    ) -> Reply<v1::CreateTokenResponse> {
        let caller = caller_of(&request);
        let request = request.into_inner();
        let new = NewToken {
            name: request.name,
            role: request.role,
            allow_programs: request.allow_programs,
            lifetime: request.lifetime_s.map(Duration::from_secs),
        };
        let created = self.access.create_token(new, caller).await?;
        Ok(Response::new(v1::CreateTokenResponse {
            token: Some(created.token.into()),
            secret: created.secret,
        }))
    }

    async fn list_tokens(
        &self,
        _: Request<v1::ListTokensRequest>,
    ) -> Reply<v1::ListTokensResponse> {
        Ok(Response::new(v1::ListTokensResponse {
            tokens: to_messages(self.access.list_tokens().await?),
        }))
    }

    async fn revoke_token(
        &self,
        request: Request<v1::RevokeTokenRequest>,
    ) -> Reply<v1::RevokeTokenResponse> {
        let name = request.into_inner().name;
        let token_ends = self.token_ends.clone();
        let revoked = run_to_completion(async move { token_ends.revoke(name).await }).await?;
        Ok(Response::new(v1::RevokeTokenResponse {
            token: Some(revoked.token.into()),
            schedules: to_messages(revoked.schedules),
            runs: revoked.runs.into_iter().map(|run| run.0).collect(),
        }))
    }
}
