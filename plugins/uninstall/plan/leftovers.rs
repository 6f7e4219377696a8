//! What earlier removals have left, grouped by the add-on that it was part of.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use k8s_openapi::api::rbac::v1::ClusterRole;
use teardown::kubectl::Kubectl;
use teardown::object::marks::{self, Manager};
use teardown::object::{Crd, Key, Object, Resource};

use super::protection::is_built_in;
use crate::model::helm::ReleaseName;
use crate::model::rbac::{self, Kinds};
use crate::model::volume::Volume;
use crate::model::{PodState, finalizers, is_workload, object_name, traces};
use crate::survey::remains::{Remains, release_of};

/// Their controllers run where no pod shows it.
const PLATFORMS: [&str; 7] =
    ["k8s.io", "k8s.aws", "amazonaws.com", "gke.io", "google.com", "azure.com", "cattle.io"];

pub struct Group {
    pub add_on: String,
    pub evidence: String,
    pub objects: Vec<Arc<Object>>,
    pub command: Kubectl,
}

pub fn find(remains: &Remains) -> Vec<Group> {
    let mut groups = of_releases(remains);
    let known: HashSet<_> =
        groups.iter().flat_map(|it| &it.objects).map(|it| it.uid().clone()).collect();
    groups.extend(unserved(remains, |object| !known.contains(object.uid())));
    groups.extend(claims(remains, |object| !known.contains(object.uid())));
    groups.extend(volumes(remains));
    groups.extend(taints(remains));
    groups.sort_by(|one, other| one.add_on.cmp(&other.add_on));
    groups
}

impl Group {
    fn new(add_on: String, evidence: &str, objects: Vec<&Arc<Object>>, flags: &[&str]) -> Self {
        let command = object_name::removal(objects.iter().map(|it| &***it)).args(flags);
        Self {
            add_on,
            evidence: evidence.into(),
            objects: objects.into_iter().cloned().collect(),
            command,
        }
    }
}

/// Nobody has a claim on it, or would make it again.
fn is_loose(remains: &Remains, object: &Object) -> bool {
    let meta = &object.meta;
    let is_managed =
        Manager::gitops(meta).is_some() || meta.label("addonmanager.kubernetes.io/mode").is_some();
    let is_claimed = marks::is_kept(meta) || remains.releases.claim_on(object).is_some();
    !is_managed && !is_claimed && meta.owner().is_none() && !is_built_in(object)
}

fn pods(remains: &Remains) -> impl Iterator<Item = &PodState> + Clone {
    let all = remains.inventory.seen::<Pod>().filter_map(|pod| remains.inventory.view(pod));
    all.filter(|pod| !pod.finished)
}

fn of_releases(remains: &Remains) -> Vec<Group> {
    let loose = remains.marked.objects().filter(|object| is_loose(remains, object));
    let marked = loose.filter_map(|object| Some((release_of(object)?, object))).into_group_map();
    let group = |(ReleaseName { name, namespace }, objects): (_, Vec<&Arc<Object>>)| {
        let has_data = objects.iter().any(|it| it.is::<PersistentVolumeClaim>());
        let command =
            Kubectl::new(["uninstall", &format!("helm/{name}"), "-n", &namespace, "--purge"]);
        let command = command.args(has_data.then_some("--delete-data"));
        Group {
            command,
            ..Group::new(
                name,
                "it has the marks of a Helm release that has no record",
                objects,
                &[],
            )
        }
    };
    marked.into_iter().sorted_by(|one, other| one.0.cmp(&other.0)).map(group).collect()
}

/// CRDs that no running controller serves, with the roles that are only for those.
fn unserved(remains: &Remains, is_news: impl Fn(&Object) -> bool) -> Vec<Group> {
    let inventory = &remains.inventory;
    let running = pods(remains).into_group_map_by(|pod| &pod.summary.account);
    let bindings = rbac::bindings(inventory).collect_vec();
    let (mut named, mut omnipotent, mut held) = (HashSet::new(), Vec::new(), HashSet::new());
    for (_, binding) in &bindings {
        let holders = binding.accounts().filter_map(|it| running.get(&it)).flatten().collect_vec();
        let Some(role) = inventory.get(&binding.role).filter(|_| !holders.is_empty()) else {
            continue;
        };
        held.insert(role.uid());
        let reads = Kinds::allowed(role, &["get", "list", "watch"]);
        if !is_built_in(role) {
            named.extend(reads.groups().map(str::to_owned));
        }
        if reads.groups().contains("*") {
            omnipotent.extend(holders.iter().flat_map(|pod| &pod.summary.programs));
        }
    }
    let is_served = |group: &str| {
        named.iter().any(|named| finalizers::are_related(group, named))
            || omnipotent.iter().any(|program| shares_a_word(program, group))
            || PLATFORMS.iter().any(|platform| finalizers::is_within(group, platform))
    };
    let mut by_group = BTreeMap::<_, Vec<_>>::new();
    for crd in inventory.seen::<Crd>().filter(|crd| is_loose(remains, crd) && is_news(crd)) {
        let group = crd.name().split_once('.').map_or("", |(_, group)| group);
        if !is_served(group) {
            by_group.entry(group).or_default().push(crd);
        }
    }
    let roles = inventory.seen::<ClusterRole>().filter(|it| is_loose(remains, it) && is_news(it));
    for role in
        roles.filter(|role| !held.contains(role.uid()) && rbac::aggregation(role).is_empty())
    {
        let own =
            bindings.iter().filter(|(_, binding)| binding.role == Key::of(role)).collect_vec();
        let reads = Kinds::allowed(role, &["get", "list", "watch"]);
        let custom = reads
            .groups()
            .filter(|it| Resource::new(it, "", "", "").is_custom() || *it == "*")
            .collect_vec();
        // A role that people hold is theirs, whatever it names.
        let is_programs =
            own.iter().all(|(it, binding)| binding.is_only_for(|_| true) && is_loose(remains, it));
        if is_programs
            && custom.iter().all(|group| by_group.contains_key(group))
            && let Some((_, objects)) =
                by_group.iter_mut().find(|(group, _)| custom.contains(group))
        {
            objects.extend(own.iter().map(|(binding, _)| *binding).chain([role]));
        }
    }
    let evidence = "no running pod has a role that names this API group";
    by_group
        .into_iter()
        .map(|(group, objects)| Group::new(group.into(), evidence, objects, &[]))
        .collect()
}

