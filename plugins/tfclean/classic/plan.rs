//! Turns the clusters that were asked for into steps.

use std::collections::{HashMap, HashSet};

use teardown::error::Notice;
use teardown::object::Uid;
use teardown::plan::{Plan, StepId};
use teardown::run::actions::{Delete, Verdict};

use super::{ClassicCluster, Front, Task};
use crate::args::Selection;
use crate::survey::{Snapshot, Workload, selector_of};

/// Returns the clusters of which something goes.
pub fn add<'a>(
    plan: &mut Plan,
    clusters: &'a [ClassicCluster<'a>],
    snapshot: &Snapshot,
    selection: &Selection,
) -> Vec<&'a ClassicCluster<'a>> {
    let everywhere = snapshot.namespace.is_none();
    let named = |cluster: &&ClassicCluster| {
        selection.names.is_empty() || selection.names.contains(&cluster.name)
    };
    let judged: Vec<_> = clusters
        .iter()
        .filter(named)
        .map(|cluster| (cluster, unrequested(cluster, selection, everywhere)))
        .collect();
    let requested = || {
        judged.iter().filter(|(_, unrequested)| unrequested.is_none()).map(|(cluster, _)| *cluster)
    };
    let going: HashSet<_> = requested()
        .flat_map(|cluster| &cluster.tasks)
        .filter(|task| task.veto.is_none())
        .map(|task| task.top.object.uid())
        .collect();

    // A Service goes first: once its tasks are gone, a rerun might not recognise it.
    let mut fronts = HashMap::<&Uid, Vec<StepId>>::new();
    let mut touched = HashSet::new();
    for (index, (cluster, unrequested)) in judged.iter().enumerate() {
        for front in &cluster.services {
            let staying = front
                .serves
                .iter()
                .find(|task| selection.prefix.is_none() && !going.contains(task.uid()));
            let in_use = staying.map(|task| format!("it selects {task}, which stays"));
            if let Some(reason) = front.veto.clone().or(unrequested.clone()).or(in_use) {
                plan.keep(&front.service.object, reason);
                continue;
            }
            let step =
                plan.add(delete_service(front, everywhere).step(&front.sign).item(item(cluster)));
            front.serves.iter().for_each(|task| fronts.entry(task.uid()).or_default().push(step));
            touched.insert(index);
        }
    }
    for (index, (cluster, unrequested)) in judged.iter().enumerate() {
        let state = if cluster.live_pods() > 0 { "running" } else { "idle" };
        for task in &cluster.tasks {
            if let Some(reason) = task.veto.as_ref().or(unrequested.as_ref()) {
                plan.keep(&task.top.object, reason);
                continue;
            }
            let reason = format!("{}, in {state} cluster {}", task.sign, cluster.name);
            let step = delete_task(task, selection, everywhere)
                .step(reason)
                .item(item(cluster))
                .frees(task.holds());
            plan.add(step.after(fronts.remove(task.top.object.uid()).unwrap_or_default()));
            touched.insert(index);
        }
        if !selection.names.is_empty() && !touched.contains(&index) {
            let hint =
                unrequested.as_deref().unwrap_or("the plan gives the reason for each object");
            plan.blockers
                .push(Notice::new(format!("all of cluster {} is kept", item(cluster))).hint(hint));
        }
    }
    judged
        .iter()
        .enumerate()
        .filter(|(index, _)| touched.contains(index))
        .map(|(_, (cluster, _))| *cluster)
        .collect()
}

/// A classic cluster never reports that it has finished, so taking one down is always a request.
fn unrequested(
    cluster: &ClassicCluster,
    selection: &Selection,
    everywhere: bool,
) -> Option<String> {
    if selection.running {
        None
    } else if everywhere {
        Some("a sweep takes only finished work; pass --running".into())
    } else if cluster.is_stock || !selection.names.is_empty() {
        None
    } else {
        Some(format!("cluster {} may be training; name it, or pass --running", cluster.name))
    }
}

fn item(cluster: &ClassicCluster) -> String {
    format!("{}/{}", cluster.namespace, cluster.name)
}

fn delete_service(front: &Front, everywhere: bool) -> Delete {
    let planned = front.service.selector.clone();
    Delete::new(&front.service.object).watching_all_namespaces(everywhere).guard(
        Vec::new(),
        move |service, _| {
            Ok(if selector_of(service)? == planned {
                Verdict::Proceed
            } else {
                Verdict::Spare("its selector has changed".into())
            })
        },
    )
}

fn delete_task(task: &Task, selection: &Selection, everywhere: bool) -> Delete {
    let dependents = task.dependents.iter().map(|dependent| dependent.object.clone());
    let delete =
        Delete::new(&task.top.object).taking(dependents).watching_all_namespaces(everywhere);
    if selection.prefix.is_some() {
        return delete;
    }
    let (version, planned) =
        (task.top.object.meta.resource_version.clone(), task.top.evidence.clone());
    delete.guard(Vec::new(), move |current, _| {
        let same = current.meta.resource_version == version
            || Workload::of(current.clone())?.evidence == planned;
        Ok(if same {
            Verdict::Proceed
        } else {
            Verdict::Spare("it no longer looks like a task of that cluster".into())
        })
    })
}
