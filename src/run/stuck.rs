//! Says why an object has not gone, and the way out.

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, NamespaceStatus, PersistentVolumeClaim, Pod};

use crate::error::Notice;
use crate::kubectl::Kubectl;
use crate::object::Object;
use crate::object::status::node_of;
use crate::text;

/// `node_is_down` answers for the node that a pod is on; false where that is not known.
pub fn explain(object: &Object, node_is_down: impl Fn(&str) -> bool, now: Timestamp) -> Notice {
    let Some(due) = object.meta.deletion_timestamp else {
        return Notice::new(format!("{object} is waiting for the garbage collector"));
    };
    // The kubelet sets the grace period to zero once the containers have stopped.
    let may_run = object.is::<Pod>() && object.meta.deletion_grace_period_seconds != Some(0);
    let running_on = if may_run { node_of(object) } else { None };
    match running_on {
        Some(node) if node_is_down(&node) => Notice::new(format!(
            "{object} cannot stop: its node {node} is not ready"
        ))
        .hint(format!(
            "bring the node back; or, once the machine is certainly off, run: {}",
            Kubectl::on("delete", object).args(["--force"])
        )),
        Some(_) if now < due => {
            let grace =
                object.meta.deletion_grace_period_seconds.unwrap_or_default().unsigned_abs();
            let grace = text::duration(std::time::Duration::from_secs(grace));
            Notice::new(format!("{object} is shutting down, within its grace period of {grace}"))
        }
        Some(node) => Notice::new(format!(
            "{object} is past its grace period, and node {node} has not stopped it"
        ))
        .hint(format!(
            "check the kubelet there: {}",
            Kubectl::new(["describe", &format!("nodes/{node}")])
        )),
        None => held_namespace(object).unwrap_or_else(|| held_by_finalizers(object)),
    }
}

fn held_namespace(object: &Object) -> Option<Notice> {
    if !object.is::<Namespace>() {
        return None;
    }
    let status: NamespaceStatus = object.status().ok()?;
    let troubles = status.conditions?.into_iter().filter(|condition| condition.status == "True");
    let causes = troubles.filter_map(|condition| condition.message).join("; ");
    let hint = Kubectl::on("describe", object);
    (!causes.is_empty())
        .then(|| Notice::new(format!("{object} is not empty yet: {causes}")).hint(hint))
}

fn held_by_finalizers(object: &Object) -> Notice {
    let finalizers = &object.meta.finalizers;
    if finalizers.is_empty() {
        return Notice::new(format!("{object} is terminating"));
    }
    let hint = match finalizers.iter().map(String::as_str).collect_vec()[..] {
        ["kubernetes.io/pvc-protection"] if object.is::<PersistentVolumeClaim>() => {
            format!(
                "a pod still mounts it; see \"Used By\" in: {}",
                Kubectl::on("describe", object)
            )
        }
        ["orphan" | "foregroundDeletion"] => {
            "that is the garbage collector's, which takes up to a minute to learn of a new kind"
                .into()
        }
        ["customresourcecleanup.apiextensions.k8s.io"] => {
            format!("it still has instances: {}", Kubectl::new(["get", object.name(), "-A"]))
        }
        _ => format!(
            "check the controller that set it; if that is gone for good, remove the finalizer: {}",
            Kubectl::on("edit", object)
        ),
    };
    Notice::new(format!("{object} is held by the finalizer {}", finalizers.join(", "))).hint(hint)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::Resource;

    fn cause(mut metadata: Value, node_is_down: bool, now: &str) -> String {
        metadata["name"] = "p".into();
        let value = json!({"metadata": metadata, "spec": {"nodeName": "n1", "containers": []}});
        let pod = Object::from_value(Resource::of::<Pod>(), &value).expect("a pod");
        explain(&pod, |_| node_is_down, now.parse().expect("a time")).message
    }

    #[test]
    fn a_pod_is_explained_by_what_holds_it_first() {
        let (before, after) = ("2030-01-01T00:00:00Z", "2030-01-01T00:01:00Z");
        let deleted = |grace: u32| json!({"deletionTimestamp": "2030-01-01T00:00:30Z", "deletionGracePeriodSeconds": grace, "finalizers": ["x.io/hold"]});
        assert_eq!(cause(json!({}), true, before), "Pod p is waiting for the garbage collector");
        assert_eq!(cause(deleted(30), true, before), "Pod p cannot stop: its node n1 is not ready");
        assert_eq!(
            cause(deleted(30), false, before),
            "Pod p is shutting down, within its grace period of 30s"
        );
        assert_eq!(
            cause(deleted(30), false, after),
            "Pod p is past its grace period, and node n1 has not stopped it"
        );
        assert_eq!(cause(deleted(0), true, after), "Pod p is held by the finalizer x.io/hold");
    }
}
