//! Warns of what stays and will stop working.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;
use teardown::kubectl::Kubectl;
use teardown::object::{Key, Object};
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::{authors, finalizers, is_volume, is_workload, webhooks};

pub fn finalizers(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    if !draft.going.objects().any(|object| is_workload(object)) {
        return verdicts;
    }
    for (name, mut objects) in finalizers::holding(draft.inventory.objects()) {
        let is_ours = draft.evidence.owns_finalizer(name);
        objects.retain(|object| {
            draft.remains(object) && (is_ours || draft.evidence.owns_kind_of(object))
        });
        let held = text::some_of(objects);
        if !held.is_empty() {
            verdicts.warn(
                format!("nothing will be left to remove the finalizer {name} from {held}"),
                "deleting those will hang; delete them first, while the controller runs",
            );
        }
    }
    verdicts
}

pub fn conversions(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let mut broken = draft.profile.conversions.clone();
    broken.retain(|(crd, service)| !draft.goes(crd) && draft.evidence.services.contains(service));
    if !broken.is_empty() {
        let crds = text::some_of(broken.iter().map(|(crd, _)| crd));
        let message = format!(
            "{crds} stays and converts through the add-on's webhook: its other versions will fail, \
             and so may the deletion of namespaces"
        );
        let fix = Kubectl::new(["uninstall", "doctor", "--fix"]);
        verdicts.warn(message, format!("afterwards, turn the conversion off: {fix}"));
    }
    verdicts
}

/// Load balancers whose addresses its programs handed out.
pub fn addresses(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let is_own = |it: String| {
        draft.evidence.program_behind(&it).is_some() || draft.evidence.may_be_program(&it)
    };
    let all = draft.inventory.seen::<Service>().chain(draft.inventory.seen::<Ingress>());
    let served = all.filter(|it| {
        draft.evidence.edits.name_status_of(&it.resource)
            && draft.remains(it)
            && authors::of_status(it).any(is_own)
    });
    let served = text::some_of(served);
    if !served.is_empty() && draft.members().any(|member| is_workload(member)) {
        let message = format!("it handed out the addresses of {served}, which may stop working");
        verdicts.warn(message, "a cloud's load balancer would be left behind; delete those first");
    }
    verdicts
}

/// An injector marks the pods that it has changed with keys in the domain of its webhook.
pub fn injected(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let entries = draft
        .going_of::<MutatingWebhookConfiguration>()
        .flat_map(|it| webhooks::entries(it))
        .flatten();
    let of_pods = entries.filter(|entry| entry["rules"].to_string().contains("\"pods\""));
    let names = of_pods.filter_map(|entry| Some(entry["name"].as_str()?.to_owned())).collect_vec();
    let is_mark = |key: &String| {
        key.split_once('/').is_some_and(|(domain, _)| {
            names.iter().any(|name| finalizers::are_related(name, domain))
        })
    };
    let pods = draft
        .remaining_pods()
        .filter(|(pod, _)| !names.is_empty() && pod.meta.annotations.keys().any(is_mark));
    let apps = text::some_of(
        pods.map(|(pod, _)| draft.inventory.top(pod).object).unique_by(|it| it.uid()),
    );
    if !apps.is_empty() {
        verdicts.warn(
            format!("it has injected parts into {apps}, which may need it"),
            "restart those afterwards",
        );
    }
    verdicts
}

/// OLM leaves an operator running when its Subscription goes.
pub fn subscriptions(draft: &Draft) -> Verdicts {
    const OLM: &str = "operators.coreos.com";
    let mut verdicts = Verdicts::default();
    let is =
        |object: &Object, kind: &str| object.resource.group == OLM && object.resource.kind == kind;
    for subscription in draft.members().filter(|member| is(member, "Subscription")) {
        let namespace = subscription.namespace().unwrap_or_default();
        let mut going = draft.going.objects().filter(|it| it.namespace() == Some(namespace));
        if !going.any(|object| is(object, "ClusterServiceVersion")) {
            let spec = subscription.spec::<Value>().unwrap_or_default();
            let usual = format!("{OLM}/{}.{namespace}", spec["name"].as_str().unwrap_or_default());
            let label = subscription.meta.labels.keys().find(|key| finalizers::domain(key) == OLM);
            let removal =
                Kubectl::new(["uninstall", "-l", label.unwrap_or(&usual), "-n", namespace]);
            verdicts.warn(
                format!("the operator of {subscription} will keep running"),
                format!("to remove it too: {removal}"),
            );
        }
    }
    verdicts
}

/// Pods, claims and Ingresses that stay and name something of the add-on's.
pub fn users(draft: &Draft) -> Verdicts {
    let candidates = draft.add_on.candidates.iter().map(|candidate| &candidate.object);
    let kept_claims = candidates.filter(|object| is_volume(object) && draft.remains(object));
    let own = draft.going.objects().filter(|object| !is_volume(object)).chain(kept_claims);
    let own: HashSet<_> = own.map(|object| Key::of(object)).collect();
    let users = draft.inventory.objects().filter(|object| draft.remains(object));
    let uses =
        users.flat_map(|user| used_by(draft, user).into_iter().map(move |used| (used, user)));
    let mut verdicts = Verdicts::default();
    for (used, users) in uses.filter(|(used, _)| own.contains(used)).into_group_map() {
        verdicts.warn(format!("the add-on's {used} is still used by {}", text::some_of(users)), "");
    }
    verdicts
}

fn used_by(draft: &Draft, user: &Object) -> BTreeSet<Key> {
    if user.is::<PersistentVolumeClaim>() {
        BTreeSet::from_iter(class::<StorageClass>(user, "storageClassName"))
    } else if user.is::<Ingress>() {
        BTreeSet::from_iter(class::<IngressClass>(user, "ingressClassName"))
    } else if let Some(pod) = draft.inventory.view(user).filter(|pod| !pod.finished) {
        let named = pod.summary.uses.iter().filter_map(|used| draft.inventory.get(used));
        named.flat_map(|object| used_by(draft, object)).chain(pod.summary.uses.clone()).collect()
    } else {
        BTreeSet::new()
    }
}

fn class<K: k8s_openapi::Resource>(object: &Object, field: &str) -> Option<Key> {
    Some(Key::named::<K>(None, object.spec::<Value>().ok()?[field].as_str()?))
}
