//! What the cluster's other releases have a claim to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use teardown::object::Object;

use super::{Record, Release, ReleaseName, is_record};
use crate::model::Key;

#[derive(Default)]
pub struct Neighbours {
    own: Option<Arc<Release>>,
    /// None if the records could not be listed everywhere.
    existing: Option<HashSet<ReleaseName>>,
    /// A manifest need not say whether its kind has a namespace, so both keys are here.
    shipped: HashMap<Key, ReleaseName>,
}

impl Neighbours {
    /// Only manifests that mention one of `names` are parsed, as a cluster's charts add up to a lot.
    pub fn new<'a>(
        records: impl Iterator<Item = &'a Arc<Object>>,
        complete: bool,
        own: Option<&Arc<Release>>,
        names: &HashSet<&str>,
    ) -> Self {
        let (mut existing, mut shipped) = (HashSet::new(), HashMap::new());
        for object in records {
            let release = ReleaseName::of_record(object);
            if own.is_some_and(|own| own.name == release)
                || object.meta.label("status") == Some("uninstalled")
            {
                continue;
            }
            existing.insert(release.clone());
            // Another release's damage is no reason to refuse this one; its marks still protect.
            let Ok(record) = Record::decode(object) else { continue };
            existing.insert(record.mark(&release));
            for text in record.texts() {
                let documents = text.split("\n---").filter(|document| mentions(document, names));
                for key in documents.flat_map(|it| record.parse(it)).flatten().map(|it| it.key) {
                    let namespace = key.namespace.clone().or(Some(release.namespace.clone()));
                    shipped.insert(Key { namespace, ..key.clone() }, release.clone());
                    shipped.insert(Key { namespace: None, ..key }, release.clone());
                }
            }
        }
        Self { own: own.cloned(), existing: complete.then_some(existing), shipped }
    }

    /// Why `object` is not ours alone.
    pub fn claim_on(&self, object: &Object) -> Option<String> {
        let own = self.own.as_ref();
        let other = if is_record(object) {
            Some(ReleaseName::of_record(object)).filter(|it| own.is_none_or(|own| own.name != *it))
        } else {
            // The marks of a release that has gone are no claim, unless they took it from ours.
            ReleaseName::marked_on(&object.meta).filter(|release| match own {
                Some(own) => own.mark() != *release,
                None => self.existing.as_ref().is_none_or(|all| all.contains(release)),
            })
        };
        match other {
            Some(release) => Some(format!("it belongs to {release}")),
            None => self.shipped.get(&Key::of(object)).map(|it| format!("{it} ships it too")),
        }
    }
}

fn mentions(document: &str, names: &HashSet<&str>) -> bool {
    document.split("name").skip(1).any(|rest| {
        let value = rest.trim_start_matches(['"', '\'', ':', ' ', '\t', '\r', '\n']);
        let mut words = value.split(|it: char| it.is_whitespace() || "\"',}".contains(it));
        words.next().is_some_and(|word| names.contains(word))
    })
}
