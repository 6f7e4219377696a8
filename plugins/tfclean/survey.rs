//! Reads what the planner needs: one list for each kind, all at once.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::{join, join_all};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    Pod, PodSpec, PodStatus, PodTemplateSpec, ReplicationController, Service,
};
use serde::Deserialize;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::object::{Labels, Malformed, Object, Owner, Resource, Usage, pod_is_finished};

use crate::classic::evidence::{self, Evidence};

#[derive(Default)]
pub struct Snapshot {
    /// None for all of them.
    pub namespace: Option<String>,
    pub workloads: Vec<Workload>,
    pub services: Vec<Selecting>,
    /// The kinds of workload that were listed.
    pub listed: Vec<Resource>,
    pub warnings: Vec<Notice>,
}

impl Snapshot {
    /// Whether an owner of this kind would be in the snapshot if it existed.
    pub fn covers(&self, owner: &Owner) -> bool {
        self.listed
            .iter()
            .any(|resource| resource.kind == owner.kind && resource.group == owner.group())
    }

    /// `in namespace ml`.
    pub fn place(&self) -> String {
        self.namespace
            .as_ref()
            .map_or("in any namespace".into(), |namespace| format!("in namespace {namespace}"))
    }
}

/// A pod, or a controller of pods.
pub struct Workload {
    pub object: Arc<Object>,
    /// None for a pod.
    template_labels: Option<Labels>,
    pub evidence: Option<Evidence>,
    /// A pod that has not finished.
    pub is_live_pod: bool,
    pub holds: Usage,
}

impl Workload {
    pub fn of(object: Object) -> Result<Self, Malformed> {
        #[derive(Default, Deserialize)]
        struct Controller {
            #[serde(default)]
            template: PodTemplateSpec,
        }
        let (template_labels, spec, status) = if object.is::<Pod>() {
            let (spec, status) = object.spec_and_status::<PodSpec, PodStatus>()?;
            (None, spec, Some(status))
        } else {
            let template = object.spec::<Controller>()?.template;
            let labels = template.metadata.and_then(|metadata| metadata.labels).unwrap_or_default();
            (Some(labels), template.spec.unwrap_or_default(), None)
        };
        Ok(Self {
            evidence: evidence::of_task(
                &object.meta,
                template_labels.as_ref().unwrap_or(&object.meta.labels),
                &spec,
            ),
            is_live_pod: status.as_ref().is_some_and(|status| !pod_is_finished(status)),
            holds: status.map(|status| Usage::held_by(&spec, &status)).unwrap_or_default(),
            template_labels,
            // What has an owner is not backed up, and is most of a large cluster.
            object: if object.meta.owner().is_some() { object.without_body() } else { object }
                .into(),
        })
    }

    /// The labels by which a Service would select it, or its pods.
    pub fn pod_labels(&self) -> &Labels {
        self.template_labels.as_ref().unwrap_or(&self.object.meta.labels)
    }
}

/// A Service and its selector.
pub struct Selecting {
    pub object: Arc<Object>,
    pub selector: Labels,
}

impl Selecting {
    pub fn of(object: Object) -> Result<Self, Malformed> {
        Ok(Self { selector: selector_of(&object)?, object: object.into() })
    }
}

pub fn selector_of(service: &Object) -> Result<Labels, Malformed> {
    #[derive(Default, Deserialize)]
    struct Spec {
        selector: Option<Labels>,
    }
    Ok(service.spec::<Spec>()?.selector.unwrap_or_default())
}

pub fn workload_kinds() -> [Resource; 6] {
    [
        Resource::of::<Pod>(),
        Resource::of::<ReplicationController>(),
        Resource::of::<ReplicaSet>(),
        Resource::of::<Deployment>(),
        Resource::of::<StatefulSet>(),
        Resource::of::<Job>(),
    ]
}

pub async fn survey(cluster: &Cluster, namespace: Option<&str>) -> Result<Snapshot> {
    let (queries, services) =
        (workload_kinds().map(|kind| Query::new(kind, namespace)), Query::of::<Service>(namespace));
    let (lists, selecting) = join(
        join_all(
            queries
                .iter()
                .map(|query| cluster.list_map(query, |object| Workload::of(object).map(Some))),
        ),
        cluster.list_map(&services, |object| Selecting::of(object).map(Some)),
    )
    .await;

    let mut snapshot = Snapshot { namespace: namespace.map(Into::into), ..Snapshot::default() };
    for (query, list) in queries.into_iter().zip(lists) {
        match list {
            Err(error) if error.is_forbidden() && !query.resource.is::<Pod>() => {
                snapshot.warnings.push(Notice::new(format!(
                    "you may not list {query}, so those and their pods are kept"
                )));
            }
            list => {
                snapshot.workloads.extend(list.with_context(|| format!("cannot list {query}"))?);
                snapshot.listed.push(query.resource);
            }
        }
    }
    snapshot.services = selecting.with_context(|| format!("cannot list {services}"))?;
    Ok(snapshot)
}
