//! The helper and the state machine, with no server.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};
use teardown::cluster::Change;
use teardown::object::{Key, Object};
use teardown::run::Outcome;
use teardown::run::actions::Rule;

use super::helper::{self, Pause};
use super::placement::Placement;
use super::rule::{CleanupRule, Limits};
use super::{Agents, Component};
use crate::fixtures::object;
use crate::model::cleanup::CleanupProgress;
use crate::model::recipes::{self, WorkloadName};

fn helper_for(template: Value, containers: &[&str]) -> anyhow::Result<Value> {
    let recipe = recipes::Component {
        workload: WorkloadName::parse("ds/agent").unwrap(),
        when: None,
        containers: containers.iter().map(ToString::to_string).collect(),
        env: [("CLEAN".into(), "true".into())].into(),
        command: Vec::new(),
    };
    let original = object(
        "DaemonSet",
        "agent",
        json!({"spec/template": template, "metadata/labels": {"app": "agent"}}),
    );
    helper::build(&original, &recipe, &Pause { image: "idle".into(), command: Vec::new() })
}

#[test]
fn the_helper_keeps_what_the_cleanup_needs_and_no_more() {
    let sidecar = json!({"name": "proxy", "restartPolicy": "Always", "startupProbe": {}});
    let agent = json!({
        "name": "pause", "image": "agent", "futureField": 1, "ports": [], "livenessProbe": {}, "lifecycle": {},
        "env": [{"name": "CLEAN", "value": "false"}, {"name": "KEY", "value": "x"}],
        "securityContext": {"privileged": true, "runAsUser": 5},
    });
    let annotations = json!({"meta.helm.sh/release-name": "x", "container.apparmor.security.beta.kubernetes.io/metrics": "x", "kept": "x"});
    let pod = json!({"initContainers": [sidecar], "containers": [agent, {"name": "metrics"}], "affinity": {"podAntiAffinity": {}}});
    let template =
        json!({"metadata": {"labels": {"app": "agent"}, "annotations": annotations}, "spec": pod});

    let helper = helper_for(template.clone(), &[]).unwrap();

    let labels = json!({"teardown/helper": "agent"});
    assert_eq!(helper["metadata"]["labels"], labels);
    assert_eq!(
        helper["spec"]["template"],
        json!({
            "metadata": {"labels": labels, "annotations": {"kept": "x"}},
            "spec": {
                "initContainers": [sidecar, {
                    "name": "pause", "image": "agent", "futureField": 1,
                    "env": [{"name": "KEY", "value": "x"}, {"name": "CLEAN", "value": "true"}],
                    "securityContext": {"privileged": true, "runAsUser": 5},
                }],
                "containers": [{"name": "pause-1", "image": "idle", "command": [], "securityContext": {"runAsUser": 5}}],
                "nodeSelector": {"teardown/parked": "true"},
                "terminationGracePeriodSeconds": 1,
            },
        })
    );
    let both = helper_for(template.clone(), &["metrics", "pause"]).unwrap();
    assert_eq!(both["spec"]["template"]["spec"]["initContainers"][1]["env"][0]["name"], "CLEAN");
    assert!(
        format!("{:#}", helper_for(template, &["absent"]).unwrap_err())
            .contains("no container absent")
    );
}

#[test]
fn a_placement_narrows_each_of_the_originals_terms() {
    let terms = json!([{"matchExpressions": ["a"]}, {"matchFields": ["b"]}]);
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let pod = json!({"containers": [{"name": "agent"}], "affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": terms}}}});
    let helper =
        object("DaemonSet", "agent-uninstall", helper_for(json!({"spec": pod}), &[]).unwrap());

    let patch = Placement::Except(["n1".into()].into()).patch_for(&helper).unwrap().unwrap();

    let not_n1 = json!({"key": "metadata.name", "operator": "NotIn", "values": ["n1"]});
    let narrowed = json!([{"matchExpressions": ["a"], "matchFields": [not_n1]}, {"matchFields": ["b", not_n1]}]);
    assert_eq!(
        patch["spec"]["template"]["spec"]["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"],
        narrowed
    );
    assert_eq!(Placement::Parked.patch_for(&helper).unwrap(), None);
}

