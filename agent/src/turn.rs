//! Makes the agents on one host take turns on a GPU, and at what needs its processors alone.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

/// Every user may write here, and unlike /tmp it is not private to a systemd service.
const FOLDER: &str = "/dev/shm";
const POLL: Duration = Duration::from_millis(2);
const SILENT_WAIT: Duration = Duration::from_secs(10);

/// In the place of a UUID.
pub const PROCESSORS: &str = "host";

/// The turn lasts until the file is dropped.
pub async fn wait_for_turn(uuid: &str) -> io::Result<File> {
    let mut turn = std::pin::pin!(wait_in(Path::new(FOLDER), uuid));
    if let Ok(turn) = tokio::time::timeout(SILENT_WAIT, &mut turn).await {
        return turn;
    }
    let what = if uuid == PROCESSORS {
        "another build or program on this machine"
    } else {
        "another cell on the same GPU"
    };
    tracing::info!("waiting for {what}");
    turn.await
}

/// Whoever is next holds the gate while it waits, so a busy agent cannot take its turn again and again.
async fn wait_in(folder: &Path, uuid: &str) -> io::Result<File> {
    let _gate = lock(&folder.join(format!("warpfleet-{uuid}.gate"))).await?;
    lock(&folder.join(format!("warpfleet-{uuid}.lock"))).await
}

async fn lock(path: &Path) -> io::Result<File> {
    // Another user's file can be locked as long as it can be read, but not opened for creating.
    let file = match File::create_new(path) {
        Ok(file) => file
            .set_permissions(Permissions::from_mode(0o444))
            .map(|()| file)?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => File::open(path)?,
        Err(error) => return Err(error),
    };
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    #[tokio::test]
    async fn turns_on_one_gpu_go_in_order_and_leave_other_gpus_free() {
        let folder = tempfile::tempdir().unwrap();
        let context = &mut Context::from_waker(Waker::noop());
        let first = wait_in(folder.path(), "a").await.unwrap();
        let mut second = pin!(wait_in(folder.path(), "a"));
        assert!(second.as_mut().poll(context).is_pending());
        wait_in(folder.path(), "b").await.unwrap();

        drop(first);
        let mut first_again = pin!(wait_in(folder.path(), "a"));
        assert!(first_again.as_mut().poll(context).is_pending());
        drop(second.await.unwrap());
        first_again.await.unwrap();
    }
}
