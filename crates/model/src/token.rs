//! Tokens, and the roles that say what their holders may do.

use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use crate::UtcTime;

/// A token's secret is this prefix and 64 hexadecimal digits, so that people and scanners know it on sight.
pub const TOKEN_PREFIX: &str = "wft_";

/// What is known of a token, without its secret. Its JSON is public: add fields, but change none.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Token {
    pub name: String,
    pub role: TokenRole,
    pub created_at: UtcTime,
    pub revoked_at: Option<UtcTime>,
    /// The token's holder may submit programs for agents to run. No role grants this permission.
    pub allow_programs: bool,
    pub expires_at: Option<UtcTime>,
    /// Who made the token, in the form of `Run::author`.
    pub author: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr, VariantNames, Serialize,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
pub enum TokenRole {
    Viewer,
    Submitter,
    Agent,
    Admin,
}

impl TokenRole {
    /// Whether this role may do all that `other` may.
    pub fn includes(self, other: Self) -> bool {
        match self {
            Self::Admin => true,
            Self::Submitter => matches!(other, Self::Submitter | Self::Viewer),
            Self::Viewer | Self::Agent => self == other,
        }
    }
}

/// Why a token is no longer valid. Its text completes a sentence about the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum TokenEnd {
    #[strum(to_string = "was revoked")]
    Revoked,
    #[strum(to_string = "has expired")]
    Expired,
}

impl Token {
    /// Returns `None` if the token is valid at `now`.
    pub fn end(&self, now: UtcTime) -> Option<TokenEnd> {
        match self.revoked_at {
            // When a new token takes an expired one's name, the old one is marked as revoked at its expiry.
            Some(_) if self.revoked_at == self.expires_at => Some(TokenEnd::Expired),
            Some(_) => Some(TokenEnd::Revoked),
            None if self.expires_at.is_some_and(|expiry| expiry <= now) => Some(TokenEnd::Expired),
            None => None,
        }
    }
}
