//! Waiting for something to become true.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take. Generous, as only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_ok(what, || holds().then_some(()).ok_or_else(|| "it never held".to_owned()));
}

/// Repeats `attempt` until it succeeds. A timeout shows its last error.
#[track_caller]
pub fn until_ok<T>(what: &str, attempt: impl FnMut() -> Result<T, String>) -> T {
    match retry(PATIENCE, attempt) {
        Ok(value) => value,
        Err(last) => panic!("waited {PATIENCE:?} for {what}: {last}"),
    }
}

pub fn retry<T, E>(limit: Duration, mut attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < limit => {
                sleep(
                    (start.elapsed() / 10)
                        .clamp(Duration::from_millis(3), Duration::from_millis(200)),
                );
            }
            outcome => return outcome,
        }
    }
}
