//! What an operator made for a job that is gone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::batch::v1::Job as BatchJob;
use k8s_openapi::api::core::v1::{Pod, Service};
use teardown::object::marks::Manager;
use teardown::object::{Object, Owner};

use super::leftovers::Sweep;
use crate::actions::Recheck;
use crate::args::Selection;
use crate::list::Entry;
use crate::planner::Planner;
use crate::snapshot::{Life, POD_GROUP, Tree};
use crate::target::{Alias, Named};
use crate::workloads::rayjob::{RAY_CLUSTER, RAY_JOB, is_ray_cluster};
use crate::workloads::{Maker, makers};

/// The orphans of one job.
pub struct Orphans<'a> {
    namespace: Option<&'a str>,
    /// Never empty, and all of one name.
    makers: Vec<Maker<'a>>,
    objects: Vec<&'a Arc<Object>>,
    tree: &'a Tree<'a>,
}

/// Whether an object with no owner in the snapshot is a training operator's, by its labels.
pub fn is_operators(tree: &Tree, object: &Object) -> bool {
    let makers = makers(&object.meta.labels);
    let is_accounted_for = |owner: &Owner| {
        let is_cluster = owner.kind == RAY_CLUSTER && owner.group() == RAY_JOB.group;
        tree.owners.get(&owner.uid).is_none()
            && !tree.snapshot.unseen.contains(&owner.kind)
            && (tree.snapshot.covers(owner) || is_cluster || is_one_of(owner, &makers))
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

pub fn orphans<'a>(tree: &'a Tree<'a>, selection: &Selection) -> Vec<Orphans<'a>> {
    let snapshot = tree.snapshot;
    let possible_makers = snapshot.jobs.iter().map(|job| &job.object).chain(&snapshot.parts);
    let by_name: HashMap<_, _> =
        possible_makers.map(|it| ((&*it.resource.kind, it.namespace(), it.name()), it)).collect();
    let is_gone = |maker: &Maker, object: &Object| {
        // The pods of a finished job's part that an earlier run deleted are still to be awaited.
        let is_let_go =
            |job| object.meta.is_terminating() && tree.job(job).is_some_and(|it| it.is_finished());
        let namesake = by_name.get(&(maker.kind, object.namespace(), maker.name));
        !snapshot.unseen.contains(maker.kind)
            && namesake.is_none_or(|namesake| !claims(namesake, object) || is_let_go(namesake))
    };

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for object in snapshot.objects().filter(|it| is_removable(it) && is_operators(tree, it)) {
        let makers = makers(&object.meta.labels);
        if makers.iter().all(|maker| is_gone(maker, object))
            && selection.matches(|| object.meta.labels.clone())
        {
            groups.entry((object.namespace(), makers)).or_default().push(object);
        }
    }
    let group = |((namespace, makers), objects)| Orphans { namespace, makers, objects, tree };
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
        let members = self.objects.iter().flat_map(|it| self.tree.family(it)).map(|it| &**it);
        Entry {
            state: "JobGone".into(),
            is_idle: true,
            created: self.objects.iter().filter_map(|it| it.meta.creation_timestamp).max(),
            ..Entry::counting("Orphans", self.namespace, self.makers[0].name, self.tree, members)
        }
    }

    pub fn plan(&self, planner: &mut Planner<'a>) {
        let (entry, tree) = (self.entry(), self.tree);
        let pods = || self.objects.iter().flat_map(|object| tree.pods(object));
        let failed = pods().any(|pod| pod.life == Life::Failed);
        // Their finish went with the job, and cannot have been before they were made.
        let too_recent = planner.too_recent("was created", entry.created, failed);
        let mut going = Vec::new();
        for &object in &self.objects {
            let manager = Manager::of(&object.meta).filter(|_| object.meta.owner().is_none());
            match too_recent.clone().or(manager.map(|it| format!("{it} would make it again"))) {
                Some(reason) => planner.plan.keep(object, reason),
                None => going.push(object),
            }
        }
        let reason = match self.makers[..] {
            _ if self.objects.iter().all(|it| it.meta.is_terminating()) => {
                "it has outlived its owner, and is still stopping".into()
            }
            [only] => format!("{} {} is gone", only.kind, only.name),
            _ => format!("job {} is gone", entry.name),
        };
        let mut sweep = Sweep::new(planner, self.rechecks(), reason);
        let runs_pods = |it: &Object| tree.workload(it).is_some() || is_ray_cluster(it);
        going.iter().filter(|it| runs_pods(it)).for_each(|object| sweep.remove(object));
        sweep.network_and_quota(&going, pods());
        let removals = sweep.removals;
        planner.commit(entry, removals, failed);
    }

    /// Lists are not read at one instant, so the pods of a job that is new can look like orphans.
    fn rechecks(&self) -> Vec<Recheck> {
        let objects = self.objects.iter().filter(|it| !it.meta.is_terminating());
        let objects = objects.map(|&object| object.clone()).collect_vec();
        let recheck = |maker: &Maker| {
            let query = self.tree.snapshot.query(maker.group, maker.kind)?;
            let (name, objects) = (maker.name.to_owned(), objects.clone());
            Some(Recheck::new(query, move |feed| {
                let namesake = feed.named(objects.first()?.namespace(), &name)?;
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
