//! The upkeep of the database: it receives uploads, frees what has expired, and is checked for damage.

mod blobs;
mod retention;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

use warpfleet_store::Store;

pub use self::blobs::{Download, missing_blobs};
pub use self::retention::{Retention, expire_periodically};
pub use self::uploads::Upload;

const DAMAGE_CHECK_INTERVAL: Duration = Duration::from_hours(24);

/// Never returns.
pub async fn check_for_damage_daily(store: Arc<Store>) {
    loop {
        store.look_for_damage().await;
        tokio::time::sleep(DAMAGE_CHECK_INTERVAL).await;
    }
}
