//! The pods behind webhooks that admit pods. While none of them serves, new pods are refused, or
//! come without what the webhook would have added.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use serde::Deserialize;
use teardown::object::{Key, Malformed, Object, webhooks};

use super::SelectingService;
use crate::model::cluster::{ClusterIndex, Namespaces, Pod, selector};

pub struct Admitter {
    pub webhook: String,
    service: Arc<SelectingService>,
    rule: PodWebhook,
}

/// One webhook of a configuration.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodWebhook {
    name: String,
    rules: Vec<RuleWithOperations>,
    failure_policy: String,
    namespace_selector: Option<LabelSelector>,
    object_selector: Option<LabelSelector>,
    #[serde(skip)]
    service: Option<Key>,
}

impl PodWebhook {
    /// Those that see new pods.
    pub fn all_of(configuration: Object) -> Result<Option<Vec<Self>>, Malformed> {
        let all = webhooks::entries(&configuration)?.into_iter().filter_map(|entry| {
            Some(Self {
                service: webhooks::backend_of_entry(&entry),
                ..Self::deserialize(&entry).ok()?
            })
        });
        Ok(Some(all.filter(|webhook| webhook.rules.iter().any(covers_new_pods)).collect()))
    }

    /// None if no Service of this cluster selects pods for it.
    pub fn served_by(self, services: &[Arc<SelectingService>]) -> Option<Admitter> {
        let service =
            services.iter().find(|service| Some(&service.key) == self.service.as_ref())?;
        Some(Admitter { webhook: self.name.clone(), service: service.clone(), rule: self })
    }
}

fn covers_new_pods(rule: &RuleWithOperations) -> bool {
    let has = |list: &Option<Vec<String>>, wanted| {
        list.iter().flatten().any(|given| ["*", "*/*", wanted].contains(&given.as_str()))
    };
    has(&rule.operations, "CREATE") && has(&rule.api_groups, "") && has(&rule.resources, "pods")
}

impl Admitter {
    pub fn has(&self, pod: &Pod) -> bool {
        self.service.selects(pod)
    }

    pub fn pods<'a>(&'a self, index: &'a ClusterIndex) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.service.pods(index)
    }

    /// Whether the replacement of its last pod would be refused for the lack of that pod.
    pub fn guards_itself(&self, pod: &Pod, namespaces: &Namespaces) -> bool {
        let all_unless = |written| selector(written).unwrap_or_default();
        self.rule.failure_policy != "Ignore"
            && namespaces.matches(&all_unless(&self.rule.namespace_selector), pod.namespace())
            && all_unless(&self.rule.object_selector).matches(&pod.meta().labels)
    }
}
