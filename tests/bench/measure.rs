//! Takes one measurement, and prints the median of several as a row.

use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::Scale;
use crate::support::{Cluster, tools};

/// Only `wait4` gives one child's peak memory, and Rust has no safe way to call it.
const TIMER: &str = "
import json, os, subprocess, sys, time
start = time.monotonic()
child = subprocess.Popen(['bash', '-c', sys.argv[1]], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(json.dumps({'seconds': time.monotonic() - start, 'cpu': usage.ru_utime + usage.ru_stime, 'kilobytes': usage.ru_maxrss}))
sys.exit(os.waitstatus_to_exitcode(status))
";

pub fn plugin_in(line: &str) -> Option<&'static str> {
    ["kubectl tfclean", "kubectl nodegroup", "kubectl uninstall"]
        .into_iter()
        .find(|it| line.contains(it))
}

#[derive(Default, Deserialize)]
pub struct Cost {
    pub seconds: f64,
    cpu: Option<f64>,
    kilobytes: Option<u64>,
}

impl Cost {
    /// `line` is for bash, and must succeed. A plugin runs by itself, so that the CPU and the memory
    /// are its own, and is then charged the time that kubectl takes to start it.
    pub fn of_command(cluster: &Cluster, url: &str, line: &str) -> Self {
        let Some(plugin) = plugin_in(line) else { return Self::of_process(cluster, url, line) };
        let seconds = |line: String| Self::of_process(cluster, url, &line).seconds;
        let binary = plugin.replace(' ', "-");
        let start = seconds(format!("{plugin} --help")) - seconds(format!("{binary} --help"));
        let cost = Self::of_process(cluster, url, &line.replace(plugin, &binary));
        Self { seconds: cost.seconds + start, ..cost }
    }

    fn of_process(cluster: &Cluster, url: &str, line: &str) -> Self {
        let timer = cluster.command(tools::python(), "-c").args([TIMER, line]).server(url);
        serde_json::from_value(timer.deadline(Duration::from_secs(1800)).succeeds().json())
            .expect("the timer's figures")
    }

    pub fn of(work: impl FnOnce()) -> Self {
        let started = Instant::now();
        work();
        Self { seconds: started.elapsed().as_secs_f64(), ..Self::default() }
    }
}

pub struct Sample {
    cost: Cost,
    requests: usize,
    server_cpu: Duration,
}

impl Sample {
    pub fn take(cluster: &Cluster, work: impl FnOnce() -> Cost) -> Self {
        cluster.forget_requests();
        let before = cluster.api_server_cpu();
        let cost = work();
        Self {
            cost,
            server_cpu: cluster.api_server_cpu() - before,
            requests: cluster.requests().len(),
        }
    }
}

pub fn print_header() {
    println!(
        "| Scenario | Scale | RTT | Command | Seconds | Range | Requests | Peak MB | CPU s | Server CPU s |"
    );
    println!("|---|--:|--:|---|--:|--:|--:|--:|--:|--:|");
}

pub fn print_row(
    scenario: &str,
    scale: Scale,
    round_trip: Duration,
    entrant: &str,
    mut samples: Vec<Sample>,
) {
    samples.sort_by(|a, b| a.cost.seconds.total_cmp(&b.cost.seconds));
    let seconds = |index: usize| samples[index].cost.seconds;
    let Sample { cost, requests, server_cpu } = &samples[samples.len() / 2];
    println!(
        "| {scenario} | {} | {} | {} | {:.2} | {:.2}–{:.2} | {requests} | {} | {} | {:.2} |",
        scale.0,
        round_trip.as_millis(),
        entrant.replace('|', "\\|"),
        cost.seconds,
        seconds(0),
        seconds(samples.len() - 1),
        cost.kilobytes.map_or(String::new(), |kilobytes| (kilobytes / 1024).to_string()),
        cost.cpu.map_or(String::new(), |cpu| format!("{cpu:.3}")),
        server_cpu.as_secs_f64(),
    );
}
