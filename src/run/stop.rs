//! Why and when a command ends early.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::error::{Exit, Notice};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Interrupt,
    Terminate,
    Timeout(Duration),
    Idle(Duration),
    LockLost,
}

impl StopCause {
    pub fn exit(self) -> Exit {
        match self {
            Self::Interrupt => Exit::Interrupted,
            Self::Terminate => Exit::Terminated,
            Self::Timeout(_) | Self::Idle(_) | Self::LockLost => Exit::Failed,
        }
    }

    pub fn message(self) -> String {
        match self {
            Self::Interrupt => "interrupted".into(),
            Self::Terminate => "terminated".into(),
            Self::LockLost => "another run has taken over".into(),
            Self::Timeout(limit) => format!("timed out after {}", text::duration(limit)),
            Self::Idle(limit) => format!("no progress for {}", text::duration(limit)),
        }
    }
}

#[derive(Clone, Default)]
pub struct Stop {
    cause: Arc<OnceLock<StopCause>>,
    requested: CancellationToken,
    aborted: CancellationToken,
}

impl Stop {
    /// Requests in flight finish and clean-up steps run. The first cause is the one reported.
    pub fn request(&self, cause: StopCause) {
        self.cause.get_or_init(|| cause);
        self.requested.cancel();
    }

    /// Gives up on those too.
    pub fn abort(&self) {
        self.aborted.cancel();
    }

    pub fn cause(&self) -> Option<StopCause> {
        self.cause.get().copied()
    }

    /// For work that changes nothing, and so can be dropped at any point.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        let finished = self.requested.run_until_cancelled(work).await;
        finished.ok_or_else(|| {
            let cause = self.cause().unwrap_or(StopCause::Interrupt);
            Notice::new(format!("{}; nothing was changed", cause.message())).exit(cause.exit())
        })
    }

    pub(crate) async fn unless_aborted(&self, work: impl Future) {
        self.aborted.run_until_cancelled(work).await;
    }

    pub(super) fn token(&self) -> CancellationToken {
        self.requested.clone()
    }

    pub(super) async fn aborted(&self) {
        self.aborted.cancelled().await;
    }
}
