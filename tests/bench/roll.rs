//! Replaces every machine of a real Cluster API MachineDeployment, whose machines boot slowly.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::Duration;

use itertools::Itertools;

use crate::latency::Link;
use crate::measure::{self, Cost, Sample};
use crate::support::api::{Api, is_ready};
use crate::support::controllers::{self, capi};
use crate::support::objects::{deployment, pdb};
use crate::support::{Cluster, kubelet, wait};
use crate::{Entrant, Options, Scale};

pub const NAME: &str = "roll";
const BOOT: Duration = Duration::from_secs(10);
const REPLICAS: usize = 8;

const USUAL_SCRIPT: &str = r#"set -e
size=$(kubectl get machinedeployment old -o jsonpath={.spec.replicas})
for pair in $(kubectl get machines -o jsonpath='{range .items[*]}{.metadata.name},{.status.nodeRef.name} {end}'); do
  kubectl scale machinedeployment old --replicas $((size + 1))
  until [ "$(kubectl get nodes --no-headers | grep -c ' Ready ')" -gt "$size" ]; do sleep 1; done
  kubectl drain "${pair#*,}" --ignore-daemonsets
  kubectl annotate machine "${pair%,*}" cluster.x-k8s.io/delete-machine=true
  kubectl scale machinedeployment old --replicas "$size"
  until [ "$(kubectl get machines --no-headers | wc -l)" = "$size" ]; do sleep 1; done
done
"#;

pub fn run(scale: Scale, options: &Options) {
    if !controllers::can_run() {
        return eprintln!("Left out {NAME}: run it as root, through tests/only-loopback.");
    }
    let entrants = [
        (Entrant::Plugin, "kubectl nodegroup roll old --yes"),
        (Entrant::SlowPeer, "bash one-by-one.sh"),
    ];
    let lines = entrants.iter().filter(|(who, _)| options.only.contains(who)).map(|(_, line)| line);
    for (round_trip, line) in options.round_trips().cartesian_product(lines) {
        let samples = (0..options.runs).map(|_| sample(scale, round_trip, line)).collect();
        measure::print_row(NAME, scale, round_trip, &format!("`{line}`"), samples);
    }
}

fn sample(scale: Scale, round_trip: Duration, line: &str) -> Sample {
    let (cluster, size, apps) = (Cluster::fresh(), scale.of(20), scale.of(10));
    let controller = capi::start(&cluster, cluster.api());
    cluster.create(capi::machine_deployment(&cluster, "old", size));
    wait::until("the machines", || {
        let machines = cluster.list("Machine");
        machines.iter().filter(|it| it["status"]["phase"] == "Running").count() == size
    });
    controller.fleet().boot_time = BOOT;
    cluster.create_all((0..apps).map(|app| format!("app-{app}")).flat_map(|name| {
        let app = deployment(&name, REPLICAS as u32).pod_annotation(kubelet::STOP_AFTER, "1s");
        [app.pod_annotation(kubelet::READY_AFTER, "500ms"), pdb(&name, "maxUnavailable", 1)]
    }));
    cluster.wait_for_ready_pods(apps * REPLICAS);
    cluster.home().write("one-by-one.sh", USUAL_SCRIPT);
    let (old, link) = (cluster.names("Node"), Link::to(cluster.port(), round_trip));

    let (api, is_over) = (cluster.api(), AtomicBool::new(false));
    let sample = thread::scope(|scope| {
        scope.spawn(|| keeps_budgets(&api, apps, &is_over));
        let _stop = Over(&is_over);
        Sample::take(&cluster, || Cost::of_command(&cluster, &link.url(), line))
    });
    let new = cluster.names("Node");
    assert!(new.len() == size && new.iter().all(|node| !old.contains(node)), "{new:?}");
    sample
}

/// Ends the watch over the budgets, even if the entrant fails.
struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn keeps_budgets(api: &Api, apps: usize, is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        let pods = api.list("Pod");
        let serving = pods
            .iter()
            .filter(|pod| is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null());
        let counts = serving.counts_by(|pod| pod["metadata"]["labels"]["app"].to_string());
        let holds = counts.len() == apps && counts.values().all(|&count| count >= REPLICAS - 1);
        assert!(holds, "an app fell below its budget: {counts:?}");
        sleep(Duration::from_millis(250));
    }
}
