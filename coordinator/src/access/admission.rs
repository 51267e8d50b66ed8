//! Admits or refuses a call, by its token and by how often its caller has called.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use warpfleet_model::{TokenEnd, TokenRole};
use warpfleet_store::{now, tokens};

use super::tokens::hash_secret;
use super::{Access, Caller, Peer};
use crate::error::{Error, ErrorKind, Result};

/// How many calls have been refused since the coordinator started, by the reason.
#[derive(Default)]
pub struct RefusalCounts {
    pub for_token: AtomicU64,
    pub for_role: AtomicU64,
    pub for_rate: AtomicU64,
}

impl RefusalCounts {
    fn count(&self, refusal: &Error) {
        let counter = match refusal.kind {
            ErrorKind::Unauthenticated => &self.for_token,
            ErrorKind::Forbidden => &self.for_role,
            ErrorKind::RateLimited => &self.for_rate,
            _ => return,
        };
        counter.fetch_add(1, Ordering::Relaxed);
    }
}

fn too_many_calls() -> Error {
    Error::new(
        ErrorKind::RateLimited,
        "too many calls; try again in a second",
    )
}

fn unknown_token() -> Error {
    Error::new(
        ErrorKind::Unauthenticated,
        "the token is unknown, or was revoked",
    )
}

impl Access {
    /// `secret` is the token that the caller presented. If no role is `needed`, any valid token will do.
    pub async fn admit(
        &self,
        peer: &Peer,
        secret: Option<&str>,
        needed: Option<TokenRole>,
    ) -> Result<Caller> {
        let admitted = self.check(peer, secret, needed).await;
        admitted.inspect_err(|refusal| self.refusals.count(refusal))
    }

    async fn check(
        &self,
        peer: &Peer,
        secret: Option<&str>,
        needed: Option<TokenRole>,
    ) -> Result<Caller> {
        let caller = match self.identify(peer, secret, needed).await {
            Ok(caller) => caller,
            Err(refusal) => return Err(self.note_refusal(peer.address.ip(), refusal)),
        };
        let is_within_rate = match needed {
            Some(TokenRole::Agent) => peer.agent_calls.check().is_ok(),
            _ => self.rate_limits.by_token.check_key(&caller.token()).is_ok(),
        };
        if is_within_rate {
            Ok(caller)
        } else {
            Err(too_many_calls())
        }
    }

    /// Logs and returns the refusal. An address that has been refused too often gets a rate-limit error
    /// instead, which is not logged.
    fn note_refusal(&self, address: IpAddr, refusal: Error) -> Error {
        if self
            .rate_limits
            .refusals_by_address
            .check_key(&address)
            .is_err()
        {
            return too_many_calls();
        }
        tracing::warn!(from = %address, why = refusal.message, "refused a call");
        refusal
    }

    /// The database is asked for each call, so a revocation holds at once, whichever process made it.
    async fn identify(
        &self,
        peer: &Peer,
        secret: Option<&str>,
        needed: Option<TokenRole>,
    ) -> Result<Caller> {
        let found = match secret.map(hash_secret) {
            Some(hash) => self
                .store
                .read_quickly(|connection| tokens::find(connection, hash))?,
            None => None,
        };
        let Some(stored) = found else {
            if !self.store.read_quickly(tokens::any)? {
                return peer.require_own_user().await;
            }
            return Err(match secret {
                Some(_) => unknown_token(),
                None => Error::new(ErrorKind::Unauthenticated, "this fleet needs a token"),
            });
        };

        let stored = self.store.revocations.applied_to(stored);
        match stored.token.end(now()) {
            Some(TokenEnd::Revoked) => return Err(unknown_token()),
            Some(TokenEnd::Expired) => {
                return Err(Error::new(
                    ErrorKind::Unauthenticated,
                    "the token has expired",
                ));
            }
            None => {}
        }
        let role = stored.token.role;
        if let Some(needed) = needed
            && !role.includes(needed)
        {
            let message = format!("this takes the role {needed}, and the token's is {role}");
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
        Ok(Caller::Token(stored.id))
    }

    /// Frees the memory of addresses that have not been refused lately.
    pub fn forget_idle_callers(&self) {
        self.rate_limits.refusals_by_address.retain_recent();
    }
}
