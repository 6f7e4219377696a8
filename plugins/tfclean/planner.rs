//! What the rules for jobs, orphans and classic clusters share.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use teardown::error::Notice;
use teardown::object::{Object, Uid, marks};
use teardown::plan::{Plan, Step, StepId};
use teardown::run::actions::Delete;
use teardown::text;

use crate::actions::{Recheck, save_logs};
use crate::args::{Extent, Logs, Selection};
use crate::list::Entry;
use crate::snapshot::{Snapshot, Tree, Workload};
use crate::workloads::rayjob::{self, RAY_CLUSTER, RAY_JOB};

const CLAIM: &str = <PersistentVolumeClaim as k8s_openapi::Resource>::KIND;

pub struct Planner<'a> {
    pub plan: Plan,
    /// The workloads of which something goes.
    pub touched: Vec<Entry>,
    pub tree: &'a Tree<'a>,
    pub snapshot: &'a Snapshot,
    pub selection: &'a Selection,
    pub extent: &'a Extent,
    pub now: Timestamp,
    logs: Logs,
    /// The RayJobs and claims that the plan has judged.
    judged: Arc<HashSet<Uid>>,
    kept_for_logs: BTreeSet<String>,
}

/// A step that removes something, and the pods that go with it.
pub struct Removal<'a> {
    pub step: Step,
    pub pods: Vec<&'a Workload>,
}

impl<'a> Removal<'a> {
    pub fn new(step: Step, pods: Vec<&'a Workload>) -> Self {
        Self { step: step.frees(pods.iter().map(|pod| &pod.holds).sum()), pods }
    }
}

impl<'a> Planner<'a> {
    pub fn new(
        tree: &'a Tree<'a>,
        (selection, extent, logs): (&'a Selection, &'a Extent, Logs),
        now: Timestamp,
    ) -> Self {
        let snapshot = tree.snapshot;
        let judged =
            snapshot.objects().filter(|it| [CLAIM, RAY_JOB.name].contains(&&*it.resource.kind));
        Self {
            judged: Arc::new(judged.map(|object| object.uid().clone()).collect()),
            plan: Plan::default(),
            touched: Vec::new(),
            kept_for_logs: BTreeSet::new(),
            tree,
            snapshot,
            selection,
            extent,
            logs,
            now,
        }
    }

    pub fn finish(mut self) -> Plan {
        if !self.kept_for_logs.is_empty() {
            let kept = text::some_of(&self.kept_for_logs);
            let warning = Notice::new(format!("you may not get pods/log; keeping {kept}"));
            self.plan.warnings.push(warning.hint("pass --logs none to go on without saving logs"));
        }
        self.plan
    }

    /// A sweep takes only finished work.
    pub fn is_sweep(&self) -> bool {
        let Selection { older_than, failed_older_than, .. } = self.selection;
        self.snapshot.is_everywhere() || older_than.or(*failed_older_than).is_some()
    }

    /// Keeps something. If the user asked for it by name, that is a refusal.
    pub fn refuse(&mut self, object: &Arc<Object>, reason: String) {
        if self.selection.is_by_name() {
            self.plan.blockers.push(Notice::new(format!("{object} is kept")).hint(&reason));
        }
        self.plan.keep(object, reason);
    }

    /// Why something that `event` at `when` is not old enough to go.
    pub fn too_recent(&self, event: &str, when: Option<Timestamp>, failed: bool) -> Option<String> {
        let Selection { older_than, failed_older_than, .. } = self.selection;
        let least =
            failed_older_than.filter(|_| failed).or(*older_than).filter(|it| !it.is_zero())?;
        let Some(when) = when else { return Some(format!("it does not say when it {event}")) };
        let age = Duration::try_from(self.now.duration_since(when)).unwrap_or_default();
        (age < least).then(|| format!("it {event} less than {} ago", text::duration(least)))
    }

    /// Why deleting `root` would take along something that must stay.
    pub fn obstacle(&self, root: &'a Arc<Object>) -> Option<String> {
        self.tree.family(root).find_map(|member| {
            let why = self.must_stay(member)?;
            Some(match member.uid() == root.uid() {
                true => format!("it {why}"),
                false => format!("it would take along {member}, which {why}"),
            })
        })
    }

    /// Completes "it …".
    fn must_stay(&self, object: &'a Object) -> Option<String> {
        let unseen = |kind: &&str| self.snapshot.unseen.contains(*kind);
        let guards_data = !self.extent.delete_data;
        let is_cluster = object.resource.kind == RAY_CLUSTER;
        let job = self.tree.job(object);
        let may_own_claims =
            self.tree.workload(object).map_or(job.is_some() || is_cluster, |it| it.owns_claims);
        let is_its_maker = |uid: &Uid| object.meta.owner().is_some_and(|owner| owner.uid == *uid);
        let mut borrowers = self.tree.borrowers(object).iter();

        if marks::is_kept(&object.meta) {
            Some(format!("is marked {}", marks::KEEP))
        } else if guards_data && object.is::<PersistentVolumeClaim>() {
            Some("holds data; pass --delete-data".into())
        } else if guards_data && may_own_claims && unseen(&CLAIM) {
            Some("may own volume claims, and you may not list those; pass --delete-data".into())
        } else if let Some(kind) = job.and_then(|job| job.kind.through.iter().copied().find(unseen))
        {
            Some(format!("may own {kind}s, and those could not be listed"))
        } else {
            let user =
                borrowers.find(|job| !job.is_finished() || is_its_maker(job.object.uid()))?;
            Some(format!("is a shared cluster, selected by RayJob {}", user.object.name()))
        }
    }

