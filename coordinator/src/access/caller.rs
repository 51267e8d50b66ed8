//! Who is calling: a token, or without tokens a user of this machine.

use std::net::SocketAddr;
use std::time::Instant;

use governor::{DefaultDirectRateLimiter, RateLimiter};
use tokio::sync::OnceCell;
use tonic::Status;

use super::AGENT_CALLS;
use crate::coordinator::{Core, compute};
use crate::store::tokens::{self, Author, StoredToken, TokenId};

/// The other end of a connection.
pub struct Peer {
    pub(super) address: SocketAddr,
    own_address: SocketAddr,
    accepted_at: Instant,
    user: OnceCell<Result<u32, String>>,
    /// Agents are limited by their connection, since a fleet may share one token.
    pub(super) agent_calls: DefaultDirectRateLimiter,
}

impl Peer {
    pub fn new(address: SocketAddr, own_address: SocketAddr) -> Self {
        Self {
            address,
            own_address,
            accepted_at: Instant::now(),
            user: OnceCell::new(),
            agent_calls: RateLimiter::direct(AGENT_CALLS),
        }
    }

    /// For a fleet without tokens.
    pub(super) async fn require_own_user(&self) -> Result<Caller, Status> {
        let Self {
            address,
            own_address,
            accepted_at,
            ..
        } = *self;
        let look_up = move || warpfleet_proto::user_of_client(address, own_address, accepted_at);
        let user = self.user.get_or_try_init(async || {
            compute(move || look_up().map_err(|it| it.to_string())).await
        });
        let doubt = match user.await? {
            &Ok(user) if warpfleet_proto::is_own_user_or_root(user) => {
                return Ok(Caller::User(user));
            }
            Ok(user) => format!("the caller has the uid {user}"),
            Err(error) => format!("the caller's user is unknown ({error})"),
        };
        Err(Status::permission_denied(format!(
            "until this fleet has tokens it admits only its own user and root, and {doubt}; \
             its owner makes a token with `warpfleet token create`"
        )))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    Token(TokenId),
    /// By uid: a caller of a fleet without tokens, or a command that has the database open itself.
    User(u32),
    /// It acts by itself, for a schedule or a confirmation.
    Coordinator,
}

impl Caller {
    /// A request that came through no port is this process's own.
    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        request
            .extensions()
            .get()
            .copied()
            .unwrap_or_else(|| Self::User(uzers::get_effective_uid()))
    }

    pub fn token(self) -> Option<TokenId> {
        match self {
            Self::Token(token) => Some(token),
            Self::User(_) | Self::Coordinator => None,
        }
    }
}

impl Core {
    fn token(&self, id: Option<TokenId>) -> Result<Option<StoredToken>, Status> {
        let Some(id) = id else { return Ok(None) };
        let stored = self
            .store
            .read_quickly(|connection| tokens::get(connection, id))?;
        Ok(stored.map(|stored| self.store.revocations.applied_to(stored)))
    }

    pub fn author(&self, caller: Caller) -> Result<Author, Status> {
        let name = match caller {
            Caller::Token(id) => self.token(Some(id))?.map(|stored| stored.token.name),
            Caller::User(uid) => Some(match uzers::get_user_by_uid(uid) {
                Some(user) => format!("user:{}", user.name().to_string_lossy()),
                None => format!("user:{uid}"),
            }),
            Caller::Coordinator => None,
        };
        Ok(Author {
            name,
            token: caller.token(),
        })
    }

    pub fn admit_programs(&self, caller: Caller) -> Result<(), Status> {
        match self.token(caller.token())? {
            Some(stored) if !stored.token.allow_programs => Err(Status::permission_denied(
                "this token may not run programs; `warpfleet token create --allow-programs` makes one that may",
            )),
            _ => Ok(()),
        }
    }

    /// For a call that has waited.
    pub fn is_still_admitted(&self, caller: Caller) -> bool {
        match caller.token() {
            Some(token) => self
                .valid_token_name(Some(token))
                .is_ok_and(|name| name.is_some()),
            None => !self.is_daemon() || self.store.read_quickly(tokens::any).is_ok_and(|any| !any),
        }
    }

    pub fn valid_token_name(&self, token: Option<TokenId>) -> Result<Option<String>, Status> {
        Ok(self
            .token(token)?
            .filter(|stored| stored.ending().is_none())
            .map(|stored| stored.token.name))
    }
}
