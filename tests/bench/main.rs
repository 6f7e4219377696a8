//! Times the plugins beside their peers and a bare client, on a real control plane.

mod bare;
mod latency;
mod measure;
mod races;
mod reads;
mod roll;
#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use clap::Parser;
use globset::Glob;

#[derive(Parser)]
pub struct Options {
    /// Only these scenarios, such as helm or 'drain*'
    names: Vec<Glob>,
    /// Round-trip times to add, in milliseconds
    #[arg(long, value_delimiter = ',', default_value = "0,20,100")]
    rtt: Vec<u64>,
    /// Sizes, as multiples of each scenario's usual one
    #[arg(long, value_delimiter = ',', default_value = "0.1,1")]
    scale: Vec<f64>,
    /// The median of this many runs is shown
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Who runs
    #[arg(long, value_delimiter = ',', default_value = "plugin,bare,peer,slow-peer")]
    only: Vec<Entrant>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Entrant {
    Plugin,
    Bare,
    Peer,
    /// A peer that may take a minute or more
    SlowPeer,
}

impl Options {
    fn wants(&self, scenario: &str) -> bool {
        self.names.is_empty()
            || self.names.iter().any(|name| name.compile_matcher().is_match(scenario))
    }

    fn round_trips(&self) -> impl Iterator<Item = Duration> {
        self.rtt.iter().copied().map(Duration::from_millis)
    }
}

/// How many of something a scenario has at this scale.
#[derive(Clone, Copy)]
pub struct Scale(f64);

impl Scale {
    fn of(self, usual: usize) -> usize {
        ((usual as f64 * self.0).round() as usize).max(1)
    }
}

fn main() {
    let options = Options::parse();
    measure::print_header();
    for scale in options.scale.iter().copied().map(Scale) {
        races::ALL
            .iter()
            .filter(|race| options.wants(race.name))
            .for_each(|race| race.run(scale, &options));
        reads::ALL
            .iter()
            .filter(|reads| options.wants(reads.name))
            .for_each(|reads| reads.run(scale, &options));
        if options.wants(roll::NAME) {
            roll::run(scale, &options);
        }
    }
}
