//! A deletion that does not go through loses no setting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::Value;

use super::fake::Mishap;
use super::{Gke, Google, Regional, Zonal};
use crate::nodegroup::providers::{Platform, Scene};
use crate::support::objects::deployment;
use crate::support::relay::{Fault, Relay, Request};
use crate::support::running::Running;
use crate::support::wait;

fn autoscaler<const KIND: usize>(scene: &Scene<Google<KIND>>) -> Option<Value> {
    scene.platform.fake.service().project.migs["old"].autoscaler.clone()
}

fn put_behind_a_load_balancer<const KIND: usize>(platform: &Google<KIND>) {
    platform.fake.change(|it| it.migs_of("old").for_each(|(_, mig)| mig.backend_of = Some("shop")));
}

/// Starts `delete old`, and returns once it has sent a request that gets `fault`.
fn delete_until<P: Platform>(
    scene: &Scene<P>,
    matches: fn(&Request) -> bool,
    fault: Fault,
) -> (Running, Relay) {
    let (cloud, reached) =
        (scene.platform.cloud().expect("a cloud"), Arc::new(AtomicBool::new(false)));
    let seen = reached.clone();
    let relay = Relay::start(&cloud.url, move |request| {
        seen.fetch_or(matches(request), SeqCst);
        if matches(request) { fault.clone() } else { Fault::Pass }
    });
    let running = (cloud.aim)(scene.nodegroup("delete old --yes"), &relay.url()).spawn();
    wait::until("the request", || reached.load(SeqCst));
    (running, relay)
}

fn deletes_the_group(request: &Request) -> bool {
    request.is("DELETE", "/instanceGroupManagers/") || request.is("DELETE", "/nodePools/")
}

#[test]
fn a_backend_of_a_load_balancer_is_refused_before_the_drain() {
    fn refused<const KIND: usize>() {
        let scene = Scene::<Google<KIND>>::with_old([1, 0, 4]);
        scene.platform.add_group("other", [1, 0, 4]);
        put_behind_a_load_balancer(&scene.platform);

        scene.nodegroup("delete old --yes").run().exits(3).stderr_has("old is a backend of shop");
        scene.nodegroup("delete other --dry-run").succeeds();

        assert!(scene.cluster.writes().is_empty() && scene.platform.can_launch("old"));
    }
    refused::<0>();
    refused::<2>();
}

#[test]
fn the_autoscaler_comes_back_when_the_deletion_is_refused() {
    let scene = Scene::<Regional>::with_old([1, 1, 4]);
    let before = autoscaler(&scene);
    put_behind_a_load_balancer(&scene.platform);
    let method = "backendServices.aggregatedList";
    scene.platform.fake.suffer(Mishap { method, refusal: (403, "Denied"), applied: false });

    let failed = scene.nodegroup("delete old --yes").run().exits(1);

    failed.stderr_has("cannot check whether").stderr_has("being used by a backend service");
    assert_eq!(scene.platform.fake.calls("autoscalers.delete").len(), 1);
    assert_eq!(autoscaler(&scene), before);
}

#[test]
fn the_autoscaler_comes_back_after_an_interrupt() {
    let scene = Scene::<Zonal>::with_old([1, 1, 4]);
    let before = autoscaler(&scene);
    let busy = Fault::body(400, r#"{"error": {"message": "The resource is not ready"}}"#);

    let (mut delete, _relay) = delete_until(&scene, deletes_the_group, busy);
    delete.interrupt().wait().exits(130);

    assert_eq!(autoscaler(&scene), before);
}

#[test]
fn after_a_kill_the_journal_has_the_autoscaler() {
    for next in ["drain old --undo", "delete old"] {
        let scene = Scene::<Zonal>::with_old([1, 1, 4]);
        let before = autoscaler(&scene);
        delete_until(&scene, deletes_the_group, Fault::Silence).0.kill().wait();
        assert_eq!(autoscaler(&scene), None);
        scene
            .nodegroup("scale old --by 1 --yes")
            .run()
            .exits(3)
            .stderr_has("without its autoscaler");
        let refuse = |method| {
            scene.platform.fake.suffer(Mishap { method, refusal: (403, "Denied"), applied: false })
        };
        refuse("autoscalers.insert");
        scene.nodegroup("drain old --undo --yes").run().exits(1);
        refuse("instanceGroupManagers.delete");

        scene.nodegroup(&format!("{next} --yes")).run().stderr_has("NodeGroup old restored");

        assert_eq!(autoscaler(&scene), before);
    }
}

#[test]
fn an_autoscaler_that_changed_during_the_drain_is_not_deleted() {
    let scene = Scene::<Zonal>::with_old([1, 1, 4]);
    scene.run_on(&["old-1"], [deployment("web", 1)], 1);
    let relay = scene.before_evicting(|platform| {
        let project = &mut platform.fake.service().project;
        let autoscaler = project.migs.get_mut("old").and_then(|mig| mig.autoscaler.as_mut());
        autoscaler.unwrap()["autoscalingPolicy"]["maxNumReplicas"] = 9.into();
    });

    let stopped = scene.nodegroup("delete old --yes").via(&relay).run().exits(1);

    stopped.stderr_has("its autoscaler has changed");
    assert_eq!(scene.platform.size("old"), Some([1, 1, 9]));
}

#[test]
fn a_pools_autoscaling_outlives_the_nodes_that_held_it() {
    let scene = Scene::<Gke>::with_old([1, 1, 4]);
    delete_until(&scene, deletes_the_group, Fault::Silence).0.kill().wait();
    scene.cluster.delete("Node", "old-1");
    assert!(!scene.platform.can_launch("old"));

    scene.nodegroup("drain old --undo --yes").succeeds();

    assert_eq!((scene.platform.size("old"), scene.journals()), (Some([1, 1, 4]), vec![]));
}
