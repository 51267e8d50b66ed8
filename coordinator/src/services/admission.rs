//! Finds the token that a request carries, and asks whether its caller is admitted.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::request::Parts;
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt};
use warpfleet_model::TokenRole;

use crate::access::{Access, Peer};
use crate::error::{Error, ErrorKind, Result};

/// A program sends its token as a bearer token, and a browser sends it as the password.
fn presented_secret(headers: &HeaderMap) -> Option<String> {
    if let Some(bearer) = headers.typed_get::<Authorization<Bearer>>() {
        return Some(bearer.token().into());
    }
    let basic = headers.typed_get::<Authorization<Basic>>()?;
    Some(basic.password().trim().into())
}

/// Puts the admitted `Caller` into the request's extensions, where its handler finds it.
pub async fn admit(access: &Access, request: &mut Parts, needed: Option<TokenRole>) -> Result<()> {
    let Some(peer) = request.extensions.get::<Arc<Peer>>() else {
        return Err(Error::new(ErrorKind::Internal, "the call has no peer"));
    };
    let secret = presented_secret(&request.headers);
    let caller = access.admit(peer, secret.as_deref(), needed).await?;
    request.extensions.insert(caller);
    Ok(())
}
