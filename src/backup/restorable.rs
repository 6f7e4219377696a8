//! Turns a live object into one that `kubectl apply` can create again.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service};
use serde_json::{Map, Value};

use crate::object::{Malformed, Object};

const SERVER_SET: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];
const JOB_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];
const BINDING_MARKS: [&str; 5] = [
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
];
/// The server adds these to what is being deleted.
const DELETION_FINALIZERS: [&str; 3] =
    ["orphan", "foregroundDeletion", "customresourcecleanup.apiextensions.k8s.io"];
const ADDRESSES: [&str; 3] = ["clusterIP", "clusterIPs", "healthCheckNodePort"];

/// The object as it was, for the record.
pub fn record(object: &Object) -> Result<Value, Malformed> {
    let mut value = object.to_value()?;
    remove(&mut value, "/metadata", &["managedFields"]);
    Ok(value)
}

pub fn restorable(object: &Object) -> Result<Value, Malformed> {
    let mut whole = object.to_value()?;
    let value = &mut whole;
    remove(value, "", &["status"]);
    remove(value, "/metadata", &SERVER_SET);
    // A restored owner has a new UID, and a reference to the old one gets the object collected.
    remove(value, "/metadata", &["ownerReferences"]);
    if let Some(Value::Array(finalizers)) = value.pointer_mut("/metadata/finalizers") {
        finalizers.retain(|name| !DELETION_FINALIZERS.iter().any(|added| name == added));
    }

    if object.is::<Service>() && value["spec"]["clusterIP"] != "None" {
        remove(value, "/spec", &ADDRESSES);
    } else if object.is::<Job>() && value["spec"]["manualSelector"] != true {
        remove(value, "/spec", &["selector"]);
        remove(value, "/metadata/labels", &JOB_LABELS);
        remove(value, "/spec/template/metadata/labels", &JOB_LABELS);
    } else if object.is::<Deployment>() {
        remove(value, "/metadata/annotations", &["deployment.kubernetes.io/revision"]);
    } else if object.is::<DaemonSet>() {
        remove(value, "/metadata/annotations", &["deprecated.daemonset.template.generation"]);
    } else if object.is::<Pod>() {
        remove(
            value,
            "/spec",
            &["nodeName", "ephemeralContainers", "priority", "preemptionPolicy"],
        );
    } else if object.is::<PersistentVolumeClaim>() {
        if object.meta.annotation("pv.kubernetes.io/bound-by-controller").is_some() {
            remove(value, "/spec", &["volumeName"]);
        }
        remove(value, "/metadata/annotations", &BINDING_MARKS);
    } else if object.is::<PersistentVolume>() {
        remove(value, "/spec/claimRef", &["uid", "resourceVersion"]);
        remove(value, "/metadata/annotations", &BINDING_MARKS);
    } else if object.is::<Secret>() && value["type"] == "kubernetes.io/service-account-token" {
        remove(value, "", &["data"]);
        remove(value, "/metadata/annotations", &["kubernetes.io/service-account.uid"]);
    }
    Ok(whole)
}

/// What [`restorable`] leaves out of the spec, though others may rely on it. Null if there is none.
pub fn assigned(object: &Object) -> Result<Value, Malformed> {
    // The scheduler's choice of a node has no field manager, and an author's has.
    let is_pinned =
        || object.managed_fields().is_some_and(|all| all.get().contains("\"f:nodeName\""));
    let names = if object.is::<Service>() {
        &ADDRESSES[..]
    } else if object.is::<Pod>() && is_pinned() {
        &["nodeName"]
    } else {
        return Ok(Value::Null);
    };
    let mut spec: Map<String, Value> = object.spec()?;
    spec.retain(|name, _| names.contains(&name.as_str()));
    Ok(spec.into())
}

fn remove(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(Value::Object(fields)) = value.pointer_mut(pointer) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Resource;

    fn restored<K: k8s_openapi::Resource>(value: Value) -> Value {
        restorable(&Object::from_value(Resource::of::<K>(), &value).expect("an object"))
            .expect("a whole object")
    }

    #[test]
    fn a_service_loses_its_address_but_stays_headless() {
        let service = |address| {
            let metadata = json!({"name": "s", "uid": "1", "ownerReferences": [{"uid": "2"}]});
            restored::<Service>(
                json!({"metadata": metadata, "spec": {"clusterIP": address}, "status": {}}),
            )
        };
        assert_eq!(
            service("127.96.0.9"),
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": {}})
        );
        assert_eq!(service("None")["spec"], json!({"clusterIP": "None"}));
    }

    #[test]
    fn a_claim_keeps_only_a_volume_that_its_author_named() {
        let claim = |annotations| {
            restored::<PersistentVolumeClaim>(
                json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": "v"}}),
            )
        };
        let bound = claim(json!({"pv.kubernetes.io/bound-by-controller": "yes"}));
        assert_eq!((&bound["spec"], &bound["metadata"]["annotations"]), (&json!({}), &json!({})));
        assert_eq!(
            claim(json!({"pv.kubernetes.io/bind-completed": "yes"}))["spec"]["volumeName"],
            "v"
        );
    }
}
