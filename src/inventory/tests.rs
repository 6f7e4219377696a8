use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, PersistentVolumeClaim, Pod, Secret, ServiceAccount,
};
use k8s_openapi::api::rbac::v1::{ClusterRole, RoleBinding};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::cluster::{Discovery, Query, Served};
use crate::object::{Crd, Data, Key, Object, Resource, marks};

fn widgets() -> Resource {
    Resource::new("example.com", "v1", "Widget", "widgets")
}

fn projects() -> Resource {
    Resource::new("project.openshift.io", "v1", "Project", "projects")
}

fn is_namespaced(resource: &Resource) -> bool {
    !resource.is_container() && !resource.is::<ClusterRole>() && *resource != projects()
}

fn catalog(more: &[Resource]) -> Catalog {
    let usual = [Resource::of::<Namespace>(), Resource::of::<ConfigMap>(), widgets()];
    let served = usual.iter().chain(more).map(|resource| Served {
        resource: resource.clone(),
        namespaced: is_namespaced(resource),
        verbs: vec!["list".into(), "delete".into()],
    });
    Catalog::new(Discovery { served: served.collect(), ..Discovery::default() }.into())
}

/// Its name is its UID. `more` is its body, and may hold labels.
fn custom(resource: Resource, name: &str, owners: &[&str], mut more: Value) -> Object {
    let owners =
        owners.iter().map(|uid| json!({"apiVersion": "v1", "kind": "ConfigMap", "uid": uid}));
    more["metadata"] = json!({"name": name, "uid": name, "ownerReferences": owners.collect_vec()});
    if name.starts_with("marked") {
        more["metadata"]["annotations"] = json!({marks::KEEP: "true"});
    }
    if is_namespaced(&resource) {
        more["metadata"]["namespace"] = "apps".into();
    }
    Object::from_value(resource, &more).unwrap()
}

fn object<K: k8s_openapi::Resource>(name: &str, owners: &[&str]) -> Object {
    custom(Resource::of::<K>(), name, owners, json!({}))
}

fn map(name: &str, owners: &[&str]) -> Object {
    object::<ConfigMap>(name, owners)
}

fn inventory(objects: impl IntoIterator<Item = Object>) -> Inventory {
    Inventory::complete(catalog(&[]), objects).unwrap()
}

fn forbid(mut inventory: Inventory, resource: Resource) -> Inventory {
    let gap = Gap::new(&resource, None, Cause::Forbidden);
    inventory.record(Query::new(resource, None), Some(gap));
    inventory
}

fn get<'a>(inventory: &'a Inventory, name: &str) -> &'a Arc<Object> {
    inventory.by_uid(&name.into()).unwrap()
}

fn cascade(inventory: &Inventory, roots: &[&str]) -> Cascade {
    inventory.cascade(roots.iter().map(|name| get(inventory, name)))
}

fn names<'a>(objects: impl IntoIterator<Item = &'a Arc<Object>>) -> Vec<&'a str> {
    objects.into_iter().map(|object| object.name()).sorted().collect()
}

fn objection(inventory: &Inventory, root: &str) -> Option<String> {
    cascade(inventory, &[root]).objection(&Policy::default()).map(|objection| objection.to_string())
}

#[test]
fn a_dependent_goes_once_all_its_owners_have() {
    let seen = inventory([
        map("a", &[]),
        map("b", &[]),
        map("both", &["a", "b"]),
        map("below", &["both"]),
        map("widow", &["a", "long-gone"]),
    ]);
    let one = cascade(&seen, &["a"]);
    assert_eq!((names(one.along()), names(one.shared())), (vec!["widow"], vec!["below", "both"]));
    let whole = cascade(&seen, &["a", "b"]);
    assert_eq!(names(whole.along()), ["below", "both", "widow"]);
    assert_eq!(names(seen.part_of(&whole, [get(&seen, "b")]).along()), ["below", "both"]);
}

#[test]
fn an_owner_that_could_not_be_listed_is_not_gone() {
    let seen = inventory([object::<Pod>("a", &[]), object::<Pod>("shared", &["a", "unseen"])]);
    let seen = forbid(seen, Resource::of::<ConfigMap>());
    assert_eq!(names(cascade(&seen, &["a"]).shared()), ["shared"]);
}

#[test]
fn an_owner_in_a_namespace_collects_nothing_outside_it() {
    let seen = inventory([map("a", &[]), object::<ClusterRole>("role", &["a"])]);
    let cascade = cascade(&seen, &["a"]);
    assert_eq!(cascade.along().count(), 0);
    assert_eq!(names(cascade.uncollected().iter().map(|(_, dependent)| dependent)), ["role"]);
}

#[test]
fn a_mark_or_data_anywhere_below_is_an_objection() {
    let seen = inventory([
        map("a", &[]),
        map("b", &[]),
        custom(widgets(), "marked", &["a", "b"], json!({})),
        map("c", &[]),
        object::<PersistentVolumeClaim>("claim", &["c"]),
    ]);
    let marked = "it would take along Widget apps/marked, which is marked teardown/keep";
    assert_eq!(objection(&seen, "a").unwrap(), marked);
    assert_eq!(objection(&seen, "claim").unwrap(), "it holds data; pass --delete-data");
    let gives_up_data = Policy { delete_data: Data::ALL.into(), ..Policy::default() };
    assert!(cascade(&seen, &["c"]).objection(&gives_up_data).is_none());
    let detached = seen.cascade_without([get(&seen, "c")], |object| object.name() == "claim");
    assert!(detached.objection(&Policy::default()).is_none());
}

