//! Who may do what. Until the first token is made, everybody may do everything.

mod roles;

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt};
pub use roles::TokenRole;
use tonic::{Code, Status};

use crate::coordinator::Core;
use crate::store::tokens::{self, TokenId};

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
        Self { by_token: RateLimiter::keyed(CLIENT_CALLS), refused: RateLimiter::keyed(REFUSED_CALLS) }
    }
}

impl Rates {
    pub fn forget_the_quiet(&self) {
        self.refused.retain_recent();
    }
}

/// The other end of a connection. Agents are limited by this, since a fleet may share one token.
pub struct Peer {
    address: IpAddr,
    agent_calls: DefaultDirectRateLimiter,
}

impl Peer {
    pub fn new(address: IpAddr) -> Self {
        Self { address, agent_calls: RateLimiter::direct(AGENT_CALLS) }
    }
}

/// The token of a call that was let in. None if the fleet has no tokens, or if the coordinator acts by itself.
#[derive(Clone, Copy, Default)]
pub struct Caller(pub Option<TokenId>);

impl Caller {
    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        request.extensions().get().copied().unwrap_or_default()
    }
}

pub fn hash(secret: &str) -> [u8; 32] {
    blake3::hash(secret.as_bytes()).into()
}

/// A browser sends it as the password.
fn presented(headers: &HeaderMap) -> Option<[u8; 32]> {
    let bearer = headers.typed_get::<Authorization<Bearer>>().map(|it| hash(it.token()));
    bearer.or_else(|| headers.typed_get::<Authorization<Basic>>().map(|it| hash(it.password().trim())))
}

impl Core {
    /// The file is asked each time, so a revocation holds at once, whichever process made it.
    fn identify(&self, headers: &HeaderMap, needed: Option<TokenRole>) -> Result<Caller, Status> {
        let hash = presented(headers);
        let found =
            hash.map(|hash| self.store.glance(|connection| tokens::find_valid(connection, hash))).transpose()?;
        let Some((token, role)) = found.flatten() else {
            return match (self.store.glance(tokens::any)?, hash) {
                (false, _) => Ok(Caller(None)),
                (true, None) => Err(Status::unauthenticated("this fleet needs a token")),
                (true, Some(_)) => Err(Status::unauthenticated("the token is unknown, or was revoked")),
            };
        };
        match needed.filter(|&needed| !role.parse().is_ok_and(|own: TokenRole| own.includes(needed))) {
            Some(needed) => {
                Err(Status::permission_denied(format!("this takes the role {needed}, and the token's is {role}")))
            }
            None => Ok(Caller(Some(token))),
        }
    }

    /// With no role needed, any valid token will do.
    fn admit(&self, request: &mut Request, needed: Option<TokenRole>) -> Result<(), Status> {
        let peer: &Arc<Peer> = request.extensions().get().ok_or_else(|| Status::internal("the call has no peer"))?;
        let too_many = || Status::resource_exhausted("too many calls; try again in a second");
        let caller = self.identify(request.headers(), needed).and_then(|caller| {
            let is_within_rate = match needed {
                Some(TokenRole::Agent) => peer.agent_calls.check().is_ok(),
                _ => self.rates.by_token.check_key(&caller.0).is_ok(),
            };
            if is_within_rate { Ok(caller) } else { Err(too_many()) }
        });
        let refusal = match caller {
            Ok(caller) => {
                request.extensions_mut().insert(caller);
                return Ok(());
            }
            Err(refusal) if refusal.code() == Code::ResourceExhausted => refusal,
            Err(_) if self.rates.refused.check_key(&peer.address).is_err() => too_many(),
            Err(refusal) => {
                tracing::warn!(from = %peer.address, why = refusal.message(), "refused a call");
                refusal
            }
        };
        self.counters.count_refusal(refusal.code());
        Err(refusal)
    }

    pub fn admit_programs(&self, Caller(token): Caller) -> Result<(), Status> {
        match token
            .map(|token| self.store.glance(|connection| tokens::allows_programs(connection, token)))
            .transpose()?
        {
            Some(false) => Err(Status::permission_denied(
                "this token may not run programs; `warpfleet token create --allow-programs` makes one that may",
            )),
            _ => Ok(()),
        }
    }

    /// For a call that has waited.
    pub fn is_still_admitted(&self, Caller(token): Caller) -> bool {
        match token {
            Some(_) => self.valid_token_name(token).is_ok_and(|name| name.is_some()),
            None => !self.is_daemon() || self.store.glance(tokens::any).is_ok_and(|any| !any),
        }
    }

    pub fn valid_token_name(&self, token: Option<TokenId>) -> Result<Option<String>, Status> {
        let name = token.map(|token| self.store.glance(|connection| tokens::name_if_valid(connection, token)));
        Ok(name.transpose()?.flatten())
    }
}

/// It answers before any of the body is read.
pub async fn guard_grpc(State(core): State<Arc<Core>>, mut request: Request, next: Next) -> Response {
    let admitted = match request.uri().path() {
        path if path.starts_with("/grpc.health.v1.Health/") => Ok(()),
        path => {
            let needed = TokenRole::needed_for(path);
            core.admit(&mut request, needed)
        }
    };
    match admitted {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_http(),
    }
}

pub async fn guard_pages(State(core): State<Arc<Core>>, mut request: Request, next: Next) -> Response {
    let only_reads = [Method::GET, Method::HEAD].contains(request.method());
    let Err(refusal) =
        core.admit(&mut request, Some(if only_reads { TokenRole::Viewer } else { TokenRole::Submitter }))
    else {
        return next.run(request).await;
    };
    let text = format!("Refused: {}.\n", refusal.message());
    match refusal.code() {
        Code::Unauthenticated => {
            let prompt =
                [(header::WWW_AUTHENTICATE, "Basic realm=\"Warpfleet: any name, and a token as the password\"")];
            (StatusCode::UNAUTHORIZED, prompt, text + "Give any name, and a token as the password.\n").into_response()
        }
        Code::PermissionDenied => (StatusCode::FORBIDDEN, text).into_response(),
        Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], text).into_response(),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, text).into_response(),
    }
}
