//! Turns the clusters that were asked for into steps.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use teardown::error::Notice;
use teardown::object::Uid;
use teardown::plan::StepId;
use teardown::run::actions::{Delete, Verdict};

use super::{ClassicCluster, Classics, Front, Task};
use crate::model::{BuiltInWorkload, Life, selector_of};
use crate::plan::planner::Planner;

/// A cluster, with what is decided about it so far.
struct Judged<'c, 'a> {
    cluster: &'c ClassicCluster<'a>,
    item: String,
    /// Why all of it stays.
    stays: Option<String>,
    going: Vec<(&'c Task<'a>, Delete)>,
    /// The point at which the logs of those tasks are saved.
    saved: Option<StepId>,
    is_touched: bool,
}

pub fn add_steps<'a>(planner: &mut Planner<'a>, found: Classics<'a>) {
    let selection = planner.selection;
    let picked = found.clusters.iter().filter(|cluster| selection.picks(*cluster));
    let mut judged = picked.map(|cluster| judge(planner, cluster)).collect_vec();
    // One Service can select tasks of several clusters.
    let going = judged.iter().flat_map(|cluster| &cluster.going).map(|(task, _)| task.top);
    let going = going.map(|top| top.object.uid()).collect();

    // A Service goes first: once its tasks are gone, a rerun might not recognise it.
    let mut fronts = HashMap::new();
    judged.iter_mut().for_each(|cluster| add_services(planner, cluster, &going, &mut fronts));
    judged.into_iter().for_each(|cluster| add_tasks(planner, cluster, &mut fronts));
    if !selection.is_by_name() {
        found.bystanders.into_iter().for_each(|(object, reason)| planner.plan.keep(object, reason));
    }
}

fn judge<'c, 'a>(planner: &mut Planner<'a>, cluster: &'c ClassicCluster<'a>) -> Judged<'c, 'a> {
    let item = format!("{}/{}", cluster.namespace, cluster.name);
    let (inventory, mut stays, mut saved) =
        (planner.inventory, unrequested(planner, cluster), None);
    let deletes = cluster.tasks.iter().map(|task| (task, delete_task(planner, task))).collect_vec();
    if stays.is_none() {
        let free = deletes.iter().filter(|(_, delete)| delete.is_ok());
        let failed = free.clone().any(|(task, _)| task.top.life == Life::Failed);
        let pods = free.flat_map(|(task, _)| inventory.pods(&task.top.object));
        match planner.logs_to_save(&item, pods, failed) {
            Ok(pods) => saved = planner.save_logs(&item, &pods),
            Err(reason) => stays = Some(reason),
        }
    }
    let mut going = Vec::new();
    for (task, delete) in deletes {
        match (delete, stays.clone()) {
            (Err(reason), _) | (_, Some(reason)) => planner.plan.keep(&task.top.object, reason),
            (Ok(delete), None) => going.push((task, delete)),
        }
    }
    Judged { cluster, item, stays, is_touched: !going.is_empty(), going, saved }
}

/// A classic cluster never reports that it has finished, so taking one down is always a request.
fn unrequested(planner: &Planner, cluster: &ClassicCluster) -> Option<String> {
    if planner.selection.running {
        planner.too_recent("was created", cluster.creation_times().max(), false)
    } else if planner.is_sweep() {
        Some("a sweep takes only finished work; pass --running".into())
    } else if cluster.is_stock || planner.selection.is_by_name() {
        None
    } else {
        Some(format!("cluster {} may be training; name it, or pass --running", cluster.name))
    }
}

/// `fronts` gets, for each task, the steps that delete its Services.
fn add_services<'a>(
    planner: &mut Planner<'a>,
    judged: &mut Judged<'_, 'a>,
    going: &HashSet<&Uid>,
    fronts: &mut HashMap<&'a Uid, Vec<StepId>>,
) {
    for front in &judged.cluster.services {
        let by_evidence = planner.selection.prefix.is_none();
        let staying = front.serves.iter().find(|task| by_evidence && !going.contains(task.uid()));
        let in_use = staying.map(|task| format!("it selects {task}, which stays"));
        let step = match (delete_service(planner, front), judged.stays.clone().or(in_use)) {
            (Ok(delete), None) => delete.step(&front.sign),
            (Err(reason), _) | (_, Some(reason)) => {
                planner.plan.keep(&front.service.object, reason);
                continue;
            }
        };
        let step = planner.plan.add(step.item(&*judged.item).after(judged.saved));
        // A load balancer's finalizer can take minutes, or for ever, and must not hold the GPUs.
        if front.service.object.meta.finalizers.is_empty() {
            front.serves.iter().for_each(|task| fronts.entry(task.uid()).or_default().push(step));
        }
        judged.is_touched = true;
    }
}

fn add_tasks<'a>(
    planner: &mut Planner<'a>,
    judged: Judged<'_, 'a>,
    fronts: &mut HashMap<&Uid, Vec<StepId>>,
) {
    let Judged { cluster, item, .. } = judged;
    let state = if cluster.live_pods() > 0 { "running" } else { "idle" };
    for (task, delete) in judged.going {
        let reason = format!("{}, in {state} cluster {}", task.sign, cluster.name);

        let step = planner.removal(&task.top.object, delete, &reason).step.item(&*item);
        let services = fronts.remove(task.top.object.uid()).unwrap_or_default();
        planner.plan.add(step.after(services).after(judged.saved));
    }
    if judged.is_touched {
        planner.touched.push(cluster.entry());
    } else if planner.selection.is_by_name() {
        let hint = judged.stays.as_deref().unwrap_or("the plan gives the reason for each object");
        planner
            .plan
            .blockers
            .push(Notice::new(format!("all of cluster {item} is kept")).hint(hint));
    }
}

fn delete_service<'a>(planner: &mut Planner<'a>, front: &Front<'a>) -> Result<Delete, String> {
    if let Some(veto) = &front.veto {
        return Err(veto.clone());
    }
    let planned = front.service.selector().clone();
    Ok(planner.delete(&front.service.object, &[])?.guard(Vec::new(), move |service, _| {
        Ok(if selector_of(service)? == planned {
            Verdict::Proceed
        } else {
            Verdict::Spare("its selector has changed".into())
        })
    }))
}

fn delete_task<'a>(planner: &mut Planner<'a>, task: &Task<'a>) -> Result<Delete, String> {
    if let Some(veto) = &task.veto {
        return Err(veto.clone());
    }
    let delete = planner.delete(&task.top.object, &[])?;
    if planner.selection.prefix.is_some() {
        return Ok(delete);
    }
    let (version, planned) =
        (task.top.object.meta.resource_version.clone(), task.top.evidence.clone());
    Ok(delete.guard(Vec::new(), move |current, _| {
        let same = current.meta.resource_version == version
            || BuiltInWorkload::of(current.clone())?.evidence == planned;
        Ok(if same {
            Verdict::Proceed
        } else {
            Verdict::Spare("it no longer looks like a task of that cluster".into())
        })
    }))
}
