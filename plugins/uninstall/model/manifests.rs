//! From YAML or JSON to the objects that it names.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use teardown::error::Notice;
use teardown::object::{Key, Object, Resource};
use teardown::yaml;

/// Where a manifest is from.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    File,
    Template,
    /// A template of a revision that the newest has not fully replaced.
    EarlierTemplate,
    /// In a chart's `crds/`.
    ChartCrd,
    Hook,
}

#[derive(Clone)]
pub struct Manifest {
    pub part: Part,
    /// As written: the kind may be an alias, and the namespace missing or needless.
    pub key: Key,
    pub api_version: String,
    /// Its own, and those of any list around it.
    helm_annotations: Map<String, Value>,
    /// The file or chart that it is in.
    place: String,
    line: usize,
    /// Text, since a tree takes many times the memory.
    json: Arc<RawValue>,
}

impl Manifest {
    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn fault(&self, cause: &str) -> Notice {
        Notice::new(format!("{}: line {}: {cause}", self.place, self.line))
    }

    pub fn file_name(&self) -> &str {
        self.place.rsplit(['/', '\\']).next().unwrap_or_default()
    }

    pub fn helm_annotation(&self, key: &str) -> Option<&str> {
        self.helm_annotations.get(key)?.as_str()
    }

    /// What to send in order to create it.
    pub fn body(&self) -> Result<Value> {
        let mut body: Value = serde_json::from_str(self.json.get())?;
        body["apiVersion"] = self.api_version.as_str().into();
        body["kind"] = self.key.kind.as_str().into();
        let mut annotations =
            body["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.extend(self.helm_annotations.clone());
        body["metadata"]["annotations"] = annotations.into();
        Ok(body)
    }

    /// The object as it would be, for learning from one that has gone.
    pub fn to_object(&self, resource: Resource, key: &Key) -> Result<Object> {
        let metadata = to_raw_value(&json!({"name": key.name, "namespace": key.namespace}))?;
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(self.json.get())?;
        fields.insert("metadata".into(), &metadata);
        Ok(Object::new(resource, to_raw_value(&fields)?)?)
    }
}

pub fn parse(place: &str, text: &str) -> Result<Vec<Manifest>> {
    each(place, text)?.into_iter().collect()
}

/// Fails only if `text` is no YAML. Each document that names no object has an error of its own.
pub fn each(place: &str, text: &str) -> Result<Vec<Result<Manifest>>> {
    let mut manifests = Vec::new();
    for yaml::Document { line, json } in yaml::documents(text)? {
        for (head, json) in flatten(&json, &Head::default()) {
            let manifest = head.and_then(|head| {
                Ok(Manifest {
                    part: Part::File,
                    key: head.key()?,
                    api_version: required(&head.api_version, "apiVersion")?.into(),
                    helm_annotations: head.helm_annotations,
                    place: place.into(),
                    line,
                    json: json.to_owned().into(),
                })
            });
            manifests.push(manifest.with_context(|| format!("line {line}")));
        }
    }
    Ok(manifests)
}

/// What a document says of itself. The fields are untyped so that an error can name them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Head {
    api_version: Value,
    kind: Value,
    metadata: Value,
    #[serde(skip)]
    helm_annotations: Map<String, Value>,
}

impl Head {
    /// `list` is what `json` is an item of.
    fn read(json: &RawValue, list: &Self) -> Result<Self> {
        let mut head: Self = match serde_json::from_str(json.get()) {
            Ok(head) if json.get().starts_with('{') => head,
            _ => bail!("this is not a Kubernetes object"),
        };
        // The items of a `ConfigMapList`, as a server returns it, do not repeat their type.
        if head.kind.is_null() && head.api_version.is_null() {
            (head.kind, head.api_version) = (list.item_kind().into(), list.api_version.clone());
        }
        // Helm reads a list's own annotations, so a hook or a policy there covers every item.
        let own = head.metadata["annotations"].as_object().into_iter().flatten();
        let all = own.filter(|(key, _)| key.starts_with("helm.sh/")).chain(&list.helm_annotations);
        head.helm_annotations = all.map(|(key, value)| (key.clone(), value.clone())).collect();
        Ok(head)
    }

    fn item_kind(&self) -> Option<&str> {
        self.kind.as_str()?.strip_suffix("List")
    }

