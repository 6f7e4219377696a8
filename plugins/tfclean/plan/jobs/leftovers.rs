//! What a finished job still holds. The job, its status and its finished pods stay.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::batch::v1::Job as BatchJob;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use teardown::Step;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::Object;
use teardown::plan::Verb;
use teardown::run::actions::Edit;

use crate::actions::{DelegatedRemoval, Recheck, RemovalPatch};
use crate::model::kinds::rayjob::is_ray_cluster;
use crate::model::kinds::{EXPERIMENT, Job, TRIAL, is_evaluator};
use crate::model::{BuiltInWorkload, POD_GROUP};
use crate::plan::katib;
use crate::plan::planner::{Planner, Removal, mark_on};

/// `above` are the rechecks of the jobs that own this one.
pub fn of<'a>(planner: &mut Planner<'a>, job: &'a Job, above: &[Recheck]) -> Vec<Removal<'a>> {
    let (inventory, recheck) = (planner.inventory, Recheck::still_finished(job, planner.inventory));
    let mut leftovers = Leftovers::new(planner, [above, &[recheck]].concat(), job.statement());
    for inner in inventory.children(&job.object).filter_map(|child| inventory.job(child)) {
        leftovers.inner_job(job, inner);
    }
    if job.is(&EXPERIMENT) {
        leftovers.removals.extend(katib::stop_service(leftovers.planner, job, &leftovers.rechecks));
    }
    let children = inventory.children(&job.object).collect_vec();
    children.iter().for_each(|child| leftovers.compute(child));
    leftovers.network_and_quota(&children, inventory.pods(&job.object));
    leftovers.removals
}

/// The removals of one job, which share their reason and what they rely on.
pub(super) struct Leftovers<'p, 'a> {
    planner: &'p mut Planner<'a>,
    rechecks: Vec<Recheck>,
    reason: String,
    pub removals: Vec<Removal<'a>>,
}

impl<'p, 'a> Leftovers<'p, 'a> {
    pub fn new(planner: &'p mut Planner<'a>, rechecks: Vec<Recheck>, reason: String) -> Self {
        Self { planner, rechecks, reason, removals: Vec::new() }
    }

    /// An unfinished job would replace its pods, whatever its owner says. Of the jobs that have an
    /// owner only a Trial's may go by itself: a TrainJob would make its JobSet again and rerun it.
    fn inner_job(&mut self, owner: &Job, job: &'a Job) {
        let planner = &mut *self.planner;
        if let Some(mark) = mark_on(&job.object) {
            return planner.plan.keep(&job.object, mark);
        }
        if !job.is_finished() {
            let reason = format!("it {}, though {}", job.state.phase.predicate(), self.reason);
            return planner.plan.keep(&job.object, reason);
        }
        if owner.is(&TRIAL) && planner.options.delete_jobs {
            match super::decide::delete(planner, job, &self.rechecks, &self.reason) {
                Ok(removal) => return self.removals.push(removal),
                Err(reason) => planner.plan.keep(&job.object, reason),
            }
        }
        self.removals.extend(of(planner, job, &self.rechecks));
    }

    /// Removes the live pods at or below `object`, in such a way that nothing replaces them.
    fn compute(&mut self, object: &'a Arc<Object>) {
        let inventory = self.planner.inventory;
        if is_ray_cluster(object) {
            return self.remove(object);
        }
        let Some(workload) = inventory.workload(object) else { return };
        let (live, ended): (Vec<_>, Vec<_>) =
            inventory.pods(object).partition(|pod| pod.is_live_pod());
        if live.is_empty() {
            return;
        }
        if workload.has_ended() {
            live.iter().for_each(|pod| self.remove(&pod.object));
        } else if object.is::<BatchJob>() && !ended.is_empty() {
            self.suspend(object, live);
        } else {
            self.remove(object);
        }
    }

    /// Services and PodGroups go unless a pod that stays still needs them.
    pub fn network_and_quota(
        &mut self,
        objects: &[&'a Arc<Object>],
        pods: impl Iterator<Item = &'a BuiltInWorkload>,
    ) {
        let going = self.removals.iter().flat_map(|removal| &removal.pods);
        let going: HashSet<_> = going.map(|pod| pod.object.uid()).collect();
        let staying = pods.filter(|pod| pod.is_live_pod() && !going.contains(pod.object.uid()));
        let staying = staying.collect_vec();
        for &object in objects {
            let user = match self.planner.inventory.service(object) {
                Some(service) => staying.iter().find(|pod| service.selects(pod.pod_labels())),
                None if object.resource.kind == POD_GROUP => staying.first(),
                None => continue,
            };
            match user {
                Some(pod) => {
                    let reason = format!("it serves {}, which stays", pod.object);
                    self.planner.plan.keep(object, reason);
                }
                None => self.remove(object),
            }
        }
    }

    pub fn remove(&mut self, object: &'a Arc<Object>) {
        let delete =
            self.veto(object).map_or_else(|| self.planner.delete(object, &self.rechecks), Err);
        match delete {
            Ok(delete) => self.removals.push(self.planner.removal(object, delete, &self.reason)),
            Err(reason) => self.planner.plan.keep(object, reason),
        }
    }

    /// Deleting the Job would take its finished pods and their logs along. Suspended, it removes
    /// only the live ones.
    fn suspend(&mut self, job: &'a Arc<Object>, live: Vec<&'a BuiltInWorkload>) {
        let pods = live.iter().map(|pod| &pod.object).collect_vec();
        let held = |pod: &&'a Arc<Object>| Some(format!("{pod} stays: {}", self.veto(pod)?));
        let veto = mark_on(job).or_else(|| pods.iter().find_map(held));
        if let Some(reason) = veto.or_else(|| self.planner.obstacle_to_delegating(&pods)) {
            return self.planner.plan.keep(job, reason);
        }
        let stall = Notice::new(format!("{job} is suspended, and still has live pods"))
            .hint(Kubectl::on("describe", job));
        let edit = |current: &Object| {
            let suspend = Edit::Merge(json!({"spec": {"suspend": true}}));
            Ok(mark_on(current).map_or(suspend, Edit::Spare))
        };
        let patch = RemovalPatch { object: job.clone(), subresource: None, edit, stall };
        let action =
            DelegatedRemoval::new(patch, &pods, self.planner.inventory, self.rechecks.clone());
        let step = Step::new(Verb("suspend", "suspended"), job, &self.reason, action);
        self.removals.push(Removal::new(step, live));
    }

    fn veto(&self, object: &'a Arc<Object>) -> Option<String> {
        let Planner { inventory, selection, .. } = &*self.planner;
        let is_evaluating =
            |pod: &BuiltInWorkload| pod.is_live_pod() && is_evaluator(&pod.object.meta);
        // Operators control what they make. A TensorBoard, say, is tied on to go when the job does.
        let is_attached = object.meta.owner().is_some_and(|owner| !owner.controller)
            && !object.is::<Pod>()
            && object.resource.kind != POD_GROUP;

        if let [_, _, ..] = &object.meta.owner_references[..] {
            Some("it has more than one owner".into())
        } else if is_attached {
            Some("it was attached to the job, not made by it".into())
        } else if inventory.workload(object).is_some_and(is_evaluating) && !selection.is_forced() {
            Some("it is an evaluator at work; name its job and pass --running".into())
        } else {
            None
        }
    }
}
