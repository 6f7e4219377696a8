//! One object, as the command line names it: `TYPE/NAME` or `TYPE/NAMESPACE/NAME`.

use itertools::Itertools;
use teardown::inventory::{Catalog, StoredKind};
use teardown::kubectl::Kubectl;
use teardown::object::{Key, Object};

const SHORT: [(&str, &str); 4] = [
    ("crd", "customresourcedefinitions.apiextensions.k8s.io"),
    ("ns", "namespaces"),
    ("pv", "persistentvolumes"),
    ("pvc", "persistentvolumeclaims"),
];

#[derive(Clone)]
pub struct ObjectName {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectName {
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, namespace, name) = match text.split('/').collect_vec()[..] {
            [kind, name] => (kind.to_lowercase(), None, name),
            [kind, namespace, name] => (kind.to_lowercase(), Some(namespace), name),
            _ => return None,
        };
        let is_word = |word: &str| !["", ".", ".."].contains(&word);
        let kind = SHORT.iter().find(|it| it.0 == kind).map_or(kind, |it| it.1.into());
        (is_word(&kind) && is_word(name) && namespace.is_none_or(is_word)).then(|| Self {
            kind,
            namespace: namespace.map(Into::into),
            name: name.into(),
        })
    }

    pub fn is_namespace(&self) -> bool {
        ["namespace", "namespaces"].contains(&self.kind.as_str()) && self.namespace.is_none()
    }

    /// The kinds that it may mean, a built-in one alone if there is one.
    pub fn kinds<'a>(&self, catalog: &'a Catalog) -> Vec<&'a StoredKind> {
        let (word, group) = self.kind.split_once('.').unzip();
        let word = word.unwrap_or(&self.kind);
        let fitting = catalog.kinds().filter(|StoredKind { resource, .. }| {
            (resource.plural == word || resource.kind.eq_ignore_ascii_case(word))
                && group.is_none_or(|group| resource.group == group)
        });
        fitting.min_set_by_key(|kind| kind.resource.is_custom())
    }

    pub fn key(&self, kind: &StoredKind) -> Key {
        Key::new(&kind.resource.group, &kind.resource.kind, self.namespace.as_deref(), &self.name)
    }
}

/// The command that removes exactly these.
pub fn removal<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Kubectl {
    let word = |object: &Object| {
        let long = object.resource.to_string();
        let kind = SHORT.iter().find(|it| it.1 == long).map_or(&*long, |it| it.0);
        [Some(kind), object.namespace(), Some(object.name())].into_iter().flatten().join("/")
    };
    Kubectl::new(["uninstall"]).args(objects.into_iter().map(word).sorted().dedup())
}
