//! Runs work on a task of its own.

use warpfleet_store::StoreError;

use crate::error::{Error, ErrorKind};

/// Keeps a long computation or a blocking call off the async runtime.
///
/// Fails only if the work panics, or if the runtime is shutting down.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, StoreError> {
    let task = tokio::task::spawn_blocking(work);
    task.await
        .map_err(|error| StoreError::Failed(error.to_string()))
}

/// Finishes the work even if the caller is dropped.
///
/// A request's handler is dropped when its client hangs up. That must not happen between a commit and
/// the moment when the scheduler hears of it.
pub async fn run_to_completion<T, E>(
    work: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Result<T, E>
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    let task = tokio::spawn(work);
    task.await
        .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?
}
