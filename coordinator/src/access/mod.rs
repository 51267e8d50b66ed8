//! Who may do what. Until the first token is made, the daemon's own user and root may do everything.

mod caller;
mod roles;

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
pub use caller::{Caller, Peer};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt};
pub use roles::TokenRole;
use tonic::{Code, Status};

use crate::coordinator::Core;
use crate::store::tokens::{self, Ending, TokenId};

const CLIENT_CALLS: Quota = quota(500, 2000);
const AGENT_CALLS: Quota = quota(5000, 5000);
const REFUSED_CALLS: Quota = quota(10, 100);

const fn quota(per_second: u32, at_once: u32) -> Quota {
    Quota::per_second(NonZeroU32::MIN.saturating_add(per_second - 1))
        .allow_burst(NonZeroU32::MIN.saturating_add(at_once - 1))
}

pub struct Rates {
    by_token: DefaultKeyedRateLimiter<Option<TokenId>>,
    refused: DefaultKeyedRateLimiter<IpAddr>,
}

impl Default for Rates {
    fn default() -> Self {
        Self {
            by_token: RateLimiter::keyed(CLIENT_CALLS),
            refused: RateLimiter::keyed(REFUSED_CALLS),
        }
    }
}

impl Rates {
    pub fn forget_the_quiet(&self) {
        self.refused.retain_recent();
    }
}

pub fn hash(secret: &str) -> [u8; 32] {
    blake3::hash(secret.as_bytes()).into()
}

/// A browser sends it as the password.
fn presented(headers: &HeaderMap) -> Option<[u8; 32]> {
    let bearer = headers
        .typed_get::<Authorization<Bearer>>()
        .map(|it| hash(it.token()));
    bearer.or_else(|| {
        headers
            .typed_get::<Authorization<Basic>>()
            .map(|it| hash(it.password().trim()))
    })
}

impl Core {
    /// The file is asked each time, so a revocation holds at once, whichever process made it.
    async fn identify(
        &self,
        headers: &HeaderMap,
        peer: &Peer,
        needed: Option<TokenRole>,
    ) -> Result<Caller, Status> {
        let hash = presented(headers);
        let found = hash
            .map(|hash| {
                self.store
                    .read_quickly(|connection| tokens::find(connection, hash))
            })
            .transpose()?;
        let unknown = || Status::unauthenticated("the token is unknown, or was revoked");
        let Some(stored) = found
            .flatten()
            .map(|stored| self.store.revocations.applied_to(stored))
        else {
            return match (self.store.read_quickly(tokens::any)?, hash) {
                (false, _) => peer.require_own_user().await,
                (true, None) => Err(Status::unauthenticated("this fleet needs a token")),
                (true, Some(_)) => Err(unknown()),
            };
        };
        match stored.ending() {
            Some(Ending::Revoked) => return Err(unknown()),
            Some(Ending::Expired) => return Err(Status::unauthenticated("the token has expired")),
            None => {}
        }
        let role = &stored.token.role;
        match needed.filter(|&needed| {
            !role
                .parse()
                .is_ok_and(|own: TokenRole| own.includes(needed))
        }) {
            Some(needed) => Err(Status::permission_denied(format!(
                "this takes the role {needed}, and the token's is {role}"
            ))),
            None => Ok(Caller::Token(stored.id)),
        }
    }

    /// With no role needed, any valid token will do.
    async fn admit(&self, request: &mut Parts, needed: Option<TokenRole>) -> Result<(), Status> {
        let peer: &Arc<Peer> = request
            .extensions
            .get()
            .ok_or_else(|| Status::internal("the call has no peer"))?;
        let too_many = || Status::resource_exhausted("too many calls; try again in a second");
        let caller = self
            .identify(&request.headers, peer, needed)
            .await
            .and_then(|caller| {
                let is_within_rate = match needed {
                    Some(TokenRole::Agent) => peer.agent_calls.check().is_ok(),
                    _ => self.rates.by_token.check_key(&caller.token()).is_ok(),
                };
                if is_within_rate {
                    Ok(caller)
                } else {
                    Err(too_many())
                }
            });
        let refusal = match caller {
            Ok(caller) => {
                request.extensions.insert(caller);
                return Ok(());
            }
            Err(refusal) if refusal.code() == Code::ResourceExhausted => refusal,
            Err(_) if self.rates.refused.check_key(&peer.address.ip()).is_err() => too_many(),
            Err(refusal) => {
                tracing::warn!(from = %peer.address.ip(), why = refusal.message(), "refused a call");
                refusal
            }
        };
        self.counters.count_refusal(refusal.code());
        Err(refusal)
    }
}

/// It answers before any of the body is read.
pub async fn guard_grpc(State(core): State<Arc<Core>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let admitted = match head.uri.path() {
        path if path.starts_with("/grpc.health.v1.Health/") => Ok(()),
        path => {
            let needed = TokenRole::needed_for(path);
            core.admit(&mut head, needed).await
        }
    };
    match admitted {
        Ok(()) => next.run(Request::from_parts(head, body)).await,
        Err(refusal) => refusal.into_http(),
    }
}

pub async fn guard_pages(State(core): State<Arc<Core>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let only_reads = [Method::GET, Method::HEAD].contains(&head.method);
    let needed = if only_reads {
        TokenRole::Viewer
    } else {
        TokenRole::Submitter
    };
    let Err(refusal) = core.admit(&mut head, Some(needed)).await else {
        return next.run(Request::from_parts(head, body)).await;
    };
    let text = format!("Refused: {}.\n", refusal.message());
    match refusal.code() {
        Code::Unauthenticated => {
            let prompt = [(
                header::WWW_AUTHENTICATE,
                "Basic realm=\"Warpfleet: any name, and a token as the password\"",
            )];
            (
                StatusCode::UNAUTHORIZED,
                prompt,
                text + "Give any name, and a token as the password.\n",
            )
                .into_response()
        }
        Code::PermissionDenied => (StatusCode::FORBIDDEN, text).into_response(),
        Code::ResourceExhausted => (
            StatusCode::TOO_MANY_REQUESTS,
            [(header::RETRY_AFTER, "1")],
            text,
        )
            .into_response(),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, text).into_response(),
    }
}
