//! A caller that has been admitted: its name, and what it may do beyond its role.

use warpfleet_model::{Token, TokenId, TokenRole};
use warpfleet_store::now;
use warpfleet_store::tokens::{self, Author};

use super::Access;
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    Token(TokenId),
    /// The uid of a caller of a fleet without tokens, or of a command that has opened the database itself.
    User(u32),
    /// The coordinator acts by itself, for a schedule or to confirm a regression.
    Coordinator,
}

impl Caller {
    pub fn this_process() -> Self {
        Self::User(uzers::get_effective_uid())
    }

    pub fn token(self) -> Option<TokenId> {
        match self {
            Self::Token(token) => Some(token),
            Self::User(_) | Self::Coordinator => None,
        }
    }
}

impl Access {
    fn token(&self, id: TokenId) -> Result<Option<Token>> {
        let stored = self
            .store
            .read_quickly(|connection| tokens::get(connection, id))?;
        Ok(stored.map(|stored| self.store.revocations.applied_to(stored).token))
    }

    /// Returns `None` if the token has been revoked or has expired.
    pub fn valid_token(&self, id: TokenId) -> Result<Option<Token>> {
        Ok(self.token(id)?.filter(|token| token.end(now()).is_none()))
    }

    /// The name under which the caller's runs, schedules and notes are stored.
    pub fn author(&self, caller: Caller) -> Result<Author> {
        let name = match caller {
            Caller::Token(id) => self.token(id)?.map(|token| token.name),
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

    /// A caller without a token has the database's file, or a fleet in which anyone may do anything.
    pub fn is_admin(&self, caller: Caller) -> Result<bool> {
        let Some(id) = caller.token() else {
            return Ok(true);
        };
        let token = self.token(id)?;
        Ok(token.is_some_and(|token| token.role == TokenRole::Admin))
    }

    pub fn require_program_permission(&self, caller: Caller) -> Result<()> {
        if let Some(id) = caller.token()
            && self.token(id)?.is_some_and(|token| !token.allow_programs)
        {
            return Err(Error::new(
                ErrorKind::Forbidden,
                "this token may not run programs; `warpfleet token create --allow-programs` makes one that may",
            ));
        }
        Ok(())
    }

    /// While a call waits, its token may be revoked, or the fleet may get its first token.
    pub fn is_still_admitted(&self, caller: Caller) -> bool {
        match caller.token() {
            Some(id) => matches!(self.valid_token(id), Ok(Some(_))),
            None if self.role.is_daemon() => {
                matches!(self.store.read_quickly(tokens::any), Ok(false))
            }
            None => true,
        }
    }
}
