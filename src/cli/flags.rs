//! The flags that every plugin shares.

use std::time::Duration;

use anyhow::Result;

use crate::cluster::Cluster;
use crate::cluster::config::ConnectionFlags;
use crate::error::Notice;
use crate::ui::Format;

/// For every command.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Output and limits")]
pub struct CommonFlags {
    /// What to print on stdout
    #[arg(short, long, global = true, value_enum, value_name = "FORMAT", default_value_t)]
    pub output: Format,
    /// Log each request
    #[arg(short, long, global = true, value_name = "LEVEL", alias = "v", num_args = 0..=1, require_equals = true, default_missing_value = "6")]
    pub verbose: Option<u8>,
    /// Stop after this long, such as 90s or 1h30m; 0 means never [default: after a long time with no progress]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// The most requests in flight
    #[arg(long, global = true, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub concurrency: u16,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

/// For commands that change something.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Confirming")]
pub struct ChangeFlags {
    /// Show the plan and stop; =server also sends each write as a dry run
    #[arg(long, value_enum, value_name = "MODE", num_args = 0..=1, require_equals = true, default_value_t, default_missing_value = "client", hide_default_value = true)]
    pub dry_run: DryRun,
    /// Skip the question; it overrides no blocker
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum DryRun {
    #[default]
    None,
    Client,
    Server,
}

/// Parses one name in `--delete-unseen`.
pub fn resource_name(text: &str) -> Result<String, &'static str> {
    let allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.');
    if !text.is_empty() && text.chars().all(allowed) {
        Ok(text.into())
    } else {
        Err("expected a resource in the plural, such as secrets or jobs.batch")
    }
}

/// `-n` and `-A`.
#[derive(clap::Args, Clone, Default)]
pub struct ScopeFlags {
    /// The namespace to look in [default: the context's]
    #[arg(short, long, global = true, value_parser = namespace)]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
}

impl ScopeFlags {
    pub fn is_given(&self) -> bool {
        self.namespace.is_some() || self.all_namespaces
    }

    /// The namespace to look in, or None for all of them.
    pub fn scope<'a>(&'a self, cluster: &'a Cluster) -> Result<Option<&'a str>> {
        // kubectl lets -A win, which would widen a delete that the user meant to narrow.
        if self.all_namespaces && self.namespace.is_some() {
            return Err(Notice::new("--namespace and --all-namespaces exclude each other").usage());
        }
        Ok(if self.all_namespaces { None } else { Some(self.namespace(cluster)) })
    }

    /// The namespace that names without one are in.
    pub fn namespace<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.namespace.as_deref().unwrap_or(&cluster.config().namespace)
    }
}

/// Short enough to add to any clock.
const LONGEST_DURATION: Duration = Duration::from_secs(100 * 366 * 24 * 60 * 60);

/// Parses `90s`, `1h30m`, `7d` or `0`.
pub fn duration(text: &str) -> Result<Duration, String> {
    // humantime reads M as months, which nobody means here.
    let parsed = humantime::parse_duration(&text.to_lowercase());
    let span =
        parsed.map_err(|_| "expected a number with a unit, such as 90s, 10m, 1h30m or 7d")?;
    if span > LONGEST_DURATION { Err("the most is 100 years".into()) } else { Ok(span) }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-');
    let valid = (1..=63).contains(&text.len()) && text.chars().all(allowed);
    if valid {
        Ok(text.into())
    } else {
        Err("a namespace has 1 to 63 lower-case letters, digits and dashes")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_need_a_unit_unless_they_are_zero() {
        let seconds = |text| duration(text).ok().map(|span| span.as_secs());
        let read = ["0", "90s", "1h30m", "1.5h", "7d", "10M"].map(seconds);
        assert_eq!(read, [0, 90, 5400, 5400, 604_800, 600].map(Some));
        assert_eq!(["", "240", "-1s", "soon", "99999999999999999999d"].map(seconds), [None; 5]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn any_text_is_a_duration_that_fits_a_clock_or_a_clear_error(text in r"([0-9]{1,21}|[.\- ]|[smhdwyµİ]|ms|ns|\PC){0,8}") {
            match duration(&text) {
                Ok(span) => prop_assert!(jiff::Timestamp::now().checked_add(span).is_ok()),
                Err(error) => prop_assert!(error.contains("such as 90s") || error.contains("100 years")),
            }
        }

        #[test]
        fn the_parts_of_a_duration_add_up(hours in 0..9999u64, minutes in 0..99u64, seconds in 0..99u64) {
            let sum = Duration::from_secs(hours * 3600 + minutes * 60 + seconds);
            prop_assert_eq!(duration(&format!("{hours}h{minutes}m{seconds}s")), Ok(sum));
        }
    }
}
