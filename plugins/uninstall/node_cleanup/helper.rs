//! The helper: a workload whose pods run the component's container once, as an init container.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::PodStatus;
use serde::Deserialize;
use serde_json::{Value, json};
use teardown::object::Object;

use crate::actions::pods;
use crate::model::cleanup::HELPER_LABEL;
use crate::model::recipes::Component;

/// No node has this label.
pub(super) const PARKED: &str = "teardown/parked";
/// The original's node affinity, to which each placement adds its own.
pub(super) const AFFINITY: &str = "teardown/node-affinity";
pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// Annotations of the tools that would take the helper for their own.
const MARKS: [&str; 4] = ["helm.sh/", "argocd.argoproj.io/", "fluxcd.io/", "teardown/"];

pub struct Pause {
    pub image: String,
    pub command: Vec<String>,
}

/// It is parked. The manifest is worked on as JSON, so that fields newer than this program survive.
pub fn build(original: &Object, recipe: &Component, pause: &Pause) -> Result<Value> {
    let mut template = original.to_value()?["spec"]["template"].take();
    let labels = json!({HELPER_LABEL: original.uid()});
    let mut pod = template["spec"].take();
    let dropped = run_once(&mut pod, recipe, pause)
        .with_context(|| format!("cannot clean up after {original}"))?;
    let mut annotations =
        template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| {
        let is_for =
            |name: &String| key.starts_with("container.") && key.ends_with(&format!("/{name}"));
        !MARKS.iter().any(|mark| key.contains(mark)) && !dropped.iter().any(is_for)
    });
    let terms = pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].take();
    // Rules about other pods refer to labels that the helper does not have.
    remove(&mut pod, &["affinity", "topologySpreadConstraints", "readinessGates"]);
    // `sleep` as process 1 ignores the signal to stop.
    pod["terminationGracePeriodSeconds"] = 1.into();

    let mut spec = json!({"selector": {"matchLabels": labels}});
    if original.is::<DaemonSet>() {
        pod["nodeSelector"][PARKED] = "true".into();
        spec["updateStrategy"] = json!({"type": "OnDelete"});
    } else {
        spec["replicas"] = 0.into();
        spec["strategy"] = json!({"type": "Recreate"});
    }
    spec["template"] =
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod});
    Ok(json!({
        "apiVersion": original.resource.api_version(),
        "kind": original.resource.kind,
        "metadata": {"labels": labels, "annotations": {AFFINITY: terms.to_string()}},
        "spec": spec,
    }))
}

/// Returns the names of the containers that were dropped.
fn run_once(pod: &mut Value, recipe: &Component, pause: &Pause) -> Result<Vec<String>> {
    let name_of = |container: &Value| container["name"].as_str().unwrap_or_default().to_owned();
    let all = pod["containers"].as_array().cloned().unwrap_or_default();
    let chosen = if recipe.containers.is_empty() {
        all.iter().take(1).map(name_of).collect()
    } else {
        recipe.containers.clone()
    };
    let mut steps = pod["initContainers"].as_array().cloned().unwrap_or_default();
    for name in &chosen {
        let container = all.iter().find(|container| name_of(container) == *name);
        steps.push(cleaning(
            container.with_context(|| format!("it has no container {name}"))?,
            recipe,
        ));
    }
    let taken: Vec<_> = steps.iter().map(name_of).collect();
    let mut names =
        std::iter::successors(Some("pause".to_owned()), |name| Some(format!("{name}-1")));
    // Its limits and its security settings have passed whatever admission the namespace has.
    let mut idle = steps.last().and_then(Value::as_object).cloned().unwrap_or_default();
    idle.retain(|field, _| matches!(field.as_str(), "resources" | "securityContext"));
    let mut idle = Value::from(idle);
    if let Some(security) = idle.get_mut("securityContext") {
        remove(security, &["privileged"]);
        if let Some(capabilities) = security.get_mut("capabilities") {
            remove(capabilities, &["add"]);
        }
    }
    idle["name"] = names.find(|name| !taken.contains(name)).into();
    idle["image"] = pause.image.as_str().into();
    idle["command"] = json!(pause.command);
    (pod["initContainers"], pod["containers"]) = (steps.into(), json!([idle]));
    Ok(all.iter().map(name_of).filter(|name| !chosen.contains(name)).collect())
}

fn cleaning(container: &Value, recipe: &Component) -> Value {
    let mut container = container.clone();
    let probes = ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle"];
    remove(&mut container, &probes);
    remove(&mut container, &["ports", "resizePolicy", "restartPolicy", "restartPolicyRules"]);
    let given = container["env"].as_array().into_iter().flatten();
    let kept = given.filter(|variable| {
        !variable["name"].as_str().is_some_and(|name| recipe.env.contains_key(name))
    });
    let added = recipe.env.iter().map(|(name, value)| json!({"name": name, "value": value}));
    container["env"] = kept.cloned().chain(added).collect();
    if !recipe.command.is_empty() {
        container["command"] = json!(recipe.command);
        remove(&mut container, &["args"]);
    }
    container
}

fn remove(object: &mut Value, fields: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

/// One of its pods, for a dry run.
pub fn pod_of(helper: &Value, name: &str) -> Value {
    let template = &helper["spec"]["template"];
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    pod["metadata"]["generateName"] = format!("{name}-").into();
    remove(&mut pod["spec"]["nodeSelector"], &[PARKED]);
    pod
}

/// How the cleanup in one pod has ended, if it has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Cleaned,
    Failed(String),
}

/// Goes by exit codes. The pause container may never start, and that does no harm.
pub fn ending(pod: &Object) -> Result<Option<Ending>> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        init_containers: Vec<Named>,
    }
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let (spec, status) = pod.spec_and_status::<Spec, PodStatus>()?;
    let statuses = status.init_container_statuses.unwrap_or_default();
    // Init containers run in turn, and the cleanup is the last.
    let last = spec.init_containers.last().map(|container| container.name.as_str());
    let own = statuses.iter().find(|container| Some(&*container.name) == last);
    let exit = own.and_then(|container| container.state.as_ref()?.terminated.as_ref());
    if exit.is_some_and(|exit| exit.exit_code == 0) {
        return Ok(Some(Ending::Cleaned));
    }
    let has_failed = statuses.iter().any(|container| pods::failure(container).is_some());
    Ok(if has_failed { pods::why_failed(pod).map(Ending::Failed) } else { None })
}
