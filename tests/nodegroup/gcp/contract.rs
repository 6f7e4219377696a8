//! Google's own description of its APIs, so that the fake cannot just agree with our mistakes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::rest::{elements, text};
use crate::support::tools;

/// Those that Google's front end takes on every API, and that the documents leave out.
const SYSTEM_PARAMETERS: [&str; 2] = ["$alt", "$apiVersion"];

static DOCUMENTS: LazyLock<[Value; 2]> = LazyLock::new(|| {
    let prefix =
        tools::installed("google", "python").ancestors().nth(2).expect("a prefix").to_owned();
    let python = std::fs::read_dir(prefix.join("lib"))
        .into_iter()
        .flatten()
        .flatten()
        .next()
        .expect("a Python")
        .path();
    let folder = python.join("site-packages/googleapiclient/discovery_cache/documents");
    ["compute", "container"].map(|api| {
        serde_json::from_slice(
            &std::fs::read(folder.join(format!("{api}.v1.json"))).expect("a document"),
        )
        .expect("JSON")
    })
});

pub struct Method {
    document: &'static Value,
    description: &'static Value,
}

impl Method {
    /// The method that Google serves there. Panics if there is none.
    pub fn at(verb: &str, path: &str) -> Self {
        let found = DOCUMENTS.iter().find_map(|document| {
            let path = path.strip_prefix(&format!("/{}", text(&document["servicePath"])))?;
            Some(Self { document, description: find(document, verb, path)? })
        });
        found.unwrap_or_else(|| panic!("Google has no {verb} {path}"))
    }

    /// Such as `instanceGroupManagers.get`, for the regional one too.
    pub fn name(&self) -> String {
        let mut parts = text(&self.description["id"]).rsplit('.');
        let (method, resource) =
            (parts.next().expect("a method"), parts.next().expect("a resource"));
        let resource = resource.trim_start_matches("region").trim_start_matches("zone");
        format!("{}{}.{method}", resource[..1].to_lowercase(), &resource[1..])
    }

    pub fn check_request(&self, query: &BTreeMap<String, String>, body: &Value) {
        let parameters = self.description["parameters"].as_object().expect("parameters");
        for key in query.keys().filter(|key| !SYSTEM_PARAMETERS.contains(&key.as_str())) {
            assert!(
                parameters.get(key).is_some_and(|it| it["location"] == "query"),
                "no parameter {key}"
            );
        }
        for (key, parameter) in parameters.iter().filter(|(_, it)| it["location"] == "query") {
            assert!(parameter["required"] != true || query.contains_key(key), "{key} is required");
        }
        match self.description.get("request") {
            Some(schema) => self.check(schema, body, "request"),
            None => assert!(body.as_object().is_none_or(|it| it.is_empty()), "it takes no body"),
        }
    }

    pub fn check_response(&self, body: &Value) {
        self.check(&self.description["response"], body, "response");
    }

    fn check(&self, schema: &Value, value: &Value, place: &str) {
        if let Some(name) = schema["$ref"].as_str() {
            return self.check(&self.document["schemas"][name], value, place);
        }
        match (text(&schema["type"]), value) {
            ("object", Value::Object(fields)) => {
                for (key, value) in fields {
                    let field =
                        schema["properties"].get(key).or(schema.get("additionalProperties"));
                    let place = format!("{place}.{key}");
                    self.check(
                        field.unwrap_or_else(|| panic!("there is no {place}")),
                        value,
                        &place,
                    );
                }
            }
            ("array", Value::Array(items)) => {
                items.iter().for_each(|it| self.check(&schema["items"], it, place))
            }
            ("string", Value::String(_)) => {
                let allowed = elements(&schema["enum"]);
                assert!(allowed.is_empty() || allowed.contains(value), "{place} cannot be {value}");
            }
            // Protocol buffers' JSON may give an enum by its number, and GKE's client does.
            ("string", Value::Number(_))
                if schema["enum"].is_array() && place.starts_with("request") => {}
            ("integer", Value::Number(_)) | ("boolean", Value::Bool(_)) => {}
            (expected, _) => panic!("{place} is {value}, and should be of type {expected}"),
        }
    }
}

fn find(resource: &'static Value, verb: &str, path: &str) -> Option<&'static Value> {
    let children = |key| resource[key].as_object().into_iter().flat_map(|it| it.values());
    children("methods")
        .find(|method| method["httpMethod"] == verb && matches(text(&method["flatPath"]), path))
        .or_else(|| children("resources").find_map(|child| find(child, verb, path)))
}

fn matches(template: &str, path: &str) -> bool {
    let (template, path) = (template.split(['/', ':']), path.split(['/', ':']));
    template.clone().count() == path.clone().count()
        && template.zip(path).all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
}

#[test]
fn the_documents_catch_mistakes() {
    let group = "/compute/v1/projects/p/zones/z/instanceGroupManagers/n";
    let accepts = |verb: &str, method: &str, body: Value| {
        let check = || {
            Method::at(verb, &format!("{group}/{method}")).check_request(&BTreeMap::new(), &body)
        };
        std::panic::catch_unwind(check).is_ok()
    };
    assert!(accepts("POST", "deleteInstances", serde_json::json!({"instances": ["a"]})));
    assert!(!accepts("POST", "deleteInstances", serde_json::json!({"instance": ["a"]})));
    assert!(!accepts("GET", "listManagedInstances", Value::Null));
    assert!(!accepts("POST", "resize", Value::Null));
}
