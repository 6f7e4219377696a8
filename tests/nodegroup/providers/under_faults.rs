//! The commands that change machines, with a mishap on the way, on the providers other than AWS.

use serde_json::json;

use super::Platform;
use crate::faults::{self, Trial};
use crate::nodegroup::under_faults::{DEADLINE, both_apps_stay_up, start_apps};

/// The apps run on `old-1`, which is cordoned so that `scale` picks it.
fn survives<P: Platform>(arguments: &str) {
    faults::survives(|cluster| {
        let platform = P::start(cluster);
        platform.add_group("old", [1, 0, 3]);
        start_apps(cluster);
        platform.autoscale("old", 2);
        cluster.patch("Node", "old-1", json!({"spec": {"unschedulable": true}}));
        let command = cluster.kubectl(&format!("nodegroup {arguments} --ignore-not-found --yes"));
        Trial::new(platform.aim(command).deadline(DEADLINE))
            .throughout(both_apps_stay_up)
            .also_comparing(move || {
                vec![format!("{:?} {:?}", platform.size("old"), platform.machines("old"))]
            })
    });
}

macro_rules! scenarios {
    ($name:ident, $platform:ty) => {
        mod $name {
            #[test]
            fn delete() {
                super::survives::<$platform>("delete old");
            }

            #[test]
            fn scale() {
                super::survives::<$platform>("scale old --nodes 1");
            }

            #[test]
            fn remove_node() {
                super::survives::<$platform>("remove-node old-1");
            }
        }
    };
}

scenarios!(karpenter, crate::nodegroup::controllers::Karpenter);
scenarios!(capi, crate::nodegroup::controllers::Deployments);
#[cfg(feature = "gcp")]
scenarios!(gce, crate::nodegroup::gcp::Zonal);
#[cfg(feature = "gcp")]
scenarios!(gke, crate::nodegroup::gcp::Gke);
