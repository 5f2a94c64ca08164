//! Runs slow or blocking work on other threads. Every session shares the daemon's own thread, so
//! nothing on it may wait for a disk, a mount or another process, or run a client's regex.

use std::fmt::Display;
use std::time::Duration;

use cleat_proto::v2::Refusal;
use tokio::sync::oneshot;

use super::refusals::internal_fault;

/// A thread that is stuck on a hung mount never comes back, so the pool needs room for many.
pub const MOST_THREADS: usize = 16_384;

/// How long a file system gets to answer.
const LOOKUP_LIMIT: Duration = Duration::from_secs(5);

/// Runs `work` on another thread. It fails only if `work` panics.
pub async fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let (done, result) = oneshot::channel();
    // With one boxed type for all work, tokio's task code is in the program once.
    let job: Box<dyn FnOnce() + Send> = Box::new(move || drop(done.send(work())));
    tokio::task::spawn_blocking(job);
    result.await.map_err(|_| internal_fault())
}

/// As [`run`] if `is_slow`. Otherwise `work` runs here, which saves two thread switches.
pub async fn run_if<T: Send + 'static>(
    is_slow: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    if is_slow { run(work).await } else { Ok(work()) }
}

/// Runs `work` on another thread, and stops waiting for it after `limit`.
pub async fn run_within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    tokio::time::timeout(limit, run(work)).await.ok()?.ok()
}

/// Runs `work`, which looks up paths, and refuses the call if that hangs. `paths` names them.
pub async fn look_up<T: Send + 'static>(
    paths: impl Display,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    tokio::time::timeout(LOOKUP_LIMIT, run(work)).await.unwrap_or_else(|_| {
        Err(Refusal::Other(format!(
            "Nothing was done: the file system did not answer within {} s for {paths}. A mount \
             may be hung.",
            LOOKUP_LIMIT.as_secs()
        )))
    })
}
