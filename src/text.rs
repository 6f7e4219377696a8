//! Wording that plans, errors and tables share.

use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

/// `1 pod`, `2 pods`, `2 NetworkPolicies`.
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 || noun.ends_with("ts") {
        return format!("{number} {noun}");
    }
    match noun.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{number} {stem}ies"),
        _ if noun.ends_with('s') => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}

/// `a, b, c and 7 more`.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(3).join(", ");
    match items.count() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}

/// A duration in its two largest units: `45s`, `3m20s`, `5h`, `2d3h`.
pub fn duration(span: Duration) -> String {
    let seconds = span.as_secs();
    let units = [
        (seconds / 86_400, 'd'),
        (seconds / 3600 % 24, 'h'),
        (seconds / 60 % 60, 'm'),
        (seconds % 60, 's'),
    ];
    let largest = units.into_iter().skip_while(|(amount, _)| *amount == 0).take(2);
    let text = largest
        .filter(|(amount, _)| *amount > 0)
        .map(|(amount, unit)| format!("{amount}{unit}"))
        .join("");
    if text.is_empty() { "0s".into() } else { text }
}

/// The time since `then`, as a table shows it.
pub fn age(then: Option<Timestamp>, now: Timestamp) -> String {
    then.map_or("<unknown>".into(), |then| {
        duration(now.duration_since(then).try_into().unwrap_or_default())
    })
}

/// The candidate that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored =
        candidates.into_iter().map(|candidate| (strsim::jaro_winkler(typed, candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// The name of our journal or lock for `target`, which may be any text. Stored journals have it.
pub fn object_name(plugin: &str, target: &str) -> String {
    let words = target
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let readable: String = words.flat_map(|word| word.chars().chain(['-'])).take(60).collect();
    let mut checksum = flate2::Crc::new();
    checksum.update(target.as_bytes());
    format!("teardown-{plugin}-{}{:08x}", readable.to_lowercase(), checksum.sum())
}

/// One word of a command that the user may paste into a shell.
pub fn shell_word(word: &str) -> String {
    shell_words::quote(word).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_use_the_right_plural() {
        let plurals =
            ["pod", "NetworkPolicy", "Gateway", "Ingress", "Endpoints"].map(|noun| count(2, noun));
        assert_eq!(
            plurals,
            ["2 pods", "2 NetworkPolicies", "2 Gateways", "2 Ingresses", "2 Endpoints"]
        );
        assert_eq!(count(1, "pod"), "1 pod");
    }

    #[test]
    fn durations_keep_two_units() {
        let shown =
            [0, 45, 200, 18_005, 183_900].map(|seconds| duration(Duration::from_secs(seconds)));
        assert_eq!(shown, ["0s", "45s", "3m20s", "5h", "2d3h"]);
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(nearest("mnsit", ["resnet", "mnist"]), Some("mnist"));
        assert_eq!(nearest("bert", ["mnist"]), None);
    }
}
