//! Makes, lists and revokes tokens. Only the hash of a token's secret is stored.

use std::time::Duration;

use strum::VariantNames;
use warpfleet_model::{Token, TokenRole, UtcTime};
use warpfleet_proto::TOKEN_PREFIX;
use warpfleet_store::tokens::{self, StoredToken, TokenHash};
use warpfleet_store::{StoreError, now};
use warpfleet_wording::not_among;

use super::{Access, Caller};
use crate::error::{Error, ErrorKind, Result, require_name};
use crate::tasks::run_blocking;

/// The message does not repeat the name, because people paste the secret itself by mistake.
pub const NO_SUCH_TOKEN: &str = "no valid token has that name; `warpfleet token` lists them";

/// A token as a user asks for it.
pub struct NewToken {
    pub name: String,
    /// The role as the user typed it.
    pub role: String,
    pub allow_programs: bool,
    /// Without a lifetime, the token is valid until it is revoked.
    pub lifetime: Option<Duration>,
}

pub struct CreatedToken {
    pub token: Token,
    pub secret: String,
}

pub(super) fn hash_secret(secret: &str) -> TokenHash {
    blake3::hash(secret.as_bytes()).into()
}

fn new_secret() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)
        .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?;
    Ok(format!(
        "{TOKEN_PREFIX}{}",
        blake3::Hash::from(random).to_hex()
    ))
}

fn expiry_after(lifetime: Duration) -> Result<UtcTime> {
    match jiff::Timestamp::now().checked_add(lifetime) {
        Ok(expires_at) if !lifetime.is_zero() => Ok(expires_at.into()),
        _ => Err(Error::invalid(
            "a token lives from a second to the year 9999",
        )),
    }
}

impl Access {
    pub async fn create_token(&self, new: NewToken, caller: Caller) -> Result<CreatedToken> {
        let author = self.author(caller)?.name;
        require_name("a token's name", &new.name)?;
        let Ok(role) = new.role.trim().parse::<TokenRole>() else {
            return Err(Error::invalid(not_among(
                "role",
                &new.role,
                TokenRole::VARIANTS,
            )));
        };
        if new.allow_programs && !role.includes(TokenRole::Submitter) {
            return Err(Error::invalid(
                "programs are for a token that submits; an agent allows them with its own --allow-programs",
            ));
        }
        let token = Token {
            name: new.name,
            role,
            created_at: now(),
            revoked_at: None,
            allow_programs: new.allow_programs,
            expires_at: new.lifetime.map(expiry_after).transpose()?,
            author,
        };

        // A token that was revoked on a full disk keeps its name until the database records the revocation.
        self.record_revocations().await?;
        let secret = new_secret()?;
        let hash = hash_secret(&secret);
        let stored = token.clone();
        if !self
            .store
            .write(move |connection| tokens::insert(connection, &stored, hash))
            .await?
        {
            return Err(Error::invalid(format!(
                "there is a token `{}` already; revoke it, or choose another name",
                token.name
            )));
        }

        // The folder for revocations is made now, while the disk has room. An error is ignored, because
        // `revoke_token` tries again.
        _ = self.store.revocations.prepare();
        tracing::info!(
            name = token.name,
            role = token.role.to_string(),
            by = token.author,
            "made a token"
        );
        Ok(CreatedToken { token, secret })
    }

    pub async fn list_tokens(&self) -> Result<Vec<Token>> {
        let stored = self.store.read(tokens::all).await?;
        let revocations = &self.store.revocations;
        Ok(stored
            .into_iter()
            .map(|stored| revocations.applied_to(stored).token)
            .collect())
    }

    /// Succeeds if either the database or the folder beside it records the revocation.
    pub async fn revoke_token(&self, name: String) -> Result<StoredToken> {
        let hash = self
            .store
            .read(move |connection| tokens::hash_by_name(connection, &name))
            .await?;
        let hash = hash.ok_or_else(|| Error::not_found(NO_SUCH_TOKEN))?;

        let revocations = self.store.revocations.clone();
        let in_folder = run_blocking(move || revocations.add(hash)).await?;
        let in_database = self
            .store
            .write(move |connection| tokens::revoke(connection, hash, now()))
            .await;
        if in_folder.is_err() {
            in_database?;
        }

        let stored = self
            .store
            .read(move |connection| tokens::find(connection, hash))
            .await?;
        let stored = stored.ok_or_else(|| Error::not_found(NO_SUCH_TOKEN))?;
        tracing::info!(name = stored.token.name, "revoked a token");
        Ok(self.store.revocations.applied_to(stored))
    }

    /// Brings into the database the revocations that were made while it could not be written.
    pub async fn record_revocations(&self) -> Result<(), StoreError> {
        let revocations = self.store.revocations.clone();
        let unrecorded = self
            .store
            .read(move |connection| revocations.unrecorded(connection))
            .await?;
        if unrecorded.is_empty() {
            return Ok(());
        }
        let revocations = self.store.revocations.clone();
        self.store
            .write(move |connection| revocations.record(connection))
            .await
    }
}
