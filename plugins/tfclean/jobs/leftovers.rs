//! What a finished job still holds. The job, its status and its finished pods stay.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::batch::v1::Job as BatchJob;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Step, Verb};
use teardown::run::actions::Edit;

use crate::actions::{Cue, Handover, Recheck};
use crate::katib;
use crate::planner::{Planner, Removal, mark_on};
use crate::snapshot::{POD_GROUP, Workload};
use crate::workloads::rayjob::is_ray_cluster;
use crate::workloads::{EXPERIMENT, Job, TRIAL, is_evaluator};

/// `above` are the rechecks of the jobs that own this one.
pub fn of<'a>(planner: &mut Planner<'a>, job: &'a Job, above: &[Recheck]) -> Vec<Removal<'a>> {
    let (tree, recheck) = (planner.tree, Recheck::still_finished(job, planner.snapshot));
    let mut sweep = Sweep::new(planner, [above, &[recheck]].concat(), job.statement());
    for inner in tree.children(&job.object).filter_map(|child| tree.job(child)) {
        sweep.inner_job(job, inner);
    }
    if job.is(&EXPERIMENT) {
        sweep.removals.extend(katib::release(sweep.planner, job, &sweep.rechecks));
    }
    let children = tree.children(&job.object).collect_vec();
    children.iter().for_each(|child| sweep.compute(child));
    sweep.network_and_quota(&children, tree.pods(&job.object));
    sweep.removals
}

/// The removals of one job, which share their reason and what they rely on.
pub(super) struct Sweep<'p, 'a> {
    planner: &'p mut Planner<'a>,
    rechecks: Vec<Recheck>,
    reason: String,
    pub removals: Vec<Removal<'a>>,
}

impl<'p, 'a> Sweep<'p, 'a> {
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
            let reason = format!("it {}, though {}", job.progress.phase.predicate(), self.reason);
            return planner.plan.keep(&job.object, reason);
        }
        if owner.is(&TRIAL) && planner.extent.delete_jobs {
            match super::plan::delete(planner, job, &self.rechecks, &self.reason) {
                Ok(removal) => return self.removals.push(removal),
                Err(reason) => planner.plan.keep(&job.object, reason),
            }
        }
        self.removals.extend(of(planner, job, &self.rechecks));
    }

    /// Removes the live pods at or below `object`, in such a way that nothing replaces them.
    fn compute(&mut self, object: &'a Arc<Object>) {
        let tree = self.planner.tree;
        if is_ray_cluster(object) {
            return self.remove(object);
        }
        let Some(workload) = tree.workload(object) else { return };
        let (live, ended): (Vec<_>, Vec<_>) = tree.pods(object).partition(|it| it.is_live_pod());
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
        pods: impl Iterator<Item = &'a Workload>,
    ) {
        let going = self.removals.iter().flat_map(|removal| &removal.pods);
        let going: HashSet<_> = going.map(|pod| pod.object.uid()).collect();
        let staying = pods.filter(|it| it.is_live_pod() && !going.contains(it.object.uid()));
        let staying = staying.collect_vec();
        for &object in objects {
            let user = match self.planner.tree.service(object) {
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
        if let Some(reason) = self.veto(object) {
            return self.planner.plan.keep(object, reason);
        }
        let delete = self.planner.delete(object, &self.rechecks);
        self.removals.push(self.planner.removal(object, delete, &self.reason));
    }

    /// Deleting the Job would take its finished pods and their logs along. Suspended, it removes
    /// only the live ones.
    fn suspend(&mut self, job: &'a Arc<Object>, live: Vec<&'a Workload>) {
        let pods = live.iter().map(|pod| &pod.object).collect_vec();
        let held = |pod: &&'a Arc<Object>| Some(format!("{pod} stays: {}", self.veto(pod)?));
        if let Some(reason) = mark_on(job).or_else(|| pods.iter().find_map(held)) {
            return self.planner.plan.keep(job, reason);
        }
        let stall = Notice::new(format!("{job} is suspended, and still has live pods"))
            .hint(format!("kubectl describe {}", job.kubectl_args()));
        let edit = |current: &Object| {
            let suspend = Edit::Merge(json!({"spec": {"suspend": true}}));
            Ok(mark_on(current).map_or(suspend, Edit::Spare))
        };
        let cue = Cue { object: job.clone(), subresource: None, edit, stall };
        let action = Handover::new(cue, &pods, self.planner.tree, self.rechecks.clone());
        let step = Step::new(Verb("suspend", "suspended"), job, &self.reason, action);
        self.removals.push(Removal::new(step, live));
    }

    fn veto(&self, object: &'a Arc<Object>) -> Option<String> {
        let Planner { tree, selection, .. } = &*self.planner;
        let is_evaluating = |pod: &Workload| pod.is_live_pod() && is_evaluator(&pod.object.meta);
        // Operators control what they make. A TensorBoard, say, is tied on to go when the job does.
        let is_attached = object.meta.owner().is_some_and(|owner| !owner.controller)
            && !object.is::<Pod>()
            && object.resource.kind != POD_GROUP;

        if let [_, _, ..] = &object.meta.owner_references[..] {
            Some("it has more than one owner".into())
        } else if is_attached {
            Some("it was attached to the job, not made by it".into())
        } else if tree.workload(object).is_some_and(is_evaluating) && !selection.is_forced() {
            Some("it is an evaluator at work; name its job and pass --running".into())
        } else {
            self.planner.obstacle(object)
        }
    }
}
