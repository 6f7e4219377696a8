//! Signs of gang scheduling, without which a job owns no PodGroup.

use serde_json::Value;
use teardown::object::Object;

/// What Volcano, the coscheduling plugin and KubeRay put on a pod or a job.
const MARKS: [&str; 6] = [
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "ray.io/gang-scheduling-enabled",
    "ray.io/scheduler-name",
];

pub fn is_scheduled(object: &Object) -> bool {
    let meta = &object.meta;
    MARKS.iter().any(|key| meta.label(key).or(meta.annotation(key)).is_some())
        || object.spec().is_ok_and(|spec| asks_for_it(&spec))
}

/// At any depth, as each kind of job keeps its pod templates somewhere else.
fn asks_for_it(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(asks_for_it),
        Value::Object(fields) => fields.iter().any(|(key, field)| match key.as_str() {
            "schedulerName" => field != "default-scheduler",
            "schedulingPolicy" => true,
            key => MARKS.contains(&key) || asks_for_it(field),
        }),
        _ => false,
    }
}
