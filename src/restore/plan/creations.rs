//! The steps that make objects again.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeSpec, Pod};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::json;

use super::{Planner, Tier, subject};
use crate::Step;
use crate::backup::Stored;
use crate::error::Notice;
use crate::object::{Key, Object, Resource, Uid, webhooks};
use crate::plan::Verb;
use crate::restore::actions::{Link, Recreate, Revival};
use crate::run::actions::{Edit, Patch};

const RESTORE: Verb = Verb("restore", "restored");

impl Planner<'_> {
    pub(super) fn create_all(&mut self) {
        let (choice, mut unserved, mut all) = (self.choice, BTreeSet::new(), Vec::new());
        let new_kinds = choice.returning_kinds();
        for stored in choice.returning.values() {
            let written = &stored.object.resource;
            let served = choice
                .survey
                .inventory
                .catalog()
                .discovery
                .in_version(written)
                .map(|it| &it.resource);
            let defined = new_kinds.iter().find(|kind| kind.is_version_of(written));
            let tier = self.tier_of(&stored.object);
            let aggregated =
                (tier == Tier::Aggregated && !written.plural.is_empty()).then_some(written);
            match defined.or(served).or(aggregated) {
                Some(resource) => {
                    all.push((tier, stored, resource.clone(), defined.or(aggregated).is_some()))
                }
                None => drop(unserved.insert((&written.kind, written.api_version()))),
            }
        }
        for (kind, version) in unserved {
            let message = format!("the cluster does not serve {kind} in {version}");
            self.plan.blockers.push(
                Notice::new(message)
                    .hint(format!("install that kind first, or pass --skip {kind}")),
            );
        }
        let mut links = Vec::new();
        for (tier, stored, resource, is_new_kind) in
            all.into_iter().sorted_by_key(|(tier, ..)| *tier)
        {
            links.extend(self.create(tier, stored, resource, is_new_kind));
        }
        for (tier, link) in links {
            self.add(tier, link);
        }
    }

    fn tier_of(&self, object: &Object) -> Tier {
        let api = format!("{}.{}", object.resource.version, object.resource.group);
        Tier::of(object, self.choice.returning.contains_key(&Key::named::<APIService>(None, &api)))
    }

    /// Returns the step that links it to its owners, if those come back too.
    fn create(
        &mut self,
        tier: Tier,
        stored: &Stored,
        resource: Resource,
        is_new_kind: bool,
    ) -> Option<(Tier, Step)> {
        let (choice, key) = (self.choice, Key::of(&stored.object));
        let mut saved = stored.object.clone();
        saved.resource = resource;
        let owners = self.returning_owners(&saved.meta.owner_references, &key);
        let waits = if tier == Tier::Admission {
            self.await_backends(webhooks::services(&saved))
        } else {
            Vec::new()
        };
        let namespace = saved.namespace().map(|name| Key::named::<Namespace>(None, name));
        let needs_real_run = is_new_kind
            || saved.is::<Pod>()
            || namespace.is_some_and(|key| choice.returning.contains_key(&key))
            || choice.survey.inventory.get(&key).is_some();
        let is_ownerless =
            saved.meta.owner().is_some_and(|owner| choice.successor(owner, &key).is_none());
        let reason = match choice.survey.inventory.get(&key) {
            Some(_) if choice.live(&key).is_some() => "an earlier restore began it",
            Some(_) => "once the old one has gone",
            None if stored.is_finished => "as finished; it does not run again",
            None if saved.uid().as_str().is_empty() && choice.backup.origin.is_some() => {
                "for what was in it"
            }
            None if is_ownerless => "without its owner, which does not come back",
            None if !waits.is_empty() => "once its pods are ready",
            None => "from the backup",
        };
        let revival = Arc::new(Revival {
            saved,
            assigned: stored.assigned.clone(),
            knows_managers: choice.backup.origin.is_some(),
            successors: self.successors.clone(),
            unlinked: Default::default(),
        });
        let recreate = Recreate { revival: revival.clone(), awaits_owner: !owners.is_empty() };
        let step = Step::new(RESTORE, subject(&revival.saved), reason, recreate).after(waits);
        self.add(tier, Step { needs_real_run, ..step });

        let owner = owners.first()?;
        let tiers = owners.iter().map(|owner| self.tier_of(&choice.returning[owner].object));
        let is_early = tiers.chain([tier]).all(|tier| tier < Tier::Link);
        let link = Step::new(
            Verb("link", "linked"),
            subject(&revival.saved),
            format!("to its owner {owner}"),
            Link(revival),
        );
        Some((if is_early { Tier::Link } else { Tier::Last }, link.needing_real_run()))
    }

    /// A volume that has outlived its claim still names that one's UID, and so binds to no other.
    /// Returns the old UIDs of the claims that get their volumes back.
    pub(super) fn release_volumes(&mut self) -> HashSet<Uid> {
        let claim_of = |volume: &Object| {
            volume.spec::<PersistentVolumeSpec>().ok().and_then(|spec| {
                let claim = spec.claim_ref?;
                let key =
                    Key::new("", "PersistentVolumeClaim", claim.namespace.as_deref(), &claim.name?);
                (spec.persistent_volume_reclaim_policy? == "Retain").then_some((key, claim.uid))
            })
        };
        let (choice, mut reattached) = (self.choice, HashSet::new());
        for volume in choice.survey.inventory.seen::<PersistentVolume>() {
            let Some((key, uid)) = claim_of(volume) else { continue };
            let Some(Stored { object: claim, .. }) = choice.returning.get(&key) else { continue };
            if uid.as_deref().is_none_or(|uid| uid == claim.uid().as_str()) {
                reattached.insert(claim.uid().clone());
            }
            if uid.as_deref() == Some(claim.uid().as_str()) {
                let held = Some((key, uid));
                let patch = Patch::new(volume, move |now| {
                    let free =
                        json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}});
                    Ok(if claim_of(now) == held { Edit::Merge(free) } else { Edit::Unneeded })
                });
                self.add(
                    Tier::Support,
                    patch.step(Verb::PATCH, format!("so that {claim} binds to it again")),
                );
            }
        }
        reattached
    }
}
