//! What the cluster's other releases have a claim to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use teardown::error::Notice;
use teardown::object::{Crd, Key, Object, Uid};
use teardown::text;

use super::{Record, Release, ReleaseName, is_record};

#[derive(Default)]
pub struct OtherReleases {
    own: Option<Arc<Release>>,
    /// Whether the records could be listed everywhere.
    all_listed: bool,
    existing: HashSet<ReleaseName>,
    /// Those whose record or manifests cannot be read in full.
    unreadable: BTreeSet<ReleaseName>,
    /// A manifest need not say whether its kind has a namespace, so both keys are here.
    shipped: HashMap<Key, BTreeSet<ReleaseName>>,
    /// Those that go earlier in the run, and what their policies keep.
    departed: HashSet<ReleaseName>,
    kept: HashMap<Uid, String>,
}

impl OtherReleases {
    pub fn new<'a>(
        records: impl Iterator<Item = &'a Arc<Object>>,
        all_listed: bool,
        own: Option<Arc<Release>>,
    ) -> Self {
        let mut others = Self { own, all_listed, ..Self::default() };
        for record in records.filter(|record| is_record(record)) {
            let release = ReleaseName::of_record(record);
            if !others.is_own(&release) && record.meta.label("status") != Some("uninstalled") {
                others.add(release, record);
            }
        }
        others
    }

    fn is_own(&self, release: &ReleaseName) -> bool {
        self.own.as_ref().is_some_and(|own| own.name == *release)
    }

    fn add(&mut self, release: ReleaseName, record: &Object) {
        let Ok(record) = Record::decode(record) else {
            self.unreadable.insert(release);
            return;
        };
        let mark = record.mark(&release);
        for key in record.shipped() {
            let Ok(Key { group, kind, namespace, name }) = key else {
                self.unreadable.insert(release.clone());
                continue;
            };
            for namespace in [None, namespace.as_deref().or(Some(&mark.namespace))] {
                let key = Key::new(&group, &kind, namespace, &name);
                self.shipped.entry(key).or_default().insert(release.clone());
            }
        }
        self.existing.extend([release, mark]);
    }

    pub fn follow(&mut self, departed: &[Arc<Release>], kept: &HashMap<Uid, String>) {
        self.departed.extend(departed.iter().flat_map(|it| [it.name.clone(), it.mark()]));
        self.kept.clone_from(kept);
    }

    /// Why `object` is not ours alone.
    pub fn claim_on(&self, object: &Object) -> Option<String> {
        let stays = |release: &ReleaseName| !self.departed.contains(release);
        if let Some(reason) = self.kept.get(object.uid()) {
            return Some(reason.clone());
        }
        if let Some(release) = self.owner_of(object).filter(stays) {
            return Some(format!("it belongs to {release}"));
        }
        if let Some(release) =
            self.shipped.get(&Key::of(object)).into_iter().flatten().find(|it| stays(it))
        {
            return Some(format!("{release} ships it too"));
        }
        // Helm marks all that a release applies but its `crds/`, of which only the record tells.
        let unknown = self.unreadable.first()?;
        object.is::<Crd>().then(|| format!("{unknown} cannot be read, and may ship it too"))
    }

    fn owner_of(&self, object: &Object) -> Option<ReleaseName> {
        if is_record(object) {
            return Some(ReleaseName::of_record(object)).filter(|release| !self.is_own(release));
        }
        // The marks of a release that has gone are no claim, unless they took it from ours.
        ReleaseName::marked_on(&object.meta).filter(|release| match &self.own {
            Some(own) => own.mark() != *release,
            None => self.may_exist(release),
        })
    }

    /// Only its record says which namespace a release's marks name.
    pub fn may_exist(&self, marked: &ReleaseName) -> bool {
        !self.all_listed
            || self.existing.contains(marked)
            || self.unreadable.iter().any(|release| release.name == marked.name)
    }

    pub fn warning(&self) -> Option<Notice> {
        let cause = if !self.all_listed {
            "you may not list Helm's records everywhere".into()
        } else if !self.unreadable.is_empty() {
            format!("{} cannot be read", text::some_of(&self.unreadable))
        } else {
            return None;
        };
        Some(Notice::new(format!("{cause}, so another release may ship some of these objects too")))
    }
}
