//! What blocks a drain and what does not.

use itertools::Itertools;
use serde_json::{Value, json};
use teardown::Plan;
use teardown::error::Notice;
use teardown::inventory::Seen;
use teardown::object::Object;

use crate::fixtures::*;
use crate::model::{
    Host, KarpenterPool, Limit, NodeInventory, Pod, Scope, Surroundings, Volume, Volumes,
};

fn cluster(drafts: impl IntoIterator<Item = Draft>) -> NodeInventory {
    inventory([node("old-1"), node("new-1")].into_iter().chain(drafts))
}

fn plan(inventory: &NodeInventory, flags: &str) -> Plan {
    let groups = &inventory.groups;
    let scope = Scope::of_groups(&groups.named(&["old".into()], false).unwrap(), groups);
    let mut plan = Plan::default();
    super::add(&mut plan, inventory, scope, drain_options(flags));
    plan
}

/// There is one blocker, which says `text` and names `flag`, and that flag lifts it.
#[track_caller]
fn assert_blocked(inventory: &NodeInventory, text: &str, flag: &str) {
    let blocker = plan(inventory, "").blockers.into_iter().exactly_one().unwrap();
    assert!(blocker.message.contains(text) && blocker.hint.contains(flag), "{blocker:?}");
    assert_eq!(plan(inventory, flag).blockers, []);
}

#[track_caller]
fn assert_only_warns(inventory: &NodeInventory, text: &str) {
    let plan = plan(inventory, "");
    assert_eq!(plan.blockers, []);
    let says = |notice: &&Notice| format!("{notice} {}", notice.hint).contains(text);
    assert_eq!(plan.warnings.iter().filter(says).count(), 1, "{:?}", plan.warnings);
}

fn evicted(plan: &Plan) -> Vec<&str> {
    let evictions = plan.steps().filter(|step| step.verb.0 == "evict");
    evictions.map(|step| step.subject.name.as_str()).collect()
}

fn with_empty_dir(pod: Draft) -> Draft {
    pod.spec(json!({"volumes": [{"name": "data", "emptyDir": {}}]}))
}

#[test]
fn each_batch_is_judged_by_its_own_inventory() {
    let batch = |machine: &str, web_on: &str| {
        let nodes = ["old-1", "old-2"].map(|name| node(name).spec(json!({"providerID": name})));
        let inventory = cluster(nodes.into_iter().chain(app("web", 2, web_on, |pod| pod)));
        let (mut plan, scope) = (Plan::default(), Scope::Machines([machine.into()].into()));
        super::add(&mut plan, &inventory, scope, drain_options(""));
        evicted(&plan).len()
    };
    let batches = [("old-1", "old-1"), ("old-2", "old-1"), ("old-2", "old-2")];
    assert_eq!(batches.map(|(machine, web_on)| batch(machine, web_on)), [2, 0, 2]);
}

#[test]
fn a_bare_pod_needs_force_and_a_typed_name() {
    let bare = cluster([pod("debug", "old-1")]);
    assert_blocked(&bare, "apps/debug", "--force");
    assert!(plan(&bare, "--force").irreversible);
}

#[test]
fn annotations_protect_a_pod() {
    let annotated = |key, value| cluster(app("web", 2, "old-1", |pod| pod.annotation(key, value)));
    let karpenter = "karpenter.sh/do-not-disrupt";
    let autoscaler = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    for (key, value) in [(autoscaler, "false"), (karpenter, "true"), (karpenter, "72h")] {
        let protected = annotated(key, value);
        assert_blocked(&protected, "2 pods of ReplicaSet apps/web", "--ignore-do-not-disrupt");
    }
    for lapsed in ["1h30m", "false", "soon"] {
        assert_eq!(plan(&annotated(karpenter, lapsed), "").blockers, []);
    }
}

#[test]
fn running_jobs_block_with_their_age_and_gpus() {
    let operated = [("kubeflow.org/v1", "PyTorchJob"), ("ray.io/v1", "RayCluster")];
    for (api, kind) in [("batch/v1", "Job")].into_iter().chain(operated) {
        let gpus = json!({"nvidia.com/gpu": "8"});
        let roomy = node("new-2").with(json!({"status": {"allocatable": gpus}}));
        let worker = pod("w-0", "old-1").owned_by(api, kind, "train").requests(gpus);
        let training = cluster([worker, roomy]);
        for flag in ["--wait-for-jobs", "--evict-jobs"] {
            assert_blocked(&training, "apps/w-0 (age 2d2h, 8 nvidia.com/gpu)", flag);
        }
        assert!(evicted(&plan(&training, "--wait-for-jobs")).is_empty());
    }
}

