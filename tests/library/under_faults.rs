//! Taking a classic cluster down, with a mishap on the way.

use crate::classic::stock_cluster;
use crate::faults::{self, Trial};
use crate::support::kubelet;
use crate::support::objects::*;

#[test]
fn classic_cluster() {
    faults::survives(|cluster| {
        cluster.create(node("only").gpus(8));
        stock_cluster(cluster, 3);
        let slow = deployment("tf-ps0", 2).pod_annotation(kubelet::STOP_AFTER, "500ms");
        cluster.create_all([
            slow,
            service("front").set("/spec/selector/app", "tf-ps0"),
            deployment("shop", 1),
            service("shop"),
        ]);
        cluster.wait_for_ready_pods(6);
        Trial::new(cluster.kubectl("tfclean --yes --concurrency 2"))
    });
}
