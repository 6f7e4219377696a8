//! What a pod, or a workload's pods, run and rely on.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{
    ConfigMap, Container, PersistentVolumeClaim, Pod, PodSpec, PodStatus, Secret, Service,
    ServiceAccount, Volume,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::CSIDriver;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use teardown::inventory::View;
use teardown::object::status::{pod_is_finished, pod_is_ready};
use teardown::object::{Key, Malformed, Object};

pub fn is_workload(object: &Object) -> bool {
    object.is::<Pod>() || !object.resource.controlled_kinds().is_empty()
}

/// The selector of a Deployment or the like. None if it would match everything.
pub fn selector_of(workload: &Object) -> Option<Selector> {
    #[derive(Default, Deserialize)]
    struct Spec {
        selector: LabelSelector,
    }
    let selector = Selector::try_from(workload.spec::<Spec>().ok()?.selector).ok()?;
    (!selector.selects_all()).then_some(selector)
}

pub struct PodSummary {
    pub account: Key,
    /// The claims, configuration, classes and Services that it names, and its account.
    pub uses: Vec<Key>,
    /// The keys of the labels that it asks of a node.
    pub node_labels: Vec<String>,
    pub host_paths: Vec<String>,
    pub host_network: bool,
    /// What its programs may call themselves.
    pub programs: Vec<String>,
}

impl PodSummary {
    /// By its template. None if it has none, or is a manifest that only kubectl can read.
    pub fn of(workload: &Object) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            template: Option<Template<PodSpec>>,
            job_template: Option<Template<Box<Spec>>>,
        }
        #[derive(Deserialize)]
        struct Template<T> {
            spec: T,
        }
        if workload.resource.controlled_kinds().is_empty() {
            return None;
        }
        let Spec { template, job_template } = workload.spec().ok()?;
        let pod = template.or_else(|| job_template?.spec.template)?.spec;
        Some(Self::new(&pod, workload.namespace()))
    }

    fn new(pod: &PodSpec, namespace: Option<&str>) -> Self {
        let containers = || pod.containers.iter().chain(pod.init_containers.iter().flatten());
        let account = pod.service_account_name.as_deref().filter(|name| !name.is_empty());
        let account = Key::named::<ServiceAccount>(namespace, account.unwrap_or("default"));
        let (mut uses, mut host_paths) = (vec![account.clone()], Vec::new());
        let secrets = pod.image_pull_secrets.iter().flatten();
        uses.extend(secrets.map(|secret| Key::named::<Secret>(namespace, &secret.name)));
        uses.extend(keys::<PriorityClass>(None, &pod.priority_class_name));
        uses.extend(keys::<RuntimeClass>(None, &pod.runtime_class_name));
        uses.extend(containers().flat_map(|container| read_into_env(container, namespace)));
        uses.extend(containers().flat_map(|container| addressed(container, namespace)));
        for volume in pod.volumes.iter().flatten() {
            uses.extend(keys::<CSIDriver>(None, volume.csi.as_ref().map(|csi| &csi.driver)));
            uses.extend(mounted(volume, namespace));
            host_paths.extend(volume.host_path.iter().map(|host| host.path.clone()));
        }
        Self {
            account,
            uses,
            node_labels: node_labels(pod),
            host_paths,
            host_network: pod.host_network == Some(true),
            programs: containers().flat_map(programs).map(Into::into).collect(),
        }
    }

    /// Whether it writes the configuration by which the kubelet networks pods.
    pub fn is_network(&self) -> bool {
        // The second is MicroK8s'.
        let is_cni =
            |path: &str| path.ends_with("/cni/net.d") || path.ends_with("/args/cni-network");
        self.host_paths.iter().any(|path| is_cni(path.trim_end_matches('/')))
    }
}

/// A pod in brief, since a cluster's pods are too large to keep whole.
pub struct PodState {
    pub summary: PodSummary,
    pub node: Option<String>,
    pub finished: bool,
    /// It is ready, so not crashing, and is not on its way out.
    pub running: bool,
}