#[test]
fn a_container_takes_what_it_holds_even_if_it_is_only_collected() {
    let spec = json!({"group": "example.com", "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true}]});
    let seen = inventory([
        object::<ClusterRole>("role", &[]),
        custom(Resource::of::<Crd>(), "widgets.example.com", &["role"], json!({"spec": spec})),
        custom(widgets(), "instance", &[], json!({})),
        map("its-map", &["instance"]),
        object::<Namespace>("apps", &[]),
    ]);
    let by_role = cascade(&seen, &["role"]);
    assert_eq!(names(by_role.linked(Link::Owner)), ["widgets.example.com"]);
    assert_eq!(names(by_role.linked(Link::Container)), ["instance", "its-map"]);
    let whole = cascade(&seen, &["apps", "instance"]);
    assert_eq!(seen.part_of(&whole, [get(&seen, "apps")]).along().count(), 0);

    let seen = forbid(seen, widgets());
    for root in ["role", "apps"] {
        assert!(objection(&seen, root).unwrap().ends_with("pass --delete-unseen=widgets"));
    }
}

#[test]
fn claims_that_cannot_be_listed_keep_only_what_may_own_one() {
    let set = |name, policy| {
        let spec = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}});
        custom(Resource::of::<StatefulSet>(), name, &[], json!({"spec": spec}))
    };
    let objects = [
        set("deletes", "Delete"),
        set("retains", "Retain"),
        custom(widgets(), "operated", &[], json!({})),
    ];
    let seen = forbid(inventory(objects), Resource::of::<PersistentVolumeClaim>());
    let is_kept = ["deletes", "retains", "operated"].map(|root| objection(&seen, root).is_some());
    assert_eq!(is_kept, [true, false, true]);
}

#[test]
fn secrets_that_cannot_be_listed_stay_with_or_without_their_owner() {
    let objects = [map("lone", &[]), object::<Deployment>("app", &[])];
    let seen = forbid(inventory(objects), Resource::of::<Secret>());
    let (lone, strict) = (cascade(&seen, &["lone"]), Policy::default());
    assert!(lone.objection(&strict).is_none() && lone.must_orphan(get(&seen, "lone"), &strict));
    assert_eq!(
        objection(&seen, "app").unwrap(),
        "it may take along secrets, which could not be listed; pass --delete-unseen=secrets"
    );
    let lenient = Policy { delete_unseen: vec!["secrets".into()], ..strict };
    assert!(!lone.must_orphan(get(&seen, "lone"), &lenient));
    assert!(cascade(&seen, &["app"]).objection(&lenient).is_none());
}

#[test]
fn a_gap_that_nothing_points_to_is_no_objection() {
    let seen = forbid(inventory([object::<Deployment>("app", &[])]), widgets());
    assert_eq!(objection(&seen, "app"), None);
}

#[test]
fn what_the_survey_did_not_read_is_unknown() {
    let mut seen: Inventory = Inventory::new(catalog(&[]));
    seen.insert(map("a", &[])).unwrap();
    assert_eq!(seen.of(&widgets(), None).gap().unwrap().cause, Cause::NotRead);
    assert!(objection(&seen, "a").is_some());
}

#[test]
fn openshift_shows_nothing_twice_and_its_defaults_are_no_strangers() {
    let objects = || {
        let accounts =
            ["default", "builder", "deployer"].map(|name| object::<ServiceAccount>(name, &[]));
        let others =
            [object::<RoleBinding>("system:image-pullers", &[]), object::<Namespace>("apps", &[])];
        accounts.into_iter().chain(others)
    };
    let openshift = Inventory::complete(catalog(&[projects()]), objects()).unwrap();
    assert_eq!(cascade(&openshift, &["apps"]).along().count(), 0);
    assert_eq!(names(cascade(&inventory(objects()), &["apps"]).along()), ["builder", "deployer"]);

    let project = Key::new("project.openshift.io", "Project", None, "apps");
    let (resource, key) = openshift.catalog().locate(&project, "default").unwrap();
    assert!(resource.is::<Namespace>() && key.is::<Namespace>());
    assert!(openshift.catalog().lasting().all(|kind| kind.resource != projects()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// The garbage collector, played naively on any graph, cycles included.
    #[test]
    fn a_cascade_is_what_the_collector_takes_and_its_parts_add_up(
        owners in prop::collection::vec(prop::collection::vec(0..12usize, 0..3), 12),
        roots in prop::collection::hash_set(0..12usize, 1..4),
    ) {
        let name = |index: &usize| format!("o{index}");
        let seen = inventory(owners.iter().enumerate().map(|(index, owners)| {
            let owners = owners.iter().map(name).collect_vec();
            map(&name(&index), &owners.iter().map(String::as_str).collect_vec())
        }));
        let mut gone = roots.clone();
        for (index, owners) in std::iter::repeat_n(owners.iter().enumerate(), 12).flatten() {
            if !owners.is_empty() && owners.iter().all(|owner| gone.contains(owner)) {
                gone.insert(index);
            }
        }
        let gone: HashSet<_> = gone.iter().map(name).collect();
        let roots = roots.iter().map(|index| get(&seen, &name(index))).collect_vec();
        let whole = seen.cascade(roots.iter().copied());
        let named = |cascade: &Cascade| cascade.objects().map(|object| object.name().to_owned()).collect_vec();
        prop_assert_eq!(&HashSet::from_iter(named(&whole)), &gone);
        let parts = roots.iter().flat_map(|root| named(&seen.part_of(&whole, [*root])));
        prop_assert_eq!(parts.collect::<HashSet<_>>(), gone);
    }
}
