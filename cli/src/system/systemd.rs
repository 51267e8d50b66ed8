//! What a daemon tells its service manager, if it has one.

use sd_notify::NotifyState;

pub fn is_logging_to_journal() -> bool {
    std::env::var_os("JOURNAL_STREAM").is_some()
}

/// Says that the daemon is ready, and then feeds the watchdog each time that `health_check` returns.
///
/// This function never returns.
pub async fn report_health(health_check: impl AsyncFn()) {
    _ = sd_notify::notify(&[NotifyState::Ready]);
    let Some(timeout) = sd_notify::watchdog_enabled() else {
        return std::future::pending().await;
    };
    loop {
        health_check().await;
        _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(timeout / 4).await;
    }
}

pub fn say_stopping() {
    _ = sd_notify::notify(&[NotifyState::Stopping]);
}
