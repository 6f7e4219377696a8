//! What is wrong, and its cure. Nothing here does I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, NamespaceStatus, Node, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};
use teardown::error::Notice;
use teardown::object::status;
use teardown::object::{Object, Resource, marks};
use teardown::plan::{Step, Verb};
use teardown::run::actions::{AwaitGone, Edit, Patch};
use teardown::run::stuck;
use teardown::text;

use super::examine::Examination;
use crate::actions::{self, Unfinalize};
use crate::args::Doctor;
use crate::model::{Crd, Key, callers, finalizers};
use crate::sources::helm::ReleaseName;
use crate::survey::releases;

pub struct Finding {
    pub object: Arc<Object>,
    pub problem: String,
    pub cure: Cure,
}

pub enum Cure {
    Repair(Step),
    /// Removes finalizers.
    Free(Step),
    Uninstall(ReleaseName),
    /// Nothing that we may do.
    Advice(String),
}

impl Cure {
    pub fn hint(&self) -> String {
        match self {
            Self::Repair(_) | Self::Free(_) => "--fix".into(),
            Self::Uninstall(it) => {
                format!("kubectl uninstall helm/{} -n {}", it.name, it.namespace)
            }
            Self::Advice(advice) => advice.clone(),
        }
    }
}

pub fn diagnose(
    seen: &Examination,
    doctor: &Doctor,
    now: Timestamp,
) -> Result<(Vec<Finding>, Vec<Notice>)> {
    let mut findings = Vec::new();
    for caller in seen.world.all().filter(|it| callers::is_caller(it) || it.is::<Crd>()) {
        findings.extend(dead_calls(seen, caller)?);
    }
    let overdue = |object: &Object| {
        let waited = object.meta.deletion_timestamp.map(|due| now.duration_since(due).try_into());
        waited.and_then(Result::ok).is_some_and(|it: std::time::Duration| it >= doctor.stuck_after)
    };
    let (stuck, recent): (Vec<_>, Vec<_>) =
        seen.terminating.iter().partition(|object| overdue(object) || has_failed_to_empty(object));
    findings.extend(stuck.into_iter().map(|object| held(seen, object, doctor, now)));
    findings.extend(releases::newest(&seen.records).into_iter().filter_map(half_uninstalled));

    let mut warnings = seen.warnings.clone();
    let recent =
        text::some_of(recent.into_iter().filter(|it| finalizers::custom(it).next().is_some()));
    if !recent.is_empty() {
        let message = format!("a finalizer holds {recent}, but not for long enough to count");
        warnings.push(Notice::new(message).hint("look again later, or pass --stuck-after=0"));
    }
    Ok((findings, warnings))
}

fn dead_calls(seen: &Examination, caller: &Arc<Object>) -> Result<Vec<Finding>> {
    let services =
        callers::backends(caller)?.into_iter().flatten().filter(|it| !seen.unread.contains(it));
    let (missing, present): (BTreeSet<_>, _) =
        services.partition(|it| seen.world.get(it).is_none());
    let verb = if caller.is::<Crd>() { "converts through" } else { "calls" };
    let finding = |problem, cure| Finding { object: caller.clone(), problem, cure };
    let mut findings = Vec::new();
    if !missing.is_empty() {
        let problem = format!("{verb} {}, which does not exist", text::some_of(&missing));
        let step = if caller.is::<Crd>() {
            Some(stop_converting(caller, &missing))
        } else {
            actions::callers::removal(caller, &missing)?
        };
        let cure = match step.filter(|_| !marks::is_kept(&caller.meta)) {
            Some(step) => Cure::Repair(Step {
                reason: format!("{}, which does not exist", step.reason),
                ..step
            }),
            None => Cure::Advice(format!("it is marked {}", marks::KEEP)),
        };
        findings.push(finding(problem, cure));
    }
    for service in present.iter().filter(|service| !may_answer(seen, service)) {
        let problem = format!("{verb} {service}, which has no ready endpoints");
        findings
            .push(finding(problem, Cure::Advice("it may be restarting; check its pods".into())));
    }
    Ok(findings)
}

fn may_answer(seen: &Examination, service: &Key) -> bool {
    let namespace = service.namespace.as_deref();
    let spec = seen.world.get(service).and_then(|it| it.spec::<ServiceSpec>().ok());
    let is_its = |slice: &&Arc<Object>| {
        (slice.namespace(), slice.meta.label("kubernetes.io/service-name"))
            == (namespace, Some(&*service.name))
    };
    let slices =
        seen.world.every::<EndpointSlice>().filter(is_its).flat_map(|it| it.parse::<Value>());
    let mut endpoints =
        slices.flat_map(|it| it["endpoints"].as_array().cloned().unwrap_or_default());
    spec.is_some_and(|spec| spec.external_name.is_some())
        || !seen.world.covers(&Resource::of::<EndpointSlice>(), namespace)
        || endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false)
}

fn stop_converting(crd: &Arc<Object>, missing: &BTreeSet<Key>) -> Step {
    let reason = format!(
        "serves every version unconverted, as it converts through {}",
        text::some_of(missing)
    );
    let missing = missing.clone();
    let patch = Patch::new(crd, move |current| {
        let is_dead = callers::backends(current)?.iter().flatten().any(|it| missing.contains(it));
        let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
        Ok(if is_dead { Edit::Merge(patch) } else { Edit::Unneeded })
    });
    patch.backed_up().step(Verb::PATCH, reason)
}

fn has_failed_to_empty(object: &Object) -> bool {
    let status =
        object.is::<Namespace>().then(|| object.status::<NamespaceStatus>().ok()).flatten();
    let mut conditions = status.and_then(|status| status.conditions).into_iter().flatten();
    conditions.any(|condition| condition.status == "True" && condition.type_.ends_with("Failure"))
}

fn held(seen: &Examination, object: &Arc<Object>, doctor: &Doctor, now: Timestamp) -> Finding {
    let node_is_down = |name: &str| {
        let node = seen.world.get(&Key::named::<Node>(None, name));
        node.is_some_and(|node| status::node_is_down(node))
    };
    let Notice { message, hint } = stuck::explain(object, node_is_down, now);
    let cause = message.trim_start_matches(&format!("{object} "));
    let problem =
        format!("terminating for {}: it {cause}", text::age(object.meta.deletion_timestamp, now));
    let removable = object
        .meta
        .finalizers
        .iter()
        .filter(|it| doctor.finalizers.removes(it))
        .cloned()
        .collect_vec();
    let custom = finalizers::custom(object).join(",");
    let cure = if !removable.is_empty() && !marks::is_kept(&object.meta) {
        Cure::Free(Unfinalize::step(object, removable, false))
    } else if !custom.is_empty() {
        let flag = text::shell_word(&custom);
        Cure::Advice(format!(
            "if its controller has gone for good: --fix --remove-finalizers={flag}"
        ))
    } else if object.is::<Namespace>() {
        Cure::Advice("it goes by itself once that is fixed".into())
    } else {
        Cure::Advice(hint)
    };
    Finding { object: object.clone(), problem, cure }
}

pub fn await_end(object: &Arc<Object>) -> Step {
    Step::new(Verb::WAIT, object, "until it has gone", AwaitGone::new(object))
}

fn half_uninstalled(record: &Arc<Object>) -> Option<Finding> {
    let release = ReleaseName::of_record(record);
    (record.meta.label("status") == Some("uninstalling")).then(|| Finding {
        object: record.clone(),
        problem: format!("{release} is stuck uninstalling"),
        cure: Cure::Uninstall(release),
    })
}
