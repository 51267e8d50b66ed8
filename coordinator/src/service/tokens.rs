//! What makes, lists and revokes tokens.

use strum::VariantNames;
use tonic::{Request, Response, Status};
use warpfleet_matrix::not_among;
use warpfleet_proto::v1::tokens_server::Tokens;
use warpfleet_proto::{TOKEN_PREFIX, v1};

use super::{Reply, require_name};
use crate::Coordinator;
use crate::access::{TokenRole, hash};
use crate::store::tokens;

#[tonic::async_trait]
impl Tokens for Coordinator {
    async fn create_token(&self, request: Request<v1::CreateTokenRequest>) -> Reply<v1::CreateTokenResponse> {
        let v1::CreateTokenRequest { name, role, allow_programs } = request.into_inner();
        require_name("a token's name", &name)?;
        let role: TokenRole =
            role.trim().parse().map_err(|_| Status::invalid_argument(not_among("role", &role, TokenRole::VARIANTS)))?;
        if allow_programs && !matches!(role, TokenRole::Submitter | TokenRole::Admin) {
            return Err(Status::invalid_argument(
                "programs are for a token that submits; an agent allows them with its own --allow-programs",
            ));
        }
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| Status::internal(error.to_string()))?;
        let secret = format!("{TOKEN_PREFIX}{}", blake3::Hash::from(random).to_hex());
        let (taken, hash) =
            (format!("there is a token `{name}` already; revoke it, or choose another name"), hash(&secret));
        let new = v1::CreateTokenRequest { name, role: role.to_string(), allow_programs };
        let token = self.0.store.write(move |connection| tokens::insert(connection, &new, hash));
        let token = token.await?.ok_or_else(|| Status::invalid_argument(taken))?;
        tracing::info!(name = token.name, role = token.role, "made a token");
        Ok(Response::new(v1::CreateTokenResponse { token: Some(token), secret }))
    }

    async fn list_tokens(&self, _: Request<v1::ListTokensRequest>) -> Reply<v1::ListTokensResponse> {
        Ok(Response::new(v1::ListTokensResponse { tokens: self.0.store.read(tokens::all).await? }))
    }

    async fn revoke_token(&self, request: Request<v1::RevokeTokenRequest>) -> Reply<v1::RevokeTokenResponse> {
        let name = request.into_inner().name;
        // The name is not repeated, because people paste the token itself.
        let missing = || Status::not_found("no valid token has that name; `warpfleet token` lists them");
        let token =
            self.0.store.write(move |connection| tokens::revoke(connection, &name)).await?.ok_or_else(missing)?;
        tracing::info!(name = token.name, "revoked a token");
        Ok(Response::new(v1::RevokeTokenResponse { token: Some(token) }))
    }
}
