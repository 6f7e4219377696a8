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
        let (next, turn) = match *self {
            Self::Held { .. } if is_needed => (Self::Held { used: now }, None),
            Self::Held { used } if now.duration_since(used) >= IDLE => {
                (Self::Releasing, Some(Turn::Release(lock())))
            }
            Self::Free { since } if is_needed && now.duration_since(since) >= OTHERS_FIRST => {
                (Self::Taking, Some(Turn::Take(lock())))
            }
            Self::New => (Self::Taking, Some(Turn::Take(lock()))),
            same => (same, None),
        };
        *self = next;
        turn.map(|turn| turn.step("so that two drains keep the pacing of one"))
    }

    pub fn ended(&mut self, now: Timestamp) {
        *self = if matches!(self, Self::Taking) {
            Self::Held { used: now }
        } else {
            Self::Free { since: now }
        };
    }
}
