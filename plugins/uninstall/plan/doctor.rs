//! What is wrong, and the plan that fixes it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, NamespaceStatus, Node, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::Value;
use teardown::error::Notice;
use teardown::inventory::Seen;
use teardown::kubectl::Kubectl;
use teardown::object::{Crd, Key, Object, Resource, marks, status};
use teardown::plan::Verb;
use teardown::run::actions::AwaitGone;
use teardown::run::stuck;
use teardown::{Plan, Step, text};

use super::uninstall;
use crate::actions;
use crate::actions::finalizers::RemoveFinalizers;
use crate::model::helm::{Record, ReleaseName};
use crate::model::journal::Journal;
use crate::model::{AddOn, DoctorOptions, Options, finalizers, webhooks};
use crate::survey::doctor::Health;

/// How long Helm waits for a hook by default.
const HELMS_TIMEOUT: Duration = Duration::from_secs(5 * 60);

pub struct Finding {
    pub object: Arc<Object>,
    pub problem: String,
    pub fix: Fix,
}

pub enum Fix {
    Repair(Step),
    RemoveFinalizers(Step),
    Uninstall(ReleaseName),
    /// Nothing that we may do.
    Advice(String),
}

impl Fix {
    pub fn hint(&self) -> String {
        match self {
            Self::Repair(_) | Self::RemoveFinalizers(_) => "--fix".into(),
            Self::Uninstall(ReleaseName { name, namespace }) => {
                Kubectl::new(["uninstall", &format!("helm/{name}")])
                    .in_namespace(Some(namespace))
                    .into()
            }
            Self::Advice(advice) => advice.clone(),
        }
    }
}

/// Fails rather than find nothing where the server did not answer.
pub fn diagnose(
    health: &Health,
    options: &DoctorOptions,
    now: Timestamp,
) -> Result<(Vec<Finding>, Vec<Notice>)> {
    let (inventory, mut findings) = (&health.inventory, Vec::new());
    for webhook in webhooks::among(inventory).chain(inventory.seen::<Crd>()) {
        if options.namespace.as_ref().is_none_or(|name| concerns(health, webhook, name)) {
            findings.extend(dead_calls(health, webhook));
        }
    }
    let is_stuck = |object: &&Arc<Object>| {
        let waited = object.meta.deletion_timestamp.map(|due| now.duration_since(due));
        waited.and_then(|waited| waited.try_into().ok()) >= Some(options.stuck_after)
            || has_failed_to_empty(object)
    };
    let (stuck, recent): (Vec<_>, Vec<_>) = health.terminating.iter().partition(is_stuck);
    findings.extend(stuck.into_iter().map(|object| held(health, object, options, now)));
    let (abandoned, under_way): (Vec<_>, Vec<_>) =
        health.uninstalling.iter().partition(|(_, record)| is_abandoned(record, options, now));
    findings.extend(abandoned.into_iter().map(|(release, record)| Finding {
        object: record.clone(),
        problem: format!("{release} is stuck uninstalling"),
        fix: Fix::Uninstall(release.clone()),
    }));

    let failed = inventory.gaps().into_iter().filter(|gap| !gap.is_forbidden());
    let mut failures = failed.map(|gap| Notice::new(gap.to_string())).collect_vec();
    failures.extend(inventory.catalog().discovery.warnings());
    if findings.is_empty() && !failures.is_empty() {
        bail!(failures.remove(0));
    }
    let mut warnings = inventory.warnings();
    let recent = text::some_of(recent.into_iter().filter(|object| finalizers::has_custom(object)));
    if !recent.is_empty() {
        let message = format!("a finalizer holds {recent}, but not for long enough to count");
        warnings.push(Notice::new(message).hint("look again later, or pass --stuck-after=0"));
    }
    if !under_way.is_empty() {
        let releases = text::some_of(under_way.iter().map(|(release, _)| release));
        let message = format!("{releases} is being uninstalled, and Helm may still be at it");
        warnings.push(Notice::new(message).hint("look again later, or pass --stuck-after=0"));
    }
    Ok((findings, warnings))
}

