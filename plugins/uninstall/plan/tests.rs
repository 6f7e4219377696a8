//! The planner's rules, on add-ons made by hand.

use std::sync::Arc;

use itertools::Itertools;
use proptest::prelude::*;
use serde_json::{Value, json};
use teardown::Plan;
use teardown::inventory::Catalog;
use teardown::object::Object;
use teardown::plan::StepId;

use super::draft::{Draft, Guard};
use super::guards;
use crate::fixtures::object;
use crate::model::{AddOn, Candidate, Inventory, Options, Origin};

fn plain(kind: &str, name: &str) -> Arc<Object> {
    object(kind, name, json!({}))
}

fn owned(kind: &str, name: &str, owner: &str) -> Arc<Object> {
    object(
        kind,
        name,
        json!({"metadata/ownerReferences": [{"uid": owner, "name": owner, "controller": true}]}),
    )
}

fn workload(name: &str, mut pod: Value) -> Arc<Object> {
    pod["containers"] = json!([{"name": "manager", "image": format!("r.test/{name}:1")}]);
    object("Deployment", name, json!({"spec/template/spec": pod}))
}

fn definition() -> Arc<Object> {
    let version = json!({"name": "v1", "served": true, "storage": true});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"group": "gizmo.test", "scope": "Namespaced", "names": names, "versions": [version]});
    object("CustomResourceDefinition", "widgets.gizmo.test", json!({"spec": spec}))
}

fn rights_for(account: &str) -> [Arc<Object>; 2] {
    let rule = json!({"apiGroups": ["gizmo.test"], "resources": ["widgets"], "verbs": ["create", "update", "delete"]});
    let subject = json!({"kind": "ServiceAccount", "name": account, "namespace": "apps"});
    let role = json!({"apiGroup": "", "kind": "ClusterRole", "name": "role"});
    [
        object("ClusterRole", "role", json!({"rules": [rule]})),
        object("ClusterRoleBinding", "binding", json!({"roleRef": role, "subjects": [subject]})),
    ]
}

fn add_on(declared: &[Arc<Object>], others: &[Arc<Object>]) -> AddOn {
    let objects = declared.iter().chain(others).map(|object| Object::clone(object));
    AddOn {
        namespace: "apps".into(),
        inventory: Inventory::complete(Catalog::default(), objects).unwrap(),
        candidates: declared
            .iter()
            .map(|object| Candidate::new(object, Origin::Declared, ""))
            .collect(),
        ..AddOn::default()
    }
}

fn plan(declared: &[Arc<Object>], others: &[Arc<Object>], options: &Options) -> Plan {
    let plan = super::plan(&[add_on(declared, others)], options).unwrap();
    plan.check_order().unwrap();
    plan
}

#[track_caller]
fn step(plan: &Plan, verb: &str, name: &str) -> StepId {
    let mut steps =
        plan.graph().filter(|(_, step)| step.verb.0 == verb && step.subject.name == name);
    steps.next().unwrap().0
}

fn goes_before(plan: &Plan, first: &str, then: &str) -> bool {
    plan.precedes(step(plan, "delete", first), step(plan, "delete", then))
}

fn kept(plan: &Plan) -> Vec<&str> {
    plan.kept.iter().map(|kept| kept.subject.name.as_str()).sorted().collect()
}

#[test]
fn configuration_waits_only_for_the_pods_that_may_use_it() {
    let mount = json!({"volumes": [{"name": "v", "configMap": {"name": "used"}}]});
    let mut declared =
        vec![workload("web", mount), plain("ConfigMap", "used"), plain("ConfigMap", "unused")];
    let simple = plan(&declared, &[], &Options::default());
    assert!(goes_before(&simple, "web", "used") && !goes_before(&simple, "web", "unused"));

    declared.extend(rights_for("default"));
    let with_rights = plan(&declared, &[], &Options::default());
    assert!(["unused", "role", "binding"].iter().all(|name| goes_before(
        &with_rights,
        "web",
        name
    )));
}

#[test]
fn the_networks_agent_outlasts_the_other_pods() {
    let agent = workload(
        "agent",
        json!({"volumes": [{"name": "v", "hostPath": {"path": "/etc/cni/net.d/"}}]}),
    );
    let options = Options { remove_network: true, ..Options::default() };
    assert!(goes_before(
        &plan(&[agent, workload("web", json!({}))], &[], &options),
        "web",
        "agent"
    ));
}