impl View for PodState {
    fn of(object: Object) -> Result<(Arc<Object>, Option<Self>), Malformed> {
        if !object.is::<Pod>() {
            return Ok((object.into(), None));
        }
        let (spec, status) = object.spec_and_status::<PodSpec, PodStatus>()?;
        let state = Self {
            summary: PodSummary::new(&spec, object.namespace()),
            node: spec.node_name,
            finished: pod_is_finished(&status),
            running: pod_is_ready(&status) && !object.meta.is_terminating(),
        };
        // A controller's pods are never backed up, and are most of a large cluster.
        let pod = if object.meta.controller().is_some() { object.without_body() } else { object };
        Ok((pod.into(), Some(state)))
    }
}

fn programs(container: &Container) -> impl Iterator<Item = &str> {
    let command = container.command.iter().flatten().next();
    let paths = command.into_iter().chain(&container.image);
    let files = paths.filter_map(|path| path.rsplit('/').next()?.split([':', '@']).next());
    files.chain([container.name.as_str()])
}

fn node_labels(pod: &PodSpec) -> Vec<String> {
    let affinity = pod.affinity.iter().flat_map(|affinity| &affinity.node_affinity);
    let required = affinity.flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
    let terms = required.flat_map(|selector| &selector.node_selector_terms);
    let keys = terms.flat_map(|term| term.match_expressions.iter().flatten()).map(|it| &it.key);
    keys.chain(pod.node_selector.iter().flat_map(|labels| labels.keys())).cloned().collect()
}

/// The Services that its variables and arguments would name, if the hosts in them are Services.
fn addressed(container: &Container, namespace: Option<&str>) -> Vec<Key> {
    let service = |word: &str, is_host: bool| match word.splitn(4, '.').collect::<Vec<_>>()[..] {
        [name, namespace] | [name, namespace, "svc", ..] => {
            Some(Key::named::<Service>(Some(namespace), name))
        }
        [name] if is_host && !name.is_empty() => Some(Key::named::<Service>(namespace, name)),
        _ => None,
    };
    let variables = container.env.iter().flatten().filter_map(|it| {
        Some((
            it.value.as_deref()?,
            ["HOST", "ADDR", "SERVER"].iter().any(|word| it.name.contains(word)),
        ))
    });
    let arguments = container.args.iter().flatten().map(|argument| (argument.as_str(), false));
    let hosts = variables.chain(arguments).flat_map(|(text, is_host)| {
        let is_separator = |it: char| !it.is_ascii_alphanumeric() && !"-.".contains(it);
        text.split(is_separator)
            .filter_map(move |word| service(word, is_host || text.contains(':')))
    });
    hosts.collect()
}

fn mounted(volume: &Volume, namespace: Option<&str>) -> Vec<Key> {
    let projected =
        || volume.projected.iter().flat_map(|projection| projection.sources.iter().flatten());
    let maps = (volume.config_map.iter().map(|map| &map.name))
        .chain(projected().filter_map(|source| Some(&source.config_map.as_ref()?.name)));
    let secrets = (volume.secret.iter().flat_map(|secret| &secret.secret_name))
        .chain(projected().filter_map(|source| Some(&source.secret.as_ref()?.name)));
    let claims = volume.persistent_volume_claim.iter().map(|claim| &claim.claim_name);
    let claims = keys::<PersistentVolumeClaim>(namespace, claims);
    [keys::<ConfigMap>(namespace, maps), keys::<Secret>(namespace, secrets), claims].concat()
}

fn read_into_env(container: &Container, namespace: Option<&str>) -> Vec<Key> {
    let whole = || container.env_from.iter().flatten();
    let single =
        || container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref());
    let maps = (whole().filter_map(|source| Some(&source.config_map_ref.as_ref()?.name)))
        .chain(single().filter_map(|source| Some(&source.config_map_key_ref.as_ref()?.name)));
    let secrets = (whole().filter_map(|source| Some(&source.secret_ref.as_ref()?.name)))
        .chain(single().filter_map(|source| Some(&source.secret_key_ref.as_ref()?.name)));
    [keys::<ConfigMap>(namespace, maps), keys::<Secret>(namespace, secrets)].concat()
}

fn keys<'a, K: k8s_openapi::Resource>(
    namespace: Option<&str>,
    names: impl IntoIterator<Item = &'a String>,
) -> Vec<Key> {
    names.into_iter().map(|name| Key::named::<K>(namespace, name)).collect()
}
