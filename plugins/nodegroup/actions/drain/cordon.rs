//! The marks that a drain puts on a node, and taking exactly those off again.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};
use teardown::Step;
use teardown::object::Object;
use teardown::plan::Verb;
use teardown::run::actions::{Edit, Patch};

use super::apps::AppsBefore;
use crate::model::{EXCLUDED, Node};

/// Annotations that say which of the two marks are ours.
const WE_CORDONED: &str = "teardown/cordoned";
const WE_EXCLUDED: &str = "teardown/excluded-from-load-balancers";
/// The apps that its drain still waits for, so that a rerun does too.
const AWAITED: &str = "teardown/awaited-apps";
/// The field manager that the API server derives from our user agent.
const MANAGER: &str = "kubectl-nodegroup";

pub fn is_needed(node: &Node, exclude: bool) -> bool {
    !node.cordoned || (exclude && !node.is_excluded())
}

pub fn cordon(node: &Node, exclude: bool, awaited: AppsBefore) -> Step {
    let reason = match (node.cordoned, exclude && !node.is_excluded()) {
        (false, false) => "so that no pod moves twice",
        (false, true) => "so that no pod moves twice; it leaves external load balancers",
        (true, _) => "already cordoned; it leaves external load balancers",
    };
    mark(node, true, exclude, awaited).step(Verb("cordon", "cordoned"), reason)
}

/// For a node whose turn to be drained is still to come. It stays in its load balancers.
pub fn close(node: &Node) -> Option<Step> {
    (!node.cordoned).then(|| cordon(node, false, AppsBefore::new()))
}

/// Whether a drain has begun to empty it.
pub fn is_draining(node: &Node) -> bool {
    node.cordoned
        && [WE_EXCLUDED, AWAITED].iter().any(|key| node.object.meta.annotation(key).is_some())
}

/// For a node that is cordoned already. None if there is nothing to record.
pub fn record(node: &Node, awaited: AppsBefore) -> Option<Step> {
    let step = |awaited| {
        mark(node, false, false, awaited).step(Verb::WRITE_JOURNAL, "the apps to wait for")
    };
    (!awaited.is_empty()).then(|| step(awaited).optional("a rerun would not wait for its apps"))
}

/// Whoever has opened the node again has ended its drain.
pub fn awaited_apps(node: &Node) -> AppsBefore {
    let written = node.object.meta.annotation(AWAITED).filter(|_| node.cordoned);
    written.and_then(|written| serde_json::from_str(written).ok()).unwrap_or_default()
}

/// Records that a node is empty. One that was the last to serve a Service may leave its balancers now.
pub fn drained(node: &Node, exclude: bool) -> Step {
    let reason = "until its pods and volumes have gone, and their apps are back";
    mark(node, false, exclude, AppsBefore::new()).step(Verb("drain", "drained"), reason)
}

fn mark(node: &Node, cordon: bool, exclude: bool, awaited: AppsBefore) -> Patch {
    Patch::new(&node.object, move |object| {
        let node = Node::of(&Arc::new(object.clone()))?;
        let mut patch = Value::Null;
        if cordon && !node.cordoned {
            patch["spec"]["unschedulable"] = true.into();
            patch["metadata"]["annotations"][WE_CORDONED] = "true".into();
        }
        if exclude && !node.is_excluded() {
            patch["metadata"]["labels"][EXCLUDED] = "true".into();
            patch["metadata"]["annotations"][WE_EXCLUDED] = "true".into();
        }
        let awaited =
            if awaited.is_empty() { None } else { Some(serde_json::to_string(&awaited)?) };
        if object.meta.annotation(AWAITED) != awaited.as_deref() {
            patch["metadata"]["annotations"][AWAITED] = awaited.into();
        }
        Ok(if patch.is_null() { Edit::Unneeded } else { Edit::Merge(patch) })
    })
}

/// None if the node has no mark of ours.
pub fn undo(node: &Node) -> Result<Option<Step>> {
    if matches!(unmark(&node.object)?, Edit::Unneeded) {
        return Ok(None);
    }
    let (verb, reason) = if is_our_cordon(&node.object)? {
        (Verb("uncordon", "uncordoned"), "a drain cordoned it")
    } else {
        (Verb("unmark", "unmarked"), "a drain labelled or annotated it")
    };
    Ok(Some(Patch::new(&node.object, unmark).step(verb, reason)))
}

fn unmark(node: &Object) -> Result<Edit> {
    let marked = |key| node.meta.annotation(key).is_some();
    if ![WE_CORDONED, WE_EXCLUDED, AWAITED].into_iter().any(marked) {
        return Ok(Edit::Unneeded);
    }
    let mut patch =
        json!({"metadata": {"annotations": {WE_CORDONED: null, WE_EXCLUDED: null, AWAITED: null}}});
    if marked(WE_EXCLUDED) {
        patch["metadata"]["labels"] = json!({EXCLUDED: null});
    }
    if is_our_cordon(node)? {
        patch["spec"] = json!({"unschedulable": null});
    }
    Ok(Edit::Merge(patch))
}

/// Our annotation outlives a `kubectl uncordon`, so the field's manager tells who cordoned last.
pub fn is_our_cordon(node: &Object) -> Result<bool> {
    let core::Node { metadata, spec, .. } = node.parse()?;
    let taken_over = metadata.managed_fields.iter().flatten().any(|entry| {
        let fields = entry.fields_v1.as_ref().map(|fields| &fields.0);
        entry.manager.as_deref() != Some(MANAGER)
            && fields.is_some_and(|fields| fields.pointer("/f:spec/f:unschedulable").is_some())
    });
    let cordoned = spec.is_some_and(|spec| spec.unschedulable == Some(true));
    Ok(cordoned && node.meta.annotation(WE_CORDONED).is_some() && !taken_over)
}