fn is_abandoned(record: &Object, options: &DoctorOptions, now: Timestamp) -> bool {
    let modified = record
        .meta
        .label("modifiedAt")
        .and_then(|it| Timestamp::from_second(it.parse().ok()?).ok());
    let waits =
        !options.stuck_after.is_zero() && Record::decode(record).is_ok_and(|it| it.runs_a_hook());
    let patience = options.stuck_after + if waits { HELMS_TIMEOUT } else { Duration::ZERO };
    modified.is_none_or(|then| {
        now.duration_since(then).try_into().unwrap_or(Duration::ZERO) >= patience
    })
}

/// Whether it calls into `namespace`, or is what the namespace says that it is held up by.
fn concerns(health: &Health, webhook: &Object, namespace: &str) -> bool {
    let statuses = health
        .terminating
        .iter()
        .filter(|it| it.is::<Namespace>())
        .flat_map(|it| it.status::<Value>());
    let causes = statuses.map(|status| status["conditions"].to_string()).join("");
    let entries = webhooks::entries(webhook).unwrap_or_default();
    let names =
        entries.iter().filter_map(|entry| Some(format!("\\\"{}\\\"", entry["name"].as_str()?)));
    let group = webhook.name().split_once('.').filter(|_| entries.is_empty());
    webhooks::references(webhook)
        .iter()
        .any(|service| service.namespace.as_deref() == Some(namespace))
        || names
            .chain(group.map(|(_, group)| format!(" {group}/")))
            .any(|name| causes.contains(&name))
}

fn dead_calls(health: &Health, webhook: &Arc<Object>) -> Vec<Finding> {
    let mut services = webhooks::references(webhook);
    services.retain(|service| !health.unread.contains(service));
    let (missing, present): (BTreeSet<_>, _) =
        services.into_iter().partition(|service| health.inventory.get(service).is_none());
    let verb = if webhook.is::<Crd>() { "converts through" } else { "calls" };
    let finding = |problem, fix| Finding { object: webhook.clone(), problem, fix };
    let mut findings = Vec::new();
    if !missing.is_empty() {
        let problem = format!("{verb} {}, which does not exist", text::some_of(&missing));
        let step = if webhook.is::<Crd>() {
            Some(actions::webhooks::stop_converting(webhook, &missing))
        } else {
            actions::webhooks::removal(webhook, &missing)
        };
        let fix = match step {
            Some(step) if !marks::is_kept(&webhook.meta) => Fix::Repair(Step {
                reason: format!("{}, which does not exist", step.reason),
                ..step
            }),
            _ => Fix::Advice(format!("it is marked {}", marks::KEEP)),
        };
        findings.push(finding(problem, fix));
    }
    for service in present.iter().filter(|service| !may_answer(health, service)) {
        let problem = format!("{verb} {service}, which has no ready endpoints");
        findings.push(finding(problem, Fix::Advice("it may be restarting; check its pods".into())));
    }
    findings
}

fn may_answer(health: &Health, service: &Key) -> bool {
    let namespace = service.namespace.as_deref();
    let spec = health.inventory.get(service).and_then(|service| service.spec::<ServiceSpec>().ok());
    let Seen::All(mut slices) = health.inventory.of(&Resource::of::<EndpointSlice>(), namespace)
    else {
        return true;
    };
    slices.retain(|slice| slice.meta.label("kubernetes.io/service-name") == Some(&service.name));
    let slices = slices.iter().flat_map(|slice| slice.parse::<Value>());
    let mut endpoints =
        slices.flat_map(|slice| slice["endpoints"].as_array().cloned().unwrap_or_default());
    spec.is_some_and(|spec| spec.external_name.is_some())
        || endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false)
}

fn has_failed_to_empty(object: &Object) -> bool {
    if !object.is::<Namespace>() {
        return false;
    }
    let status = object.status::<NamespaceStatus>().ok();
    let mut conditions = status.and_then(|status| status.conditions).into_iter().flatten();
    conditions.any(|condition| condition.status == "True" && condition.type_.ends_with("Failure"))
}