    fn key(&self) -> Result<Key> {
        let api_version = required(&self.api_version, "apiVersion")?;
        let kind = required(&self.kind, "kind")?;
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        if group == "kustomize.config.k8s.io" {
            bail!("this is a kustomization; pass its folder with -k");
        }
        let name = required(&self.metadata["name"], "metadata.name")?;
        let namespace = optional(&self.metadata["namespace"], "metadata.namespace")?;
        for (path, text) in [("metadata.name", Some(name)), ("metadata.namespace", namespace)] {
            // As client-go's IsValidPathSegmentName.
            if text.is_some_and(|text| text.contains(['/', '%']) || matches!(text, "." | "..")) {
                bail!("{path} is not a name that an object can have");
            }
        }
        Ok(Key {
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        })
    }
}

/// The items of a list, or else the document itself.
fn flatten<'a>(json: &'a RawValue, list: &Head) -> Vec<(Result<Head>, &'a RawValue)> {
    let head = Head::read(json, list);
    if let Ok(head) = &head
        && let Some(items) = items_of(json, head)
    {
        return items.into_iter().flat_map(|item| flatten(item, head)).collect();
    }
    vec![(head, json)]
}

/// None if it is no list. A custom kind's name may end in `List` too.
fn items_of<'a>(json: &'a RawValue, head: &Head) -> Option<Vec<&'a RawValue>> {
    let item_kind = head.item_kind()?;
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
    match fields.get("items") {
        Some(items) => serde_json::from_str(items.get()).ok().map(Option::unwrap_or_default),
        None => item_kind.is_empty().then(Vec::new),
    }
}

fn optional<'a>(field: &'a Value, path: &str) -> Result<Option<&'a str>> {
    match field {
        Value::String(text) if !text.is_empty() => Ok(Some(text)),
        Value::String(_) | Value::Null => Ok(None),
        _ => bail!("{path} should be a string; put it in quotes"),
    }
}

fn required<'a>(field: &'a Value, path: &str) -> Result<&'a str> {
    optional(field, path)?.with_context(|| format!("{path} is missing"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn names(text: &str) -> Result<Vec<String>, String> {
        let manifests = parse("file", text).map_err(|error| format!("{error:#}"))?;
        Ok(manifests.iter().map(|manifest| manifest.key.to_string()).collect())
    }

    #[test]
    fn lists_are_opened_however_deep() {
        let text = "kind: List\nitems:\n- {apiVersion: v1, kind: SecretList, items: [{metadata: {name: a}}]}\n\
                    ---\n{kind: List, items: null}\n---\n{apiVersion: x.io/v1, kind: AllowList, metadata: {name: b}}";
        assert_eq!(names(text).unwrap(), ["Secret a", "AllowList b"]);
    }

    #[test]
    fn a_fault_is_given_with_its_line() {
        let good = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n---\n";
        for (bad, message) in [
            ("apiVersion: v1\nmetadata: {name: a}", "kind is missing"),
            ("apiVersion: v1\nkind: Pod\nmetadata: {name: 7}", "metadata.name should be a string"),
            ("apiVersion: v1\nkind: Pod\nmetadata: {name: ../x}", "metadata.name is not a name"),
            ("<html>", "this is not a Kubernetes object"),
        ] {
            let error = names(&format!("{good}{bad}")).unwrap_err();
            assert!(error.starts_with(&format!("line 5: {message}")), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded(256))]

        #[test]
        fn any_text_is_read_or_refused_with_a_line(
            text in "(apiVersion: v1|kind: List|kind: Pod|items:|metadata:| name: a|\n|- |---|[\\[\\]{}:*&\"é7]){0,14}",
        ) {
            prop_assert!(names(&text).err().is_none_or(|error| error.contains("line ")), "{:?}", names(&text));
        }

        #[test]
        fn filler_between_documents_changes_nothing(
            gaps in prop::collection::vec("(\n|\n# ---|\n---|\r\n--- # é|\n  ){0,4}\n\u{feff}?---\r?\n", 1..6),
        ) {
            let document = |index| format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p{index}}}");
            let text: String = gaps.iter().enumerate().map(|(index, gap)| document(index) + gap).collect();
            let expected = (0..gaps.len()).map(|index| format!("Pod p{index}")).collect();
            prop_assert_eq!(names(&text), Ok(expected));
        }
    }
}
