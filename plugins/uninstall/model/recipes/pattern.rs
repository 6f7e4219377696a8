//! How a recipe names kinds, objects and workloads.

use globset::GlobMatcher;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use serde::{Deserialize, Deserializer, de};
use teardown::cluster::Query;
use teardown::inventory::Catalog;
use teardown::object::{Object, Resource, stored_as};

/// Reads a string through `parse`, in such a way that an error has the string's own line.
pub fn parsed<'de, D: Deserializer<'de>, T>(
    from: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Parsing<T>(fn(&str) -> Result<T, String>);
    impl<T> de::Visitor<'_> for Parsing<T> {
        type Value = T;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }
    }
    from.deserialize_str(Parsing(parse))
}

/// `Service`, or `Deployment.apps`.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub struct KindName {
    pub group: String,
    pub kind: String,
}

impl From<String> for KindName {
    fn from(text: String) -> Self {
        let (kind, group) = text.split_once('.').unwrap_or((&text, ""));
        let (group, kind) = stored_as(group, kind);
        Self { group: group.into(), kind: kind.into() }
    }
}

impl KindName {
    /// The lists of these kinds in `namespace`, or cluster-wide. One that is not served has no objects.
    pub fn queries<'a>(
        kinds: impl IntoIterator<Item = &'a Self>,
        catalog: &Catalog,
        namespace: Option<&str>,
    ) -> Vec<Query> {
        let served = kinds.into_iter().filter_map(|name| catalog.find(&name.group, &name.kind));
        served
            .map(|kind| {
                Query::new(kind.resource.clone(), if kind.namespaced { namespace } else { None })
            })
            .collect()
    }

    pub fn is_of(&self, object: &Object) -> bool {
        self.kind == object.resource.kind && self.group == object.resource.group
    }
}

#[derive(Clone)]
pub struct Glob(GlobMatcher);

impl Glob {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let glob =
            parsed(from, |text| globset::Glob::new(text).map_err(|error| error.to_string()))?;
        Ok(Self(glob.compile_matcher()))
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub kinds: Vec<KindName>,
    names: Vec<Glob>,
}

impl Pattern {
    pub fn matches(&self, object: &Object) -> bool {
        self.kinds.iter().any(|kind| kind.is_of(object))
            && self.names.iter().any(|name| name.matches(object.name()))
    }
}

/// `daemonset/NAME` or `deployment/NAME`.
#[derive(Clone)]
pub struct WorkloadName {
    pub resource: Resource,
    pub name: String,
}

impl WorkloadName {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or_default();
        let allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.');
        let is_name = name.starts_with(char::is_alphanumeric) && name.chars().all(allowed);
        let resource = match kind.to_lowercase().trim_end_matches(".apps") {
            "daemonset" | "daemonsets" | "ds" if is_name => Resource::of::<DaemonSet>(),
            "deployment" | "deployments" | "deploy" if is_name => Resource::of::<Deployment>(),
            _ => return Err("expected daemonset/NAME or deployment/NAME".into()),
        };
        Ok(Self { resource, name: name.into() })
    }
}

impl<'de> Deserialize<'de> for WorkloadName {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parsed(from, Self::parse)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::fixtures::seeded(1000))]

        #[test]
        fn a_pattern_is_refused_as_a_glob_or_matches_its_own_plain_name(name in r"[a\-.*?\[\]{},!\\é]{0,8}") {
            match serde_json::from_value::<Glob>(json!(name)) {
                Ok(glob) => prop_assert!(name.contains(['[', '{', '}', '?', '\\']) || glob.matches(&name), "{}", name),
                Err(error) => prop_assert!(error.to_string().contains("glob"), "{}", error),
            }
        }

        #[test]
        fn a_workload_has_a_name_that_is_safe_in_a_url(text in "(ds|Deploy|job)?(.apps)?/?[a/.%Aé -]{0,4}") {
            match WorkloadName::parse(&text) {
                Ok(WorkloadName { name, .. }) => {
                    prop_assert!(name.starts_with('a') && !name.contains(['/', '%', ' ', 'é']));
                }
                Err(error) => prop_assert_eq!(error, "expected daemonset/NAME or deployment/NAME"),
            }
        }
    }
}
