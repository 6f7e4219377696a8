//! When to send a failed request again.

use std::time::Duration;

use http::StatusCode;

use super::ApiError;

/// Long enough for an API server to restart, or for an overload to pass.
const PATIENCE: Duration = Duration::from_secs(90);
/// A dead webhook or aggregated API answers 5xx for ever; an etcd election is over in seconds.
const SERVER_ERROR_RETRIES: u32 = 6;

/// The cache of a new kind is ready within a second or two.
const UNREADY_CACHE_RETRIES: u32 = 3;
/// A server that has just started refuses everyone until it has read its RBAC rules.
const WARM_UP: Duration = Duration::from_secs(10);

/// What is known about one request's tries so far.
pub struct Tries {
    pub failures: u32,
    pub elapsed: Duration,
    pub idempotent: bool,
    /// Whether this server has ever answered us. If not, the address is more likely wrong than busy.
    pub server_known: bool,
    /// The time since any request last lost the server.
    pub since_outage: Option<Duration>,
}

/// How long to wait before the next try, or None to give up.
pub fn delay(error: &ApiError, tries: &Tries) -> Option<Duration> {
    let retry_after = error.refusal().and_then(|refusal| refusal.retry_after);
    let is_warming_up = tries.since_outage.is_some_and(|since| since < WARM_UP);
    let worth_it = match error {
        _ if error.is_denial() || (error.may_have_applied() && !tries.idempotent) => false,
        ApiError::Unreachable { .. } | ApiError::Silent(_) => tries.server_known,
        ApiError::Lost(_) => tries.server_known || tries.failures <= 3,
        ApiError::Refused(refusal) => match refusal.code {
            StatusCode::FORBIDDEN => is_warming_up,
            _ if error.is_cache_unready() => {
                is_warming_up || tries.failures <= UNREADY_CACHE_RETRIES
            }
            StatusCode::TOO_MANY_REQUESTS => error.is_overload(),
            code => {
                code.is_server_error()
                    && (retry_after.is_some() || tries.failures <= SERVER_ERROR_RETRIES)
            }
        },
        ApiError::Malformed(_) | ApiError::Local(_) | ApiError::Stopped => false,
    };
    let delay = retry_after.unwrap_or_default().saturating_add(backoff(tries.failures));
    (worth_it && tries.elapsed.saturating_add(delay) < PATIENCE).then_some(delay)
}

/// Doubles from 0.1 s to 5 s, less up to half at random so that retries spread out.
pub fn backoff(failures: u32) -> Duration {
    let ceiling = Duration::from_millis(50 << failures.clamp(1, 7)).min(Duration::from_secs(5));
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Tries = Tries {
        failures: 1,
        elapsed: Duration::ZERO,
        idempotent: true,
        server_known: true,
        since_outage: None,
    };

    fn answer(code: u16, retry_after: &str, message: &str) -> ApiError {
        let response =
            http::Response::builder().status(code).header("retry-after", retry_after).body(());
        let body = serde_json::json!({"message": message}).to_string();
        ApiError::refused(&response.expect("a response").into_parts().0, body.as_bytes())
    }

    #[test]
    fn retry_after_is_honoured_within_our_patience() {
        assert!(delay(&answer(429, "3", ""), &FIRST).unwrap() >= Duration::from_secs(3));
        assert_eq!(delay(&answer(429, "18446744073709551615", ""), &FIRST), None);
    }

    #[test]
    fn a_write_that_may_have_happened_is_not_repeated_blindly() {
        let once = Tries { idempotent: false, ..FIRST };
        for error in
            [answer(500, "", ""), ApiError::Lost("reset".into()), ApiError::Silent(Duration::ZERO)]
        {
            assert!(delay(&error, &FIRST).is_some() && delay(&error, &once).is_none(), "{error}");
        }
        assert!(delay(&answer(429, "", "too many requests"), &once).is_some());
    }

    #[test]
    fn final_answers_are_not_retried() {
        let budget =
            answer(429, "10", "Cannot evict pod as it would violate the pod's disruption budget.");
        for error in [budget, answer(403, "", ""), answer(404, "", ""), answer(409, "", "")] {
            assert_eq!(delay(&error, &FIRST), None, "{error}");
        }
        assert_eq!(delay(&answer(503, "", ""), &Tries { failures: 7, ..FIRST }), None);
    }

    #[test]
    fn a_webhooks_denial_is_final_and_no_overload_whatever_its_code() {
        for code in [401, 403, 429, 500] {
            let denial = answer(code, "1", "admission webhook \"a.b\" denied the request: later");
            assert!(denial.is_denial() && !denial.is_overload() && !denial.may_have_applied());
            assert_eq!(delay(&denial, &FIRST), None);
        }
    }

    #[test]
    fn a_cache_that_stays_unready_is_given_up_and_is_no_overload() {
        let unready = answer(429, "1", "storage is (re)initializing: conversion webhook failed");
        assert!(!unready.is_overload() && delay(&unready, &FIRST).is_some());
        assert_eq!(delay(&unready, &Tries { failures: 4, ..FIRST }), None);
    }

    #[test]
    fn a_403_is_doubted_only_just_after_an_outage() {
        let after = |seconds| Tries { since_outage: Some(Duration::from_secs(seconds)), ..FIRST };
        assert!(delay(&answer(403, "", ""), &after(2)).is_some());
        assert_eq!(delay(&answer(403, "", ""), &after(11)), None);
    }

    #[test]
    fn a_wrong_address_fails_at_once_but_a_restart_is_awaited() {
        let down = ApiError::Unreachable { server: String::new(), cause: String::new() };
        assert_eq!(delay(&down, &Tries { server_known: false, ..FIRST }), None);
        assert!(delay(&down, &Tries { failures: 12, ..FIRST }).is_some());
    }
}