const START: Timestamp = Timestamp::UNIX_EPOCH;

/// A rule for `agent`, which ran on `nodes`, and whose helper has been started and wants no pods.
fn rule(nodes: &[&str]) -> CleanupRule {
    let workload = Key::new("apps", "DaemonSet", Some("apps"), "agent");
    let places = nodes.iter().map(ToString::to_string).collect();
    let helper = object(
        "DaemonSet",
        "agent-uninstall",
        json!({"metadata/labels": {"teardown/helper": "agent"}, "spec/template/spec": {}}),
    );
    let component = Component {
        resource: helper.resource.clone(),
        live: None,
        agents: Agents { workload: workload.clone(), owners: HashSet::new() },
        helper: Value::Null,
        parked: None,
        in_the_way: None,
        how: String::new(),
        progress: CleanupProgress::new(workload, "agent".into(), true, places).into(),
    };
    let limits =
        Limits { timeout: Duration::from_secs(120), skips_unreachable: false, sees_nodes: false };
    let mut rule = CleanupRule::new(component.into(), limits);
    rule.observe(&Change::Applied(helper)).unwrap();
    rule
}

fn agent_on(node: &str) -> Arc<Object> {
    let owner = json!({"kind": "DaemonSet", "name": "agent", "controller": true});
    object(
        "Pod",
        &format!("agent-{node}"),
        json!({"metadata/ownerReferences": [owner], "spec/nodeName": node}),
    )
}

fn run_on(node: &str, exit_code: u8) -> Arc<Object> {
    let status = json!({"name": "agent", "state": {"terminated": {"exitCode": exit_code}}});
    object(
        "Pod",
        &format!("helper-{node}"),
        json!({
            "metadata/labels": {"teardown/helper": "agent"},
            "spec": {"nodeName": node, "initContainers": [{"name": "agent"}]},
            "status/initContainerStatuses": [status],
        }),
    )
}

#[test]
fn a_helper_that_wants_no_pods_is_no_success_and_the_deadline_is_a_failure() {
    let mut rule = rule(&["n1"]);
    assert!(!rule.decide(START).unwrap().done);

    let late = rule.decide(START + Duration::from_secs(120)).unwrap();

    assert_eq!((late.done, late.steps[0].1.subject.name.as_str()), (false, "agent on n1"));
    let error = rule.decide(START).err().unwrap().to_string();
    assert_eq!(error, "the cleanup timed out after 2m: 1 node left");
}

#[test]
fn an_agent_that_will_not_stop_holds_up_the_others_for_half_the_time() {
    let mut rule = rule(&["n1", "n2"]);
    rule.observe(&Change::Applied(agent_on("n1"))).unwrap();
    let mut starts_at =
        |seconds| rule.decide(START + Duration::from_secs(seconds)).unwrap().steps.len();
    assert_eq!([0, 59, 60, 61].map(&mut starts_at), [0, 0, 1, 0]);
}

proptest! {
    #![proptest_config(crate::fixtures::seeded(256))]

    #[test]
    fn it_is_done_only_when_every_node_that_had_an_agent_is_clean(
        events in prop::collection::vec((0..3usize, 0..5u8), 1..25),
    ) {
        let mut rule = rule(&["n0"]);
        let (mut needed, mut running, mut clean) = (HashSet::from([0]), HashSet::new(), HashSet::new());
        let mut reported = Vec::new();
        for (index, event) in events {
            let node = format!("n{index}");
            let (change, _) = match event {
                0 => (Change::Applied(agent_on(&node)), running.insert(index)),
                1 | 2 => (Change::Deleted(agent_on(&node)), running.remove(&index)),
                3 => (Change::Applied(run_on(&node, 0)), clean.insert(index)),
                _ => (Change::Applied(run_on(&node, 1)), false),
            };
            needed.insert(index);
            rule.observe(&change).unwrap();
            let Ok(decision) = rule.decide(START) else { break };
            for (ticket, step) in decision.steps {
                if step.verb.0 == "clean" {
                    reported.push(step.subject.name);
                }
                rule.ended(ticket, Ok(Outcome::Done));
            }
            prop_assert_eq!(decision.done, running.is_empty() && needed == clean);
        }
        prop_assert!(reported.iter().all_unique());
    }
}
