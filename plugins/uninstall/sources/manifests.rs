//! From YAML or JSON to the objects that it names.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use teardown::error::Notice;
use teardown::object::{Malformed, Object, Resource};
use teardown::yaml;

use super::files::Text;
use crate::model::Key;

#[derive(Clone)]
pub struct Manifest {
    /// As written: the namespace may be missing, or given for a kind that has none.
    pub key: Key,
    /// The file or chart that it is in.
    place: String,
    line: usize,
    pub body: Value,
}

impl Manifest {
    pub fn version(&self) -> &str {
        self.body["apiVersion"]
            .as_str()
            .and_then(|both| both.rsplit('/').next())
            .unwrap_or_default()
    }

    pub fn fault(&self, cause: &str) -> Notice {
        Notice::new(format!("{}: line {}: {cause}", self.place, self.line))
    }

    pub fn file_name(&self) -> &str {
        self.place.rsplit(['/', '\\']).next().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.body["metadata"]["annotations"][key].as_str()
    }

    /// The object as it would be, for learning from one that has gone.
    pub fn to_object(&self, resource: Resource, key: &Key) -> Result<Object, Malformed> {
        let mut body = self.body.clone();
        body["metadata"] = json!({"name": key.name, "namespace": key.namespace});
        Object::from_value(resource, &body)
    }
}

/// Any fault is a usage error that gives the file and the line.
pub fn in_files(texts: &[Text]) -> Result<Vec<Manifest>> {
    let mut all = Vec::new();
    for Text { name, content } in texts {
        let parsed = parse(name, content);
        all.extend(parsed.map_err(|error| Notice::new(format!("{name}: {error:#}")).usage())?);
    }
    if all.is_empty() {
        let names = teardown::text::some_of(texts.iter().map(|text| &text.name));
        return Err(Notice::new(format!("there are no objects in {names}")).usage());
    }
    Ok(all)
}

pub fn parse(place: &str, text: &str) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for (line, document) in yaml::numbered_documents(text)? {
        for body in flatten(document) {
            let key = key_of(&body).with_context(|| format!("line {line}"))?;
            manifests.push(Manifest { key, place: place.into(), line, body });
        }
    }
    Ok(manifests)
}

/// The items of a list, or else the document itself.
fn flatten(mut document: Value) -> Vec<Value> {
    let item_kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    let item_kind = item_kind.map(str::to_owned);
    let items = match (&item_kind, document.get_mut("items")) {
        (Some(_), Some(Value::Array(items))) => std::mem::take(items),
        (Some(_), Some(Value::Null)) => Vec::new(),
        (Some(kind), None) if kind.is_empty() => Vec::new(),
        _ => return vec![document],
    };
    let typed = items.into_iter().map(|mut item| {
        // The items of a `ConfigMapList`, as a server returns it, do not repeat their type.
        if item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
            item["kind"] = item_kind.clone().into();
            item["apiVersion"] = document["apiVersion"].clone();
        }
        inherit_helm_annotations(&mut item, &document);
        item
    });
    typed.flat_map(flatten).collect()
}

/// Helm reads a list's own annotations, so a hook or a policy there covers every item.
fn inherit_helm_annotations(item: &mut Value, list: &Value) {
    let annotations = list["metadata"]["annotations"].as_object().into_iter().flatten();
    for (key, value) in annotations.filter(|(key, _)| key.starts_with("helm.sh/")) {
        let own = &item["metadata"]["annotations"];
        if item["metadata"].is_object() && (own.is_null() || own.is_object()) {
            item["metadata"]["annotations"][key] = value.clone();
        }
    }
}

fn key_of(body: &Value) -> Result<Key> {
    if !body.is_object() {
        bail!("this is not a Kubernetes object");
    }
    let optional = |path: &str| match body.pointer(&format!("/{}", path.replace('.', "/"))) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
        Some(_) => Err(anyhow!("{path} should be a string; put it in quotes")),
    };
    let required = |path| optional(path)?.ok_or_else(|| anyhow!("{path} is missing"));
    let (api_version, kind) = (required("apiVersion")?, required("kind")?);
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    if group == "kustomize.config.k8s.io" {
        bail!("this is a kustomization; pass its folder with -k");
    }
    let (name, namespace) = (required("metadata.name")?, optional("metadata.namespace")?);
    for (path, text) in [("metadata.name", Some(name)), ("metadata.namespace", namespace)] {
        if text.is_some_and(|text| text.contains(['/', '%']) || matches!(text, "." | "..")) {
            bail!("{path} is not a name that an object can have");
        }
    }
    Ok(Key::new(group, kind, namespace, name))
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
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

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