#[test]
fn microk8s_has_its_own_path_for_the_network() {
    let path = json!({"path": "/var/snap/microk8s/current/args/cni-network"});
    let agent = workload("agent", json!({"volumes": [{"name": "v", "hostPath": path}]}));
    let user = object("Pod", "web", json!({"spec/containers": []}));
    assert!(
        plan(&[agent], &[user], &Options::default()).blockers[0].hint.contains("--remove-network")
    );
}

#[test]
fn the_controller_never_goes_early_whatever_it_mounts() {
    let mounting = |name| {
        let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]);
        workload(name, json!({"serviceAccountName": name, "volumes": volumes}))
    };
    let parts = [definition(), plain("Widget", "main"), mounting("operator"), mounting("reader")];
    let declared = [&parts[..], &rights_for("operator")].concat();
    let options = Options { delete_data: true, ..Options::default() };
    let plan = plan(&declared, &[owned("PersistentVolumeClaim", "data", "main")], &options);
    assert!(goes_before(&plan, "main", "operator") && !goes_before(&plan, "main", "reader"));
}

#[test]
fn an_instance_is_the_add_ons_only_on_good_evidence() {
    let is_own = |authors: &[(&str, &str)], namespace: &str, may_create: bool| {
        let entries = authors
            .iter()
            .map(|(manager, field)| json!({"manager": manager, "fieldsV1": {*field: {}}}));
        let fields = json!({"metadata/managedFields": Value::from_iter(entries), "metadata/namespace": namespace});
        let mut declared =
            vec![definition(), workload("gizmod", json!({})), workload("kubectl", json!({}))];
        if may_create {
            declared.extend(rights_for("default"));
        }
        plan(&declared, &[object("Widget", "one", fields)], &Options::default()).blockers.is_empty()
    };
    assert!(is_own(&[("gizmod", "f:spec"), ("gizmod-ipam", "f:metadata")], "apps", true));
    assert!(!is_own(&[("gizmod", "f:spec")], "apps", false), "its command-line tool wrote it");
    assert!(!is_own(&[("gizmod", "f:spec")], "team", true), "it is in somebody's namespace");
    assert!(!is_own(&[("gizmod-ui", "f:spec")], "apps", true), "somebody asked its front end");
    assert!(!is_own(&[("gizmodo", "f:spec")], "apps", true));
    assert!(!is_own(&[("gizmod", "f:spec"), ("kubectl-edit", "f:spec")], "apps", true));
    assert!(!is_own(&[("gizmod", "f:metadata")], "apps", true), "it only added a finalizer");
    assert!(!is_own(&[], "apps", true));
    let vague = [("manager", "f:spec")];
    assert!(is_own(&vague, "apps", true));
    assert!(!is_own(&vague, "team", true) && !is_own(&vague, "apps", false));
}

#[test]
fn what_a_nameless_client_wrote_counts_only_as_an_agents_bookkeeping_or_a_default() {
    let is_own = |kind, name| {
        let authors = json!([{"manager": "Go-http-client", "fieldsV1": {"f:spec": {}}}]);
        let instance = object("Widget", name, json!({"metadata/managedFields": authors}));
        let program = object(kind, "gizmod", json!({"spec/template/spec/containers": []}));
        let declared = [&[definition(), program][..], &rights_for("default")].concat();
        plan(&declared, &[instance], &Options::default()).blockers.is_empty()
    };
    assert!(is_own("DaemonSet", "block-1") && is_own("Deployment", "default"));
    assert!(!is_own("Deployment", "default-deny"));
}

#[test]
fn a_marked_object_keeps_its_owner_and_their_crd_and_namespace() {
    let fields = json!({"metadata/ownerReferences": [{"uid": "main"}], "metadata/labels": {"teardown/keep": "true"}});
    let declared = [
        definition(),
        plain("Widget", "main"),
        plain("Namespace", "apps"),
        plain("Secret", "token"),
    ];
    let options =
        Options { delete_namespace: true, delete_custom_resources: true, ..Options::default() };
    let plan = plan(&declared, &[object("ConfigMap", "marked", fields)], &options);
    assert_eq!(kept(&plan), ["apps", "main", "widgets.gizmo.test"]);
}