#[test]
fn a_job_is_recognised_through_its_stateful_set() {
    let workers = stateful_set("w", 2).owned_by("kubeflow.org/v1", "MPIJob", "train");
    let training = cluster([workers, pod("w-0", "old-1").owned_by("apps/v1", "StatefulSet", "w")]);
    assert_blocked(&training, "MPIJob apps/train", "--evict-jobs");
}

#[test]
fn finished_daemon_mirror_and_cron_pods_never_block() {
    let finished = json!({"status": {"phase": "Succeeded"}});
    let pods = [
        pod("done", "old-1").with(finished.clone()),
        pod("counted", "old-1").owned_by("kubeflow.org/v1", "TFJob", "t").with(finished),
        pod("agent", "old-1").owned_by("apps/v1", "DaemonSet", "agent"),
        pod("static", "old-1").annotation("kubernetes.io/config.mirror", "x"),
        pod("nightly", "old-1").owned_by("batch/v1", "Job", "nightly-1"),
    ];
    let cron = job("nightly-1").owned_by("batch/v1", "CronJob", "nightly");
    let plan = plan(&cluster(pods.map(with_empty_dir).into_iter().chain([cron])), "");
    assert_eq!((evicted(&plan), plan.kept.len()), (vec!["done"], 3));
    assert_eq!((plan.blockers, plan.warnings), (vec![], vec![]));
}

#[test]
fn empty_dir_blocks_only_where_it_may_hold_state() {
    let db = || with_empty_dir(pod("db-0", "old-1").owned_by("apps/v1", "StatefulSet", "db"));
    assert_blocked(&cluster([db()]), "apps/db-0", "--delete-emptydir-data");
    let expendable = [
        db().annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
        db().annotation("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", "x, data"),
        db().spec(json!({"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]})),
    ];
    for pod in expendable {
        assert_eq!(plan(&cluster([pod]), "").blockers, []);
    }
    let web = [app("a", 2, "old-1", with_empty_dir), app("b", 3, "old-1", with_empty_dir)].concat();
    assert_only_warns(&cluster(web), "5 pods will lose emptyDir");
}

#[test]
fn a_budget_blocks_only_if_it_can_never_allow_an_eviction() {
    let guarded = |budget| cluster(app("web", 3, "old-1", |pod| pod).into_iter().chain([budget]));
    let limited = |limit: Value| budget("pdb", "web", limit);
    let minimums = [json!({"minAvailable": 3}), json!({"minAvailable": "70%"})];
    for never in minimums.into_iter().chain([json!({"maxUnavailable": 0})]) {
        assert_blocked(&guarded(limited(never)), "apps/pdb can never", "--disable-eviction");
    }
    for possible in [json!({"minAvailable": 2}), json!({"maxUnavailable": "1%"})] {
        assert_eq!(plan(&guarded(limited(possible)), "").blockers, []);
    }
    let operated = limited(json!({"maxUnavailable": 0})).owned_by("db.example/v1", "Cluster", "pg");
    assert_only_warns(&guarded(operated), "until the operator of Cluster pg lifts it");
}

#[test]
fn a_budget_is_judged_by_the_replicas_that_there_should_be() {
    let two_of_three = app("web", 2, "old-1", |pod| pod).into_iter().chain([replica_set("web", 3)]);
    let midway = cluster(two_of_three.chain([budget("pdb", "web", json!({"minAvailable": 2}))]));
    assert_eq!(plan(&midway, "").blockers, []);
}

#[test]
fn two_budgets_on_one_pod_are_both_named() {
    let budgets = ["a", "b"].map(|name| budget(name, "web", json!({"maxUnavailable": 1})));
    let overlapping = cluster(app("web", 2, "old-1", |pod| pod).into_iter().chain(budgets));
    assert_blocked(&overlapping, "a and b cover apps/web-0", "--disable-eviction");
}

#[test]
fn pods_that_fit_nowhere_are_told_why() {
    let term = |operator| json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": POOL, "operator": operator, "values": ["old"]}]}]});
    let affinity = |operator| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": term(operator)}}});
    let web = |spec: Value| app("web", 2, "old-1", move |pod| pod.spec(spec.clone()));
    let tainted = node("new-1").spec(json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    let and = |drafts: Vec<Draft>, more: &Draft| cluster(drafts.into_iter().chain([more.clone()]));

    let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]);
    let mut zonal = cluster(web(json!({"volumes": volumes})));
    let reach = serde_json::from_value(term("In")).ok();
    let volume = Volume { name: "pv".into(), affinity: reach, driver: None, is_shareable: false };
    let volumes = Volumes(Seen::All([(("apps".into(), "c".into()), volume)].into()));
    zonal.surroundings = Surroundings { volumes, ..Default::default() }.into();
    let large = app("web", 3, "old-1", |pod| pod.requests(json!({"cpu": "1500m"})));
    let cases = [
        (cluster(web(json!({"nodeSelector": {POOL: "old"}}))), "nodeSelector"),
        (cluster(web(affinity("In"))), "required node affinity"),
        (and(web(json!({})), &tainted), "taint"),
        (zonal, "volume's node affinity"),
        (and(web(json!({})), &node("new-1").ready("False")), "no other node"),
        (cluster(large), "1 pod of ReplicaSet apps/web (those that match lack room"),
    ];
    for (inventory, why) in cases {
        assert_blocked(&inventory, why, "--allow-pending");
    }
    assert_eq!(plan(&cluster(web(affinity("NotIn"))), "").blockers, []);
    let tolerant = web(json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}));
    assert_eq!(plan(&and(tolerant, &tainted), "").blockers, []);
}

