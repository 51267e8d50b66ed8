//! The other end of a connection.

use std::net::SocketAddr;
use std::time::Instant;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::OnceCell;
use warpfleet_proto::{is_own_user_or_root, user_of_client};

use super::Caller;
use super::rates::quota;
use crate::error::{Error, ErrorKind, Result};
use crate::tasks::run_blocking;

const AGENT_CALLS: Quota = quota(5000, 5000);

pub struct Peer {
    pub(super) address: SocketAddr,
    own_address: SocketAddr,
    accepted_at: Instant,
    /// The uid of the peer's process, or why it is unknown. It is looked up at most once.
    user: OnceCell<Result<u32, String>>,
    /// Agents' calls are rate-limited per connection, since a whole fleet may share one token.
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

    /// A fleet without tokens admits only processes of its own user and of root.
    pub(super) async fn require_own_user(&self) -> Result<Caller> {
        let doubt = match self.user.get_or_try_init(|| self.look_up_user()).await? {
            Ok(user) if is_own_user_or_root(*user) => return Ok(Caller::User(*user)),
            Ok(user) => format!("the caller has the uid {user}"),
            Err(error) => format!("the caller's user is unknown ({error})"),
        };
        let message = format!(
            "until this fleet has tokens it admits only its own user and root, and {doubt}; \
             its owner makes a token with `warpfleet token create`"
        );
        Err(Error::new(ErrorKind::Forbidden, message))
    }

    async fn look_up_user(&self) -> Result<Result<u32, String>> {
        let Self {
            address,
            own_address,
            accepted_at,
            ..
        } = *self;
        let user = run_blocking(move || user_of_client(address, own_address, accepted_at)).await?;
        Ok(user.map_err(|error| error.to_string()))
    }
}
