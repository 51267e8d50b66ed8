//! The calls about tokens.

use std::time::Duration;

use warpfleet_model::{RunId, Schedule, Token, TokenRole};
use warpfleet_proto::v1::tokens_client::TokensClient;
use warpfleet_proto::{Channel, convert_all, v1};

use super::{Client, convert_field};
use crate::failure::Failure;

pub struct TokenRequest {
    pub name: String,
    pub role: TokenRole,
    pub allow_programs: bool,
    /// Without a lifetime, the token is valid until it is revoked.
    pub lifetime: Option<Duration>,
}

pub struct CreatedToken {
    pub token: Token,
    /// The coordinator keeps only a hash of the secret, so it cannot be asked for again.
    pub secret: String,
}

pub struct Revocation {
    pub token: Token,
    pub stopped_schedules: Vec<Schedule>,
    pub cancelled_runs: Vec<RunId>,
}

impl Client {
    fn tokens_service(&self) -> TokensClient<Channel> {
        TokensClient::new(self.channel())
    }

    pub async fn tokens(&self) -> Result<Vec<Token>, Failure> {
        let request = v1::ListTokensRequest {};
        let response = self.tokens_service().list_tokens(request).await?;
        Ok(convert_all(response.into_inner().tokens)?)
    }

    pub async fn create_token(&self, wanted: TokenRequest) -> Result<CreatedToken, Failure> {
        let request = v1::CreateTokenRequest {
            name: wanted.name,
            role: wanted.role.to_string(),
            allow_programs: wanted.allow_programs,
            lifetime_s: wanted.lifetime.map(|lifetime| lifetime.as_secs()),
        };
        let response = self
            .tokens_service()
            .create_token(request)
            .await?
            .into_inner();
        Ok(CreatedToken {
            token: convert_field(response.token, "token")?,
            secret: response.secret,
        })
    }

    pub async fn revoke_token(&self, name: String) -> Result<Revocation, Failure> {
        let request = v1::RevokeTokenRequest { name };
        let response = self
            .tokens_service()
            .revoke_token(request)
            .await?
            .into_inner();
        Ok(Revocation {
            token: convert_field(response.token, "token")?,
            stopped_schedules: convert_all(response.schedules)?,
            cancelled_runs: response.runs.into_iter().map(RunId).collect(),
        })
    }
}
