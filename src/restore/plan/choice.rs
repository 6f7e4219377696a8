//! Which of the saved objects come back.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use serde_json::json;

use crate::backup::{Contents, Edit, Stored, is_irreplaceable};
use crate::object::status::has_finished;
use crate::object::{
    Crd, Definition, Key, Malformed, Object, Owner, Resource, Uid, helm, marks, webhooks,
};
use crate::restore::Options;
use crate::restore::actions::{Reversal, Revival};
use crate::restore::owners::written_key;
use crate::restore::survey::Survey;

pub struct Choice<'a> {
    pub backup: &'a Contents,
    pub survey: &'a Survey,
    pub options: &'a Options,
    /// As they were before our edits.
    pub returning: BTreeMap<Key, Stored>,
    pub kept: Vec<(&'a Object, String)>,
    saved: HashMap<Key, &'a Object>,
    by_old_uid: HashMap<&'a Uid, Key>,
}

/// What an owner reference will point at.
pub enum Successor<'a> {
    Returning(&'a Key),
    Live(&'a Arc<Object>),
}

impl<'a> Choice<'a> {
    pub fn make(backup: &'a Contents, survey: &'a Survey, options: &'a Options) -> Result<Self> {
        let objects = || backup.objects.iter().map(|stored| &stored.object);
        let mut choice = Self {
            backup,
            survey,
            options,
            returning: BTreeMap::new(),
            kept: Vec::new(),
            saved: objects().map(|object| (Key::of(object), object)).collect(),
            by_old_uid: objects().map(|object| (object.uid(), Key::of(object))).collect(),
        };
        let mut edits = backup.edits.iter().cloned().into_group_map_by(|edit| edit.uid.clone());
        // A hook or a helper that a run made, and that its rerun found.
        for stored in
            backup.objects.iter().filter(|it| it.object.meta.annotation(marks::ATTEMPT).is_none())
        {
            // A version may have been saved after one of our own edits.
            let object = match edits.remove(stored.object.uid()) {
                Some(edits) => Reversal { edits, saved: None }.as_before(&stored.object)?,
                None => stored.object.clone(),
            };
            let unedited = Stored { object, assigned: stored.assigned.clone(), ..*stored };
            match choice.objection(&unedited) {
                Some(reason) => choice.kept.push((&stored.object, reason)),
                None => drop(choice.returning.insert(Key::of(&stored.object), unedited)),
            }
        }
        // Leaving one out may leave others without their owner.
        while choice.leave_out_strays() {}
        choice.add_namespaces()?;
        Ok(choice)
    }

    pub fn saved(&self, key: &Key) -> Option<&'a Object> {
        self.saved.get(key).copied()
    }

    /// The object of this name, unless it is on its way out.
    pub fn live(&self, key: &Key) -> Option<&'a Arc<Object>> {
        let inventory = &self.survey.inventory;
        let live = inventory.get(key)?;
        let namespace = key.namespace.as_deref().map(|name| Key::named::<Namespace>(None, name));
        let definition = Key::named::<Crd>(None, &live.resource.to_string());
        let containers =
            namespace.into_iter().chain([definition]).filter_map(|key| inventory.get(&key));
        containers.chain([live]).all(|object| !object.meta.is_terminating()).then_some(live)
    }

    /// The Service or the owner of this name as it will be. None if there will be none.
    pub fn eventual(&self, key: &Key) -> Option<&Object> {
        self.returning
            .get(key)
            .map(|stored| &stored.object)
            .or_else(|| self.live(key).map(Arc::as_ref))
    }

    pub fn successor(&self, owner: &Owner, dependent: &Key) -> Option<Successor<'_>> {
        let located = || {
            Some(
                self.survey
                    .inventory
                    .catalog()
                    .locate(&written_key(owner, dependent), "default")?
                    .1,
            )
        };
        let key = self.by_old_uid.get(&owner.uid).cloned().or_else(located)?;
        let returning =
            self.returning.get_key_value(&key).map(|(key, _)| Successor::Returning(key));
        returning.or_else(|| self.live(&key).map(Successor::Live))
    }

    /// A Service that a webhook would call in vain.
    pub fn missing_backend(&self, services: Vec<Key>) -> Option<String> {
        let is_missing = |service: &Key| {
            self.eventual(service).is_none() && !self.survey.forbidden.contains(service)
        };
        let service =
            services.into_iter().find(is_missing).filter(|_| !self.options.force_webhooks)?;
        Some(format!("it calls {service}, which does not exist; --force-webhooks restores it"))
    }

    /// The edits that the garbage collector has made: what stayed has lost the owners that went.
    pub fn orphanings(&self) -> Result<Vec<Edit>, Malformed> {
        let orphaned = self.saved.iter().filter_map(|(key, saved)| {
            let live = self.live(key).filter(|live| live.uid() == saved.uid())?;
            let is_lost = |owner: &&Owner| {
                self.by_old_uid.contains_key(&owner.uid)
                    && !live.meta.owner_references.contains(owner)
            };
            let lost = saved.meta.owner_references.iter().filter(is_lost).collect_vec();
            (!lost.is_empty()).then(|| Edit::orphaning(saved, &lost))
        });
        orphaned.collect()
    }

    pub fn skips(&self, key: &Key) -> Option<String> {
        self.options.skip.iter().find(|skip| skip.matches(key)).map(ToString::to_string)
    }

    fn objection(&self, stored: &Stored) -> Option<String> {
        let (saved, key) = (&stored.object, Key::of(&stored.object));
        match self.live(&key) {
            Some(live) if live.uid() == saved.uid() => return Some("it was not removed".into()),
            Some(live) if Revival::has_begun(saved, live) => {}
            Some(live) if Revival::matches(saved, live) => {
                return Some("it is back already".into());
            }
            Some(_) => return Some(DIFFERS.into()),
            None => {}
        }
        let needs_owner =
            || self.backup.origin.is_none().then(|| (self.options.needs_owner)(saved))?;
        self.skips(&key)
            .or_else(|| {
                would_run_again(stored).map(|why| format!("{why}, so it stays in the backup"))
            })
            .or_else(needs_owner)
            .or_else(|| {
                self.is_superseded_record(saved)
                    .then(|| "its release has been installed again".into())
            })
    }

    /// Old revisions beside those of a new install would make Helm take the wrong one for the latest.
    fn is_superseded_record(&self, saved: &Object) -> bool {
        let is_of_release = |live: &&Arc<Object>| {
            helm::is_record(live)
                && live.namespace() == saved.namespace()
                && live.meta.label("name") == saved.meta.label("name")
        };
        let is_known = |live: &Arc<Object>| {
            self.saved
                .get(&Key::of(live))
                .is_some_and(|saved| saved.uid() == live.uid() || Revival::matches(saved, live))
        };
        helm::is_record(saved)
            && !self.survey.inventory.objects().filter(is_of_release).all(is_known)
    }

    /// Returns whether there were any.
    fn leave_out_strays(&mut self) -> bool {
        let strays = self.returning.iter().filter_map(|(key, Stored { object, .. })| {
            let reason = match object.meta.controller() {
                Some(owner)
                    if !is_irreplaceable(object) && self.successor(owner, key).is_none() =>
                {
                    format!("it is part of {} {}, which does not come back", owner.kind, owner.name)
                }
                _ if webhooks::is_webhook(object) => {
                    self.missing_backend(webhooks::services(object))?
                }
                _ => return None,
            };
            Some((key.clone(), reason))
        });
        let strays = strays.collect_vec();
        for (key, reason) in &strays {
            self.returning.remove(key);
            self.kept.push((self.saved[key], reason.clone()));
        }
        !strays.is_empty()
    }

    /// One that has gone since, by another's hand.
    fn add_namespaces(&mut self) -> Result<()> {
        let names =
            self.returning.keys().filter_map(|key| key.namespace.clone()).unique().collect_vec();
        for name in names {
            let key = Key::named::<Namespace>(None, &name);
            if self.eventual(&key).is_none() && !self.survey.forbidden.contains(&key) {
                let object = Object::from_value(
                    Resource::of::<Namespace>(),
                    &json!({"metadata": {"name": name}}),
                )?;
                self.returning
                    .insert(key, Stored { object, is_finished: false, assigned: json!(null) });
            }
        }
        Ok(())
    }

    /// The kinds that the returning CRDs define, in each version that they serve.
    pub fn returning_kinds(&self) -> Vec<Resource> {
        let crds = self.returning.values().filter(|stored| stored.object.is::<Crd>());
        crds.filter_map(|crd| Definition::of(&crd.object).ok())
            .flat_map(|definition| definition.resources())
            .collect()
    }
}

pub const DIFFERS: &str = "it exists, and differs from the backup";

fn would_run_again(Stored { object, is_finished, .. }: &Stored) -> Option<String> {
    let is_work = object.is::<Job>() || object.is::<Pod>();
    // Kueue would resume it in the moment before its status is back.
    let can_end = object.is::<Job>()
        && has_finished(object)
        && object.meta.label("kueue.x-k8s.io/queue-name").is_none();
    match object.meta.controller() {
        Some(owner) if is_work => Some(format!("it is for {} {} to run", owner.kind, owner.name)),
        _ if *is_finished && !can_end => Some("it had finished and would run again".into()),
        _ if !is_finished && is_work && helm::is_hook(object) => {
            Some("it is a hook and would run again".into())
        }
        _ => None,
    }
}