fn held(health: &Health, object: &Arc<Object>, options: &DoctorOptions, now: Timestamp) -> Finding {
    let node_is_down = |name: &str| {
        let node = health.inventory.get(&Key::named::<Node>(None, name));
        node.is_some_and(|node| status::node_is_down(node))
    };
    let Notice { message, hint } = stuck::explain(object, node_is_down, now);
    let cause = message.trim_start_matches(&format!("{object} "));
    let problem =
        format!("terminating for {}: it {cause}", text::age(object.meta.deletion_timestamp, now));
    let mut removable = object.meta.finalizers.clone();
    removable.retain(|finalizer| options.remove_finalizers.includes(finalizer));
    let custom = finalizers::custom(object).join(",");
    let fix = if !removable.is_empty() && !marks::is_kept(&object.meta) {
        Fix::RemoveFinalizers(RemoveFinalizers::step(object, removable, false))
    } else if !custom.is_empty() {
        let flag = text::shell_word(&custom);
        Fix::Advice(format!(
            "if its controller has gone for good: {}--remove-finalizers={flag}",
            if options.is_fixing { "" } else { "--fix " }
        ))
    } else if object.is::<Namespace>() {
        Fix::Advice("it goes by itself once that is fixed".into())
    } else {
        Fix::Advice(hint)
    };
    Finding { object: object.clone(), problem, fix }
}

/// `stuck` are the releases that the findings name.
pub fn plan(
    (findings, warnings): (Vec<Finding>, Vec<Notice>),
    stuck: &[AddOn],
    options: &Options,
) -> Result<Plan> {
    let mut plan = Plan::default();
    plan.identity = "doctor".into();
    plan.warnings = warnings;
    plan.when_empty = Some(Notice::new("Nothing that --fix can fix."));
    // Dead webhooks may refuse whatever else is to be done.
    let repaired = plan.join([]);
    for Finding { object, problem, fix } in findings {
        let hint = fix.hint();
        match fix {
            Fix::Repair(step) => {
                let repair = plan.add(step);
                plan.order(repair, repaired);
            }
            Fix::RemoveFinalizers(step) => {
                let freed = plan.add(step.after([repaired]));
                let wait =
                    Step::new(Verb::WAIT, &object, "until it has gone", AwaitGone::new(&object));
                plan.add(wait.after([freed]));
            }
            Fix::Uninstall(name) => {
                let is_named = |add_on: &&AddOn| {
                    add_on.release.as_ref().is_some_and(|release| release.name == name)
                };
                let Some(add_on) = stuck.iter().find(is_named) else { continue };
                let add_on = std::slice::from_ref(add_on);
                match uninstall::plan(add_on, options)?.blockers.first() {
                    Some(blocker) => {
                        let obstacle = blocker.message.replace('\n', " ");
                        plan.keep(&object, format!("{problem}; {obstacle}; {hint}"));
                    }
                    None => uninstall::add_to(&mut plan, add_on, options, repaired)?,
                }
            }
            Fix::Advice(_) => plan.keep(&object, format!("{problem}; {hint}")),
        }
    }
    Ok(plan)
}

/// Removes what holds up a Namespace that is terminating, and nothing else.
pub fn unstick(
    namespace: &Arc<Object>,
    (mut findings, warnings): (Vec<Finding>, Vec<Notice>),
    journals: &[Journal],
) -> Result<Plan> {
    findings.retain(|it| !it.object.is::<Namespace>() || finalizers::has_custom(&it.object));
    let advised =
        findings.extract_if(.., |it| matches!(it.fix, Fix::Advice(_) | Fix::Uninstall(_)));
    let blockers =
        advised.filter(|it| it.object.meta.is_terminating() || it.object.is::<APIService>());
    let blockers = blockers.map(|Finding { object, problem, fix }| {
        Notice::new(format!("{object}: {problem}")).hint(fix.hint())
    });
    let blockers = blockers.collect();
    let mut plan = plan((findings, warnings), &[], &Options::default())?;
    plan.blockers = blockers;
    plan.targets.push(namespace.name().into());
    let fixes = plan.graph().map(|(id, _)| id).collect_vec();
    let wait = Step::new(Verb::WAIT, namespace, "until it has gone", AwaitGone::new(namespace));
    let gone = plan.add(wait.after(fixes));
    journals.iter().for_each(|journal| _ = plan.add(journal.remove().after([gone])));
    Ok(plan)
}
