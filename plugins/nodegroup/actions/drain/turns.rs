//! Drains take turns. No server enforces our own pacing, so two at once could each take half of an app.

use jiff::{SignedDuration, Timestamp};
use teardown::Step;
use teardown::plan::Lock;
use teardown::run::Turn;

use crate::model::journal;

/// By then the other drain's watch has shown what we did.
const IDLE: SignedDuration = SignedDuration::from_secs(1);
/// Long enough for a drain that waits to notice.
const OTHERS_FIRST: SignedDuration = SignedDuration::from_millis(500);

const REASON: &str = "so that two drains keep the pacing of one";

pub fn lock() -> Lock {
    journal::lock("pacing")
}

#[derive(Clone, Copy, Default)]
pub enum Turns {
    /// The first turn is taken beside the cordons, where it costs no time.
    #[default]
    New,
    Taking,
    Held {
        used: Timestamp,
    },
    Releasing,
    Free {
        since: Timestamp,
    },
}

impl Turns {
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Held { .. })
    }

    pub fn next(&mut self, is_needed: bool, now: Timestamp) -> Option<Step> {
        match *self {
            Self::Held { .. } if is_needed => *self = Self::Held { used: now },
            Self::Held { used } if now.duration_since(used) >= IDLE => return self.give_back(),
            Self::Free { since } if is_needed && now.duration_since(since) >= OTHERS_FIRST => {
                return Some(self.take());
            }
            Self::New => return Some(self.take()),
            _ => {}
        }
        None
    }

    fn take(&mut self) -> Step {
        *self = Self::Taking;
        Turn::Take(lock()).step(REASON)
    }

    pub fn give_back(&mut self) -> Option<Step> {
        self.is_ours().then(|| {
            *self = Self::Releasing;
            Turn::Release(lock()).step(REASON)
        })
    }

    pub fn is_free(self) -> bool {
        matches!(self, Self::Free { .. })
    }

    pub fn ended(&mut self, now: Timestamp) {
        *self = if matches!(self, Self::Taking) {
            Self::Held { used: now }
        } else {
            Self::Free { since: now }
        };
    }
}
