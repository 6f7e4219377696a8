//! What an operator made for a job that is gone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::batch::v1::Job as BatchJob;
use k8s_openapi::api::core::v1::{Pod, Service};
use teardown::object::marks::Manager;
use teardown::object::{Object, Owner};

use super::leftovers::Leftovers;
use crate::actions::Recheck;
use crate::model::Selection;
use crate::model::kinds::rayjob::{RAY_CLUSTER, RAY_JOB, is_ray_cluster};
use crate::model::kinds::{Maker, makers};
use crate::model::target::{Alias, Named};
use crate::model::{Life, POD_GROUP, TrainingInventory};
use crate::plan::entry::Entry;
use crate::plan::planner::Planner;

/// The orphans of one job.
pub struct Orphans<'a> {
    namespace: Option<&'a str>,
    /// Never empty, and all of one name.
    makers: Vec<Maker<'a>>,
    objects: Vec<&'a Arc<Object>>,
    inventory: &'a TrainingInventory,
}

/// Whether an object with no owner in the inventory is a training operator's, by its labels.
pub fn is_operators(inventory: &TrainingInventory, object: &Object) -> bool {
    let makers = makers(&object.meta.labels);
    let is_accounted_for = |owner: &Owner| {
        let is_cluster = owner.kind == RAY_CLUSTER && owner.group() == RAY_JOB.group;
        inventory.all.by_uid(&owner.uid).is_none()
            && !inventory.is_unseen(&owner.kind)
            && (inventory.covers(owner) || is_cluster || is_one_of(owner, &makers))
    };
    !makers.is_empty() && object.meta.owner_references.iter().all(is_accounted_for)
}

fn is_one_of(owner: &Owner, makers: &[Maker]) -> bool {
    makers.iter().any(|maker| maker.kind == owner.kind && maker.group == owner.group())
}

/// Whether `namesake`, which has the name in an object's labels, made it or would adopt it.
fn claims(namesake: &Object, object: &Object) -> bool {
    let reference = object.meta.owner().filter(|owner| owner.kind == namesake.resource.kind);
    reference.is_none_or(|owner| owner.uid == *namesake.uid())
}

pub fn orphans<'a>(inventory: &'a TrainingInventory, selection: &Selection) -> Vec<Orphans<'a>> {
    let possible_makers = inventory.objects().filter(|object| object.resource.is_custom());
    let by_name: HashMap<_, _> = possible_makers
        .map(|maker| ((&*maker.resource.kind, maker.namespace(), maker.name()), maker))
        .collect();
    let is_gone = |maker: &Maker, object: &Object| {
        // The pods of a finished job's part that an earlier run deleted are still to be awaited.
        let is_let_go = |job| {
            object.meta.is_terminating() && inventory.job(job).is_some_and(|job| job.is_finished())
        };
        let namesake = by_name.get(&(maker.kind, object.namespace(), maker.name));
        !inventory.is_unseen(maker.kind)
            && namesake.is_none_or(|namesake| !claims(namesake, object) || is_let_go(namesake))
    };

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for object in
        inventory.objects().filter(|object| is_removable(object) && is_operators(inventory, object))
    {
        let makers = makers(&object.meta.labels);
        if makers.iter().all(|maker| is_gone(maker, object))
            && selection.matches(|| object.meta.labels.clone())
        {
            groups.entry((object.namespace(), makers)).or_default().push(object);
        }
    }
    let group = |((namespace, makers), objects)| Orphans { namespace, makers, objects, inventory };
    groups.into_iter().map(group).collect()
}

/// Of a kind that operators put their labels on. On a Deployment, say, someone has copied them.
fn is_removable(object: &Object) -> bool {
    object.is::<Pod>()
        || object.is::<Service>()
        || object.is::<BatchJob>()
        || object.is::<ReplicaSet>()
        || [POD_GROUP, RAY_CLUSTER].contains(&&*object.resource.kind)
}

impl<'a> Orphans<'a> {
    pub fn entry(&self) -> Entry {
        let members = self
            .objects
            .iter()
            .flat_map(|object| self.inventory.family(object))
            .map(|member| &**member);
        Entry {
            state: "JobGone".into(),
            is_idle: true,
            created: self.objects.iter().filter_map(|object| object.meta.creation_timestamp).max(),
            ..Entry::counting(
                "Orphans",
                self.namespace,
                self.makers[0].name,
                self.inventory,
                members,
            )
        }
    }

    pub fn plan(&self, planner: &mut Planner<'a>) {
        let (entry, inventory) = (self.entry(), self.inventory);
        let pods = || self.objects.iter().flat_map(|object| inventory.pods(object));
        let failed = pods().any(|pod| pod.life == Life::Failed);
        // Their finish went with the job, and cannot have been before they were made.
        let too_recent = planner.too_recent("was created", entry.created, failed);
        let mut going = Vec::new();
        for &object in &self.objects {
            let manager =
                if object.meta.owner().is_none() { Manager::of(&object.meta) } else { None };
            match too_recent
                .clone()
                .or(manager.map(|manager| format!("{manager} would make it again")))
            {
                Some(reason) => planner.plan.keep(object, reason),
                None => going.push(object),
            }
        }
        let reason = match self.makers[..] {
            _ if self.objects.iter().all(|object| object.meta.is_terminating()) => {
                "it has outlived its owner, and is still stopping".into()
            }
            [only] => format!("{} {} is gone", only.kind, only.name),
            _ => format!("job {} is gone", entry.name),
        };
        let mut leftovers = Leftovers::new(planner, self.rechecks(), reason);
        let runs_pods =
            |object: &Object| inventory.workload(object).is_some() || is_ray_cluster(object);
        going.iter().filter(|object| runs_pods(object)).for_each(|object| leftovers.remove(object));
        leftovers.network_and_quota(&going, pods());
        let removals = leftovers.removals;
        planner.commit(entry, removals, failed);
    }

    /// Lists are not read at one instant, so the pods of a job that is new can look like orphans.
    fn rechecks(&self) -> Vec<Recheck> {
        let objects = self.objects.iter().filter(|object| !object.meta.is_terminating());
        let objects = objects.map(|&object| object.clone()).collect_vec();
        let recheck = |maker: &Maker| {
            let query = self.inventory.query(maker.group, maker.kind)?;
            let (name, objects) = (maker.name.to_owned(), objects.clone());
            Some(Recheck::new(query, move |informer| {
                let namesake = informer.named(objects.first()?.namespace(), &name)?;
                let claimed = objects.iter().any(|object| claims(&namesake, object));
                claimed.then(|| format!("{namesake} exists now"))
            }))
        };
        self.makers.iter().filter_map(recheck).collect()
    }
}

impl Named for Orphans<'_> {
    fn aliases(&self) -> Vec<Alias<'_>> {
        self.makers.iter().map(|maker| (maker.kind, maker.name)).collect()
    }
}