#[test]
fn instances_stay_if_the_owner_of_their_crd_does() {
    let owners = json!([{"uid": "owner"}]);
    let spec: Value = definition().spec().unwrap();
    let fields = json!({"spec": spec, "metadata/ownerReferences": owners});
    let crd = object("CustomResourceDefinition", "widgets.gizmo.test", fields);
    let fields =
        json!({"metadata/ownerReferences": owners, "metadata/labels": {"teardown/keep": "true"}});
    let others = [crd, plain("Widget", "users"), object("ConfigMap", "marked", fields)];
    let options = Options { delete_custom_resources: true, ..Options::default() };
    let plan = plan(&[plain("ClusterRole", "owner")], &others, &options);
    assert_eq!((plan.steps().count(), kept(&plan)), (0, vec!["owner"]));
}

#[test]
fn a_claim_deep_below_a_custom_resource_is_freed_from_the_top_down() {
    let below = [owned("StatefulSet", "db", "main"), owned("PersistentVolumeClaim", "data", "db")];
    let plan = plan(&[plain("Widget", "main")], &below, &Options::default());
    let order = [("delete", "main"), ("patch", "db"), ("release", "data"), ("delete", "db")];
    let steps = order.map(|(verb, name)| step(&plan, verb, name));
    assert!(steps.into_iter().tuple_windows().all(|(first, then)| plan.precedes(first, then)));
    assert!(plan.step(steps[0]).takes().is_empty());
    assert_eq!(kept(&plan), ["data"]);
}

#[test]
fn a_pod_with_a_plain_name_holds_only_leases_that_are_surely_its_own() {
    let pod = object("Pod", "web", json!({"spec/containers": []}));
    let lease = |name, namespace: &str, holder: &str| {
        object(
            "Lease",
            name,
            json!({"metadata/namespace": namespace, "spec/holderIdentity": holder}),
        )
    };
    let leases = [
        lease("own", "apps", "web_1"),
        lease("longer", "apps", "web-7f9c"),
        lease("far", "team", "web"),
    ];
    let plan = plan(&[pod], &leases, &Options::default());
    let deleted =
        plan.steps().filter(|step| step.subject.kind == "Lease").map(|step| &step.subject.name);
    assert_eq!(deleted.collect_vec(), ["own"]);
}

