//! Tokens on the wire.

use warpfleet_model::Token;

use super::{Malformed, parse_name, parse_optional_time, parse_time};
use crate::v1;

impl From<Token> for v1::Token {
    fn from(token: Token) -> Self {
        Self {
            name: token.name,
            role: token.role.to_string(),
            created_at: token.created_at.to_string(),
            revoked_at: token.revoked_at.map(|time| time.to_string()),
            allow_programs: token.allow_programs,
            expires_at: token.expires_at.map(|time| time.to_string()),
            author: token.author,
        }
    }
}

impl TryFrom<v1::Token> for Token {
    type Error = Malformed;

    fn try_from(token: v1::Token) -> Result<Self, Malformed> {
        Ok(Self {
            name: token.name,
            role: parse_name("role", &token.role)?,
            created_at: parse_time(&token.created_at)?,
            revoked_at: parse_optional_time(token.revoked_at)?,
            allow_programs: token.allow_programs,
            expires_at: parse_optional_time(token.expires_at)?,
            author: token.author,
        })
    }
}