    /// Deletes `root` and waits for all that it owns. Ask for an [obstacle](Self::obstacle) first.
    pub fn delete(&mut self, root: &'a Arc<Object>, rechecks: &[Recheck]) -> Delete {
        let family = self.tree.family(root).collect_vec();
        self.plan.irreversible |= family.iter().any(|it| it.is::<PersistentVolumeClaim>());
        let delete = Delete::new(root)
            .taking(family.iter().skip(1).map(|&dependent| dependent.clone()))
            .watching_all_namespaces(self.snapshot.is_everywhere());
        let clusters = family.iter().filter(|it| it.resource.kind == RAY_CLUSTER);
        let own =
            clusters.filter_map(|it| self.no_new_borrower(it)).chain(self.no_new_claim(&family));
        rechecks.iter().cloned().chain(own).fold(delete, |delete, recheck| recheck.guard(delete))
    }

    pub fn removal(&self, root: &'a Arc<Object>, delete: Delete, reason: &str) -> Removal<'a> {
        Removal::new(delete.step(reason), self.tree.pods(root).collect())
    }

    fn no_new_borrower(&self, cluster: &Arc<Object>) -> Option<Recheck> {
        let (query, cluster) = (self.snapshot.query(RAY_JOB.group, RAY_JOB.name)?, cluster.clone());
        Some(Recheck::no_newcomer(query, self.judged.clone(), move |job| {
            let borrows = job.namespace() == cluster.namespace()
                && rayjob::borrowed_cluster(job)? == cluster.name();
            borrows.then(|| format!("{job} has selected {cluster} since the plan"))
        }))
    }

    fn no_new_claim(&self, family: &[&Arc<Object>]) -> Option<Recheck> {
        self.tree.job(family.first()?).filter(|_| !self.extent.delete_data)?;
        let query = self.snapshot.query("", CLAIM)?.metadata_only();
        let members: HashSet<_> = family.iter().map(|member| member.uid().clone()).collect();
        Some(Recheck::no_newcomer(query, self.judged.clone(), move |claim| {
            let owned = claim.meta.owner_references.iter().any(|it| members.contains(&it.uid));
            owned.then(|| format!("it would now take along {claim}"))
        }))
    }

    /// Of pods that go, those whose logs must be saved first; or why they cannot go.
    pub fn logs_to_save(
        &mut self,
        item: &str,
        pods: impl Iterator<Item = &'a Workload>,
        failed: bool,
    ) -> Result<Vec<&'a Workload>, String> {
        let wanted = |pod: &&'a Workload| match self.logs {
            Logs::Failed => failed || self.tree.jobs_above(&pod.object).any(|job| job.has_failed()),
            logs => logs == Logs::All,
        };
        let pods = pods.filter(|pod| !pod.logs.is_empty()).filter(wanted).collect_vec();
        let namespace = pods.first().and_then(|pod| pod.object.namespace());
        if namespace.is_some_and(|namespace| self.snapshot.closed_logs.contains(namespace)) {
            self.kept_for_logs.insert(item.into());
            return Err("you may not read the logs that would be lost; pass --logs none".into());
        }
        Ok(pods)
    }

    /// The point at which those logs are on disk, if there are any.
    pub fn save_logs(&mut self, item: &str, pods: &[&Workload]) -> Option<StepId> {
        let saves = pods.iter().map(|pod| self.plan.add(save_logs(pod).item(item))).collect_vec();
        (!saves.is_empty()).then(|| self.plan.join(saves))
    }

    /// Adds the removals of one job or its orphans. None starts before all of its logs are saved.
    pub fn commit(&mut self, entry: Entry, removals: Vec<Removal<'a>>, failed: bool) {
        let item: Arc<str> = entry.to_string().into();
        let pods = removals.iter().flat_map(|removal| removal.pods.iter().copied());
        match self.logs_to_save(&item, pods, failed) {
            Ok(pods) => {
                let saved = self.save_logs(&item, &pods);
                self.touched.extend((!removals.is_empty()).then_some(entry));
                for Removal { step, .. } in removals {
                    self.plan.add(step.item(item.clone()).after(saved));
                }
            }
            Err(reason) => {
                removals.into_iter().for_each(|it| self.plan.keep(it.step.subject, &reason));
                if self.selection.is_by_name() {
                    self.plan.blockers.push(Notice::new(format!("{item} is kept")).hint(reason));
                }
            }
        }
    }
}
