//! How often a caller may call.

use std::net::IpAddr;
use std::num::NonZeroU32;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use warpfleet_model::TokenId;

const CLIENT_CALLS: Quota = quota(500, 2000);
/// Refusals are logged, so a stranger must not be able to cause many.
const REFUSED_CALLS: Quota = quota(10, 100);

pub(super) const fn quota(per_second: u32, burst: u32) -> Quota {
    let per_second = NonZeroU32::new(per_second).expect("a rate is above zero");
    let burst = NonZeroU32::new(burst).expect("a burst is above zero");
    Quota::per_second(per_second).allow_burst(burst)
}

pub(super) struct RateLimits {
    pub by_token: DefaultKeyedRateLimiter<Option<TokenId>>,
    pub refusals_by_address: DefaultKeyedRateLimiter<IpAddr>,
}

impl Default for RateLimits {
    fn default() -> Self {
        Self {
            by_token: RateLimiter::keyed(CLIENT_CALLS),
            refusals_by_address: RateLimiter::keyed(REFUSED_CALLS),
        }
    }
}