#[test]
fn an_autoscaler_counts_only_from_outside_and_for_a_node_that_would_fit() {
    let with_autoscaler = |on: &str, cpu: &str| {
        let web = app("web", 2, "old-1", |pod| pod.requests(json!({"cpu": cpu})));
        cluster(web.into_iter().chain([replica("cluster-autoscaler", "scaler", on)]))
    };
    assert_only_warns(&with_autoscaler("new-1", "3"), "cluster-autoscaler can add");
    assert_blocked(&with_autoscaler("old-1", "3"), "lack room", "--allow-pending");
    assert_blocked(&with_autoscaler("new-1", "5"), "lack room", "--allow-pending");
}

#[test]
fn karpenter_counts_if_a_pool_could_launch_the_node() {
    let wanting = |arch: &str| {
        let spec = json!({"nodeSelector": {"kubernetes.io/arch": arch}});
        let web = app("web", 2, "old-1", |pod| pod.spec(spec.clone()));
        let mut inventory = cluster(web.into_iter().chain([replica("karpenter", "k", "new-1")]));
        let requirements =
            json!([{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}]);
        let pool = json!({"metadata": {"name": "arm"}, "spec": {"template": {"spec": {"requirements": requirements}}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let pool = Object::from_value(KarpenterPool::resource(), &pool);
        inventory.autoscalers.pools.extend(KarpenterPool::of(pool.unwrap()).unwrap());
        inventory
    };
    assert_only_warns(&wanting("arm64"), "Karpenter can add");
    assert_blocked(&wanting("s390x"), "nodeSelector", "--allow-pending");
}

#[test]
fn auto_mode_needs_no_karpenter_pod_and_chooses_its_own_labels() {
    let with_class = |group: &str| {
        let spec = json!({"nodeSelector": {"eks.amazonaws.com/instance-category": "g"}});
        let mut inventory = cluster(app("web", 2, "old-1", |pod| pod.spec(spec.clone())));
        let pool = json!({"metadata": {"name": "gpu"}, "spec": {"template": {"spec": {"nodeClassRef": {"group": group}}}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let pool = Object::from_value(KarpenterPool::resource(), &pool);
        inventory.autoscalers.pools.extend(KarpenterPool::of(pool.unwrap()).unwrap());
        inventory
    };
    assert_only_warns(&with_class("eks.amazonaws.com"), "Karpenter can add");
    assert_blocked(&with_class("karpenter.k8s.aws"), "nodeSelector", "--allow-pending");
}

#[test]
fn a_fargate_node_is_no_spare_capacity() {
    let fargate = node("new-1").label("eks.amazonaws.com/compute-type", "fargate");
    let web = app("web", 2, "old-1", |pod| pod);
    let inventory = inventory([node("old-1"), fargate].into_iter().chain(web));
    assert_blocked(&inventory, "no remaining node", "--allow-pending");
}

#[test]
fn the_control_plane_and_our_own_node_are_guarded() {
    let master = node("old-2").label("node-role.kubernetes.io/control-plane", "");
    assert_blocked(&cluster([master]), "control-plane nodes: old-2", "--include-control-plane");

    let blockers_from = |name: &str, in_pod| {
        let mut inventory = cluster(app("ci", 2, "old-1", |pod| pod));
        inventory.host = Host { name: name.into(), in_pod, ..Host::default() };
        plan(&inventory, "").blockers.len()
    };
    let hosts = [("old-1", false), ("ci-0", true), ("ci-0", false), ("new-1", false)];
    assert_eq!(hosts.map(|(name, in_pod)| blockers_from(name, in_pod)), [1, 1, 0, 0]);
}

#[test]
fn single_replicas_and_degraded_apps_get_a_warning() {
    let single = cluster(app("web", 1, "old-1", |pod| pod));
    assert_only_warns(&single, "down for a moment: ReplicaSet apps/web");
    let degraded = app("web", 2, "old-1", |pod| pod).into_iter().chain([replica_set("web", 4)]);
    assert_only_warns(&cluster(degraded), "more replicas ready");
}

#[test]
fn a_grace_period_is_capped_and_never_zero() {
    let slow = pod("p", "old-1").spec(json!({"terminationGracePeriodSeconds": 900}));
    let slow = Pod::of(&slow.object()).unwrap();
    let capped = ["", "--max-grace-period 10m", "--max-grace-period 1h"];
    let given = ["--grace-period 5", "--grace-period 0"];
    let sent = |flags| drain_options(flags).grace_seconds_for(&slow);
    assert_eq!(capped.map(sent), [None, Some(600), None]);
    assert_eq!(given.map(sent), [Some(5), Some(1)]);
}

#[test]
fn an_operators_pods_are_paced_and_their_data_and_tasks_are_guarded() {
    let operated = |name: &str| pod(name, "old-1").owned_by("db.test/v1", "Database", "db");
    assert_blocked(
        &cluster([with_empty_dir(operated("db-0"))]),
        "emptyDir",
        "--delete-emptydir-data",
    );
    let runner = operated("runner").spec(json!({"restartPolicy": "Never"}));
    assert_blocked(&cluster([runner]), "would interrupt", "--wait-for-jobs");

    let four = cluster(["a", "b", "c", "d"].map(operated));
    let scope = Scope::Labelled([(POOL, "old")].into_iter().collect());
    let (_, drain) = super::add(&mut Plan::default(), &four, scope, drain_options(""));
    let limit = drain.limit_of(&four.index, four.index.pods().next().unwrap());
    assert!(matches!(limit, Limit::Replicas { replicas: 4, keep_ready: 2, .. }));
}

#[test]
fn crashing_pods_that_keep_their_budget_shut_block() {
    let crashing = json!({"status": {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}});
    let status = json!({"status": {"currentHealthy": 0, "desiredHealthy": 1, "expectedPods": 2}});
    let under = |limit: Value, pod: &dyn Fn(Draft) -> Draft| {
        cluster(
            app("sick", 2, "old-1", pod)
                .into_iter()
                .chain([budget("sick", "sick", limit).with(status.clone())]),
        )
    };
    let crashes = |pod: Draft| pod.ready("False").with(crashing.clone());

    let blocker = plan(&under(json!({"minAvailable": 1}), &crashes), "").blockers.remove(0);
    assert!(blocker.hint.contains("unhealthyPodEvictionPolicy"), "{blocker:?}");
    let waived = json!({"minAvailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    assert_eq!(plan(&under(waived, &crashes), "").blockers, []);
    assert_only_warns(&under(json!({"minAvailable": 1}), &|pod| pod.ready("False")), "will wait");
}