/// Whether the first word of a program's name is one of a domain's, as in `velero` and `velero.io`.
fn shares_a_word(program: &str, domain: &str) -> bool {
    let word = program.split('-').next().unwrap_or_default();
    domain.split(['.', '-']).any(|it| it == word && it != "node")
}

fn claims(remains: &Remains, is_news: impl Fn(&Object) -> bool) -> Vec<Group> {
    let release_of = |object: &Object| {
        let name = object.meta.label(marks::INSTANCE).or(object.meta.label("release"))?;
        Some(ReleaseName { name: name.into(), namespace: object.namespace()?.into() })
    };
    let workloads = remains.inventory.objects().filter(|object| is_workload(object));
    let alive: HashSet<_> = workloads.filter_map(|it| release_of(it)).collect();
    let used: HashSet<_> = pods(remains).flat_map(|pod| &pod.summary.uses).collect();
    let unused = remains.inventory.seen::<PersistentVolumeClaim>().filter(|claim| {
        is_loose(remains, claim) && is_news(claim) && !used.contains(&Key::of(claim))
    });
    let by_release = unused.filter_map(|claim| Some((release_of(claim)?, claim))).into_group_map();
    let gone = by_release
        .into_iter()
        .filter(|(it, _)| !alive.contains(it) && !remains.releases.may_exist(it));
    let evidence = "no pod uses it, and its label names a release that has gone";
    let groups = gone.sorted_by(|one, other| one.0.cmp(&other.0));
    groups
        .map(|(release, claims)| Group::new(release.name, evidence, claims, &["--delete-data"]))
        .collect()
}

fn volumes(remains: &Remains) -> Vec<Group> {
    let released =
        Volume::all(&remains.inventory).filter(|it| it.is_released && is_loose(remains, it.object));
    let group = |volume: Volume| {
        let evidence = format!("its {} has gone; the command leaves the disk itself", volume.claim);
        Group::new(volume.claim.name, &evidence, vec![volume.object], &["--delete-data"])
    };
    released.map(group).collect()
}

/// Taints that a program wrote in its own domain, where no program of that name runs.
fn taints(remains: &Remains) -> Vec<Group> {
    let programs: HashSet<_> = pods(remains).flat_map(|pod| &pod.summary.programs).collect();
    let mut nodes = HashMap::<_, Vec<_>>::new();
    for node in remains.inventory.seen::<Node>() {
        let managers = node.managers().into_iter().filter_map(|entry| entry.manager).collect_vec();
        for key in traces::taints(node).into_iter().map(|taint| taint.key).unique() {
            let is_of = |program: &String| {
                key.contains('/') && shares_a_word(program, finalizers::domain(&key))
            };
            // Only an add-on's agent takes such a taint off.
            let is_awaiting = key.ends_with("not-ready");
            if (is_awaiting || managers.iter().any(is_of))
                && !traces::is_kubernetes_own(&key)
                && !PLATFORMS.iter().any(|it| finalizers::is_within(finalizers::domain(&key), it))
                && !programs.iter().any(|program| is_of(program))
            {
                nodes.entry(key).or_default().push(node);
            }
        }
    }
    let group = |(key, nodes): (String, Vec<&Arc<Object>>)| {
        let names = nodes.iter().map(|node| node.name());
        let command = traces::untaint(&key, names);
        let evidence = format!("it has the taint {key}, and no program of that name runs");
        Group { command, ..Group::new(finalizers::domain(&key).into(), &evidence, nodes, &[]) }
    };
    nodes.into_iter().sorted_by(|one, other| one.0.cmp(&other.0)).map(group).collect()
}
