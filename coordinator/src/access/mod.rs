//! Who is calling, and what the caller may do.
//!
//! Until the first token is made, the daemon's own user and root may do everything. From then on every
//! call needs a token.

mod admission;
mod caller;
mod peer;
mod rates;
mod tokens;

use std::sync::Arc;

use warpfleet_store::Store;

use self::admission::RefusalCounts;
pub use self::caller::Caller;
pub use self::peer::Peer;
use self::rates::RateLimits;
pub use self::tokens::{NO_SUCH_TOKEN, NewToken};
use crate::role::Role;

pub struct Access {
    store: Arc<Store>,
    role: Role,
    rate_limits: RateLimits,
    pub refusals: RefusalCounts,
}

impl Access {
    pub fn new(store: Arc<Store>, role: Role) -> Self {
        Self {
            store,
            role,
            rate_limits: RateLimits::default(),
            refusals: RefusalCounts::default(),
        }
    }
}
