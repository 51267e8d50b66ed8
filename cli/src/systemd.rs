//! What a daemon tells its service manager, if it has one.

use sd_notify::NotifyState;

pub fn is_logging_to_journal() -> bool {
    std::env::var_os("JOURNAL_STREAM").is_some()
}

/// Says that the daemon is ready, and then feeds the watchdog each time that `sign_of_life` ends. Never ends.
pub async fn attend(sign_of_life: impl AsyncFn()) {
    _ = sd_notify::notify(&[NotifyState::Ready]);
    let Some(limit) = sd_notify::watchdog_enabled() else {
        return std::future::pending().await;
    };
    loop {
        sign_of_life().await;
        _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / 4).await;
    }
}

pub fn say_stopping() {
    _ = sd_notify::notify(&[NotifyState::Stopping]);
}