#[test]
fn what_was_added_for_an_object_is_forgotten_if_that_stays() {
    let spec = json!({"selector": {"matchLabels": {"app": "db"}}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    let marked = json!({"metadata/ownerReferences": [{"uid": "db"}], "metadata/labels": {"teardown/keep": "true"}});
    let others =
        [plain("PersistentVolumeClaim", "data-db-0"), object("ConfigMap", "marked", marked)];
    let options = Options { delete_data: true, ..Options::default() };
    let declared = [object("StatefulSet", "db", json!({"spec": spec}))];
    step(&plan(&declared, &others[..1], &options), "delete", "data-db-0");

    let plan = plan(&declared, &others, &options);

    assert_eq!((plan.steps().count(), kept(&plan)), (0, vec!["db"]));
}

#[test]
fn an_instance_of_a_kept_crd_keeps_its_namespace_although_it_has_our_finalizer() {
    let held = object("Widget", "users", json!({"metadata/finalizers": ["gizmo.test/cleanup"]}));
    let options = Options { keep_crds: true, delete_namespace: true, ..Options::default() };
    let plan = plan(&[definition(), plain("Namespace", "apps")], &[held], &options);
    assert_eq!(kept(&plan), ["apps", "users", "widgets.gizmo.test"]);
}

/// All that the guards have decided.
fn settled(add_on: &AddOn, options: &Options, guards: &[Guard]) -> String {
    let (draft, verdicts) = Draft::settle(add_on, options, guards);
    let members = draft.removals().map(|member| (&member.object, member.origin, &member.reason));
    let staying = draft.staying.values().map(|one| (&one.object, &one.reason, one.is_kept));
    let notices = (verdicts.blockers, verdicts.warnings, verdicts.irreversible);
    format!("{:?}", (members.collect_vec(), staying.collect_vec(), notices))
}

/// Objects of the kinds that guards care about, which own each other, in cycles too.
fn random_add_on(random: &mut fastrand::Rng) -> (AddOn, Options) {
    let kinds = [
        "Widget",
        "Volume",
        "StatefulSet",
        "Pod",
        "Lease",
        "ConfigMap",
        "Secret",
        "PersistentVolumeClaim",
        "ClusterRole",
    ];
    let mut objects = vec![definition(), plain("Namespace", "apps"), workload("gizmod", json!({}))];
    for index in 0..12 {
        let owners = (0..random.usize(..3))
            .map(|_| json!({"uid": random.usize(..12).to_string(), "controller": random.bool()}));
        let owners = Value::from_iter(owners);
        let author = ["gizmod", "kubectl"][random.usize(..2)];
        let fields = json!({
            "metadata/ownerReferences": owners,
            "metadata/labels": {"teardown/keep": (random.u8(..15) == 0).to_string()},
            "metadata/finalizers": vec!["gizmo.test/cleanup"; usize::from(random.u8(..5) == 0)],
            "metadata/managedFields": [{"manager": author, "fieldsV1": {"f:spec": {}}}],
            "spec": {"containers": [], "holderIdentity": random.usize(..12).to_string()},
        });
        objects.push(object(kinds[random.usize(..kinds.len())], &index.to_string(), fields));
    }
    let (named, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|_| random.bool());
    let mut add_on = add_on(&named, &others);
    for candidate in &mut add_on.candidates {
        candidate.origin = [Origin::Declared, Origin::Matched][random.usize(..2)];
    }
    let options = Options {
        purge: random.bool(),
        keep_crds: random.u8(..5) == 0,
        delete_custom_resources: random.bool(),
        delete_data: random.bool(),
        delete_namespace: random.bool(),
        ..Options::default()
    };
    (add_on, options)
}

#[test]
fn the_order_of_the_guards_changes_nothing_and_every_member_is_deleted_once() {
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ((add_on, options), mut shuffled) = (random_add_on(&mut random), guards::ALL.to_vec());
        random.shuffle(&mut shuffled);

        let plan = super::plan(std::slice::from_ref(&add_on), &options).unwrap();

        let decided = settled(&add_on, &options, guards::ALL);
        assert_eq!(settled(&add_on, &options, &shuffled), decided, "seed {seed}");
        plan.check_order().unwrap();
        let members = super::members(&add_on, &options);
        let deleted = plan
            .steps()
            .filter(|step| step.verb.0 == "delete")
            .map(|step| step.subject.name.as_str());
        let is_complete = deleted.sorted().eq(members.iter().map(|member| member.name()).sorted());
        assert!(is_complete || !plan.blockers.is_empty(), "seed {seed}: {decided}");
    }
}

proptest! {
    #![proptest_config(crate::fixtures::seeded(256))]

    /// Each object is of some kind, may be owned by an earlier one, may be declared, and may be marked.
    #[test]
    fn no_family_of_objects_loses_a_claim_or_a_marked_object(
        shape in prop::collection::vec((0..5usize, prop::option::of(0..12usize), any::<bool>(), prop::bool::weighted(0.1)), 1..12),
    ) {
        let kinds = ["Widget", "StatefulSet", "ConfigMap", "Secret", "PersistentVolumeClaim"];
        let (mut declared, mut others) = (vec![definition(), plain("Namespace", "apps")], Vec::new());
        for (index, (kind, owner, is_declared, is_marked)) in shape.into_iter().enumerate() {
            let owners = owner.and_then(|owner| owner.checked_rem(index)).map(|owner| json!({"uid": owner.to_string()}));
            let fields = json!({"metadata/ownerReferences": Value::from_iter(owners), "metadata/labels": {"teardown/keep": is_marked.to_string()}});
            if is_declared { &mut declared } else { &mut others }.push(object(kinds[kind], &index.to_string(), fields));
        }
        let options = Options { delete_namespace: true, delete_custom_resources: true, ..Options::default() };
        let plan = plan(&declared, &others, &options);

        let named = |verb| plan.steps().filter(move |step| step.verb.0 == verb).map(|step| &step.subject.name);
        let taken = plan.steps().flat_map(|step| step.takes()).map(|object| &object.meta.name);
        let gone = named("delete").chain(taken).collect_vec();
        prop_assert!(named("delete").all_unique());
        for object in declared.iter().chain(&others) {
            if object.resource.kind == "PersistentVolumeClaim" || teardown::object::marks::is_kept(&object.meta) {
                let loses_owner = object.meta.owner().is_some_and(|owner| gone.iter().any(|name| *name == owner.uid.as_str()));
                prop_assert!(!gone.contains(&&object.meta.name) && !gone.iter().any(|name| *name == "apps"));
                prop_assert!(!loses_owner || named("release").contains(&object.meta.name));
            }
        }
    }
}
