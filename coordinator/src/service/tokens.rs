//! What makes, lists and revokes tokens.

use std::time::Duration;

use strum::VariantNames;
use tonic::{Request, Response, Status};
use warpfleet_matrix::not_among;
use warpfleet_proto::v1::tokens_server::Tokens;
use warpfleet_proto::{TOKEN_PREFIX, v1};

use super::{Reply, require_name, to_the_end};
use crate::Coordinator;
use crate::access::{Caller, TokenRole, hash};
use crate::store::{now, time_text, tokens};

fn expiry(lifetime_s: u64) -> Result<String, Status> {
    let expires_at = jiff::Timestamp::now().checked_add(Duration::from_secs(lifetime_s));
    let expires_at = expires_at.ok().filter(|_| lifetime_s > 0);
    expires_at
        .map(time_text)
        .ok_or_else(|| Status::invalid_argument("a token lives from a second to the year 9999"))
}

#[tonic::async_trait]
impl Tokens for Coordinator {
    async fn create_token(
        &self,
        request: Request<v1::CreateTokenRequest>,
    ) -> Reply<v1::CreateTokenResponse> {
        let author = self.0.author(Caller::of(&request))?.name;
        let v1::CreateTokenRequest {
            name,
            role,
            allow_programs,
            lifetime_s,
        } = request.into_inner();
        require_name("a token's name", &name)?;
        let role: TokenRole = role
            .trim()
            .parse()
            .map_err(|_| Status::invalid_argument(not_among("role", &role, TokenRole::VARIANTS)))?;
        if allow_programs && !matches!(role, TokenRole::Submitter | TokenRole::Admin) {
            return Err(Status::invalid_argument(
                "programs are for a token that submits; an agent allows them with its own --allow-programs",
            ));
        }
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| Status::internal(error.to_string()))?;
        let secret = format!("{TOKEN_PREFIX}{}", blake3::Hash::from(random).to_hex());
        let token = v1::Token {
            name,
            role: role.to_string(),
            created_at: now(),
            revoked_at: None,
            allow_programs,
            expires_at: lifetime_s.map(expiry).transpose()?,
            author,
        };
        self.0.record_revocations().await?;
        let new = token.clone();
        let hash = hash(&secret);
        if !self
            .0
            .store
            .write(move |connection| tokens::insert(connection, &new, hash))
            .await?
        {
            return Err(Status::invalid_argument(format!(
                "there is a token `{}` already; revoke it, or choose another name",
                token.name
            )));
        }
        // A revocation tries again, and says if it cannot be recorded anywhere.
        _ = self.0.store.revocations.prepare();
        tracing::info!(
            name = token.name,
            role = token.role,
            by = token.author,
            "made a token"
        );
        Ok(Response::new(v1::CreateTokenResponse {
            token: Some(token),
            secret,
        }))
    }

    async fn list_tokens(
        &self,
        _: Request<v1::ListTokensRequest>,
    ) -> Reply<v1::ListTokensResponse> {
        let stored = self.0.store.read(tokens::all).await?;
        let tokens = stored
            .into_iter()
            .map(|stored| self.0.store.revocations.applied_to(stored).token)
            .collect();
        Ok(Response::new(v1::ListTokensResponse { tokens }))
    }

    async fn revoke_token(
        &self,
        request: Request<v1::RevokeTokenRequest>,
    ) -> Reply<v1::RevokeTokenResponse> {
        let core = self.0.clone();
        to_the_end(async move { core.revoke(request.into_inner().name).await })
            .await
            .map(Response::new)
    }
}
