//! Records made by hand, sound and damaged.

use std::sync::Arc;

use base64::prelude::*;
use itertools::Itertools;
use proptest::prelude::*;
use serde_json::{Value, json};
use teardown::object::Object;

use super::*;
use crate::fixtures::object;

const RELEASE: &str = r#"{"info": {"status": "failed"}, "config": {"password": "hunter2"}, "later": 1,
    "manifest": "---apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n--- # x\n"}"#;

fn record(content: impl AsRef<[u8]>) -> Arc<Object> {
    object("ConfigMap", "record", json!({"data/release": BASE64_STANDARD.encode(content)}))
}

fn release(content: &Value) -> anyhow::Result<Release> {
    Release::of(vec![record(content.to_string())]).map(|release| release.expect("one record"))
}

fn hook(name: &str, weight: i64) -> Value {
    let manifest = format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}}}");
    json!({"manifest": manifest, "events": ["pre-delete"], "weight": weight})
}

#[test]
fn a_plain_record_is_read_and_keeps_unknown_fields_when_rewritten() {
    let plain = record(RELEASE);
    assert_eq!(Record::decode(&plain).unwrap().manifests(Part::Template).unwrap()[0].key.name, "a");
    let patch = rewritten(&plain, Status::Uninstalled, false).unwrap();
    let whole: Value =
        storage::unpack(&object("ConfigMap", "record", json!({"data": patch["data"]}))).unwrap();
    assert_eq!((&whole["later"], &whole["info"]["status"]), (&json!(1), &json!("uninstalled")));
}

#[test]
fn a_record_with_no_room_left_is_marked_by_its_label_alone() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..1_100_000).map(|_| random.alphanumeric()).collect();
    let full = record(json!({"info": {}, "config": noise}).to_string());
    let patch = rewritten(&full, Status::Uninstalling, false).unwrap();
    assert!(patch["metadata"]["labels"]["status"] == "uninstalling" && patch.get("data").is_none());
}

#[test]
fn revisions_are_in_force_until_one_replaces_them() {
    let in_force_of = |statuses: &str| {
        let with = |status| object("Secret", "record", json!({"metadata/labels/status": status}));
        in_force(&statuses.split(' ').map(with).collect_vec())
    };
    assert_eq!(in_force_of("superseded superseded deployed"), [2]);
    assert_eq!(in_force_of("superseded deployed failed pending-upgrade"), [3, 2, 1]);
    assert_eq!(in_force_of("superseded failed superseded deployed"), [3, 1]);
    assert_eq!(in_force_of("superseded superseded failed"), [2, 1]);
}

#[test]
fn a_file_in_crds_that_helm_could_not_have_installed_stops_nothing() {
    let file = |name, text| json!({"name": name, "data": BASE64_STANDARD.encode(text)});
    let files = [
        file("crds/a.YAML", "{apiVersion: v1, kind: A, metadata: {name: a}}"),
        file("crds/b.yaml", "{{ if"),
    ];
    let release = release(&json!({"chart": {"files": files}})).unwrap();
    assert_eq!(release.manifests[0].key.name, "a");
    assert!(release.unreadable_definitions[0].starts_with("crds/b.yaml: "));
}

#[test]
fn another_release_claims_what_it_ships_however_that_is_written() {
    let claim = |content: &str, on: &Arc<Object>| {
        let labels = json!({"owner": "helm", "name": "other"});
        let fields =
            json!({"metadata/labels": labels, "data/release": BASE64_STANDARD.encode(content)});
        let records = [object("ConfigMap", "sh.helm.release.v1.other.v1", fields)];
        OtherReleases::new(records.iter(), true, None).claim_on(on)
    };
    let shipping = |manifest: &str| json!({"manifest": manifest}).to_string();
    let [map, crd] =
        ["ConfigMap", "CustomResourceDefinition"].map(|kind| object(kind, "shared", json!({})));
    for name in
        ["shared", ">-\n    shared", "# why\n    shared", "&anchor shared", r#""sh\x61red""#]
    {
        let nameless = "{apiVersion: v1, kind: Pod, metadata: {generateName: a-}}";
        let content = shipping(&format!(
            "{nameless}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}"
        ));
        assert_eq!(claim(&content, &map).unwrap(), "Helm release apps/other ships it too");
        assert_eq!(claim(&content, &crd), None);
    }
    for unreadable in ["damaged", &shipping("kind: [")] {
        assert!(claim(unreadable, &crd).unwrap().contains("cannot be read"));
        assert_eq!(claim(unreadable, &map), None);
    }
}

/// Any JSON, with the field names and the values that a record has.
fn misshapen() -> impl Strategy<Value = Value> {
    let text = "pre-delete|uninstalling|hunter2|kind: List|\\{kind: List, items: \\[7, \\{metadata: 7\\}\\]\\}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 16, 3, |inner| {
        let field = "status|manifest|events|weight|last_run|metadata|files|name|data";
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((field, inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::fixtures::seeded(1000))]

    #[test]
    fn a_damaged_record_is_named_and_never_quoted(at in 0..RELEASE.len(), junk: Vec<u8>, packed: bool) {
        let magic = if packed { &[0x1f, 0x8b][..] } else { &[] };
        let damaged = record([magic, &RELEASE.as_bytes()[..at], &junk].concat());
        let error = format!("{:#}", Record::decode(&damaged).err().unwrap());
        prop_assert_eq!(error, "ConfigMap apps/record is damaged: it does not hold a Helm release");
    }

    #[test]
    fn a_record_of_any_shape_is_read_and_rewritten_or_named(
        field in "info|hooks|chart|manifest|namespace", value in misshapen(),
    ) {
        let mut content = json!({"info": {}, "hooks": [hook("a", 0)]});
        content[field] = value;
        let patch = rewritten(&record(content.to_string()), Status::Uninstalling, true);
        for error in release(&content).err().into_iter().chain(patch.err()) {
            let error = format!("{error:#}");
            prop_assert!(error.contains("ConfigMap apps/record") && !error.contains("hunter2"), "{}", error);
        }
    }

    #[test]
    fn a_delete_hook_of_any_shape_is_due_or_reported(spec in misshapen(), name in misshapen()) {
        let pod = json!({"containers": [{"command": spec, "args": spec}], "initContainers": spec});
        let body = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod});
        let release = release(&json!({"hooks": [{"manifest": body.to_string(), "events": ["post-delete"]}]})).unwrap();
        let due = release.hooks_due(Event::PostDelete);
        prop_assert_eq!(due.len() + release.unreadable_hooks.len(), 1);
        prop_assert!(due.iter().all(|hook| !hook.programs().contains('\n')));
    }

    #[test]
    fn hooks_run_by_weight_and_name_until_a_run_has_recorded_them(
        hooks in prop::collection::vec((-2..3i64, "h[a-c]"), 1..8),
    ) {
        let stored = hooks.iter().map(|(weight, name)| hook(name, *weight)).collect_vec();
        let first = release(&json!({"info": {}, "hooks": stored})).unwrap();
        let names = first.hooks_due(Event::PreDelete).into_iter().map(|hook| &hook.manifest.key.name);
        prop_assert!(names.eq(hooks.iter().sorted().map(|(_, name)| name)));

        let patch = rewritten(&first.records[0], Status::Uninstalling, true).unwrap();
        let marked = object("ConfigMap", "record", json!({"data": patch["data"]}));
        prop_assert!(Release::of(vec![marked]).unwrap().unwrap().hooks_due(Event::PreDelete).is_empty());
    }
}
