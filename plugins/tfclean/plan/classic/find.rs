//! Groups an inventory's tasks and Services into clusters.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use teardown::object::marks::Manager;
use teardown::object::{Labels, Object, Owner, Uid};
use teardown::text;

use super::label_index::LabelIndex;
use super::{ClassicCluster, Classics, Front, Task};
use crate::model::Selection;
use crate::model::evidence::{self, Evidence};
use crate::model::{BuiltInWorkload, SelectingService, TrainingInventory, WORKLOAD_KINDS};
use crate::plan::jobs;
use crate::plan::planner::mark_on;

pub fn find<'a>(inventory: &'a TrainingInventory, selection: &'a Selection) -> Classics<'a> {
    let mut finder = Finder {
        inventory,
        selection,
        tasks: HashMap::new(),
        clusters: BTreeMap::new(),
        bystanders: Vec::new(),
    };

    for top in inventory.workloads() {
        if inventory.all.top(&top.object).object.uid() == top.object.uid()
            && !finder.is_a_jobs(&top.object)
        {
            finder.add_task(top);
        }
    }
    let services =
        inventory.services().filter(|service| !finder.is_a_jobs(&service.object)).collect_vec();
    let index = LabelIndex::new(inventory.workloads(), &services);
    for service in services {
        let selected = index.selected_by(service).map(|pod| inventory.all.top(&pod.object).object);
        finder.add_service(service, selected.unique_by(|top| top.uid()).collect());
    }
    Classics { clusters: finder.clusters.into_values().collect(), bystanders: finder.bystanders }
}

struct Finder<'a> {
    inventory: &'a TrainingInventory,
    selection: &'a Selection,
    /// Every task, and whether `-l` lets it through.
    tasks: HashMap<&'a Uid, (Evidence, bool)>,
    clusters: BTreeMap<(&'a str, String), ClassicCluster<'a>>,
    bystanders: Vec<(&'a Arc<Object>, String)>,
}

/// Why a Service counts as part of a cluster.
struct Membership {
    evidence: Evidence,
    /// Completes "it …".
    sign: String,
    /// Why it must stay all the same.
    veto: Option<String>,
}

impl<'a> Finder<'a> {
    /// An operator's pods set TF_CONFIG too. They are judged by their job, or as its orphans.
    fn is_a_jobs(&self, object: &'a Arc<Object>) -> bool {
        self.inventory.jobs_above(object).next().is_some()
            || (self.selection.prefix.is_none() && jobs::is_operators(self.inventory, object))
    }

    fn add_task(&mut self, top: &'a BuiltInWorkload) {
        let object = &top.object;
        let matches = self.matches([&object.meta.labels, top.pod_labels()]);
        let evidence = if self.selection.prefix.is_some() {
            self.by_prefix(object)
        } else {
            top.evidence.clone()
        };
        let Some(evidence) = evidence else { return self.add_bystander(object, matches, None) };
        self.tasks.insert(object.uid(), (evidence.clone(), matches));
        if !matches {
            return;
        }
        let workloads = self
            .inventory
            .family(object)
            .filter_map(|member| self.inventory.workload(member))
            .collect();
        let task = Task { top, workloads, sign: evidence.sign.into(), veto: self.veto(object) };
        self.cluster(object, evidence).tasks.push(task);
    }

    /// `selected` are the top owners of what it selects.
    fn add_service(&mut self, service: &'a SelectingService, selected: Vec<&'a Arc<Object>>) {
        let object = &service.object;
        if object.name() == "kubernetes" && object.namespace() == Some("default") {
            return;
        }
        let (mut serves, others): (Vec<_>, Vec<_>) =
            selected.into_iter().partition(|top| self.tasks.contains_key(top.uid()));
        // The stock generator's selectors match the same task of every cluster in the namespace.
        if let Some(namesake) = serves.iter().find(|task| task.name() == object.name()) {
            serves = vec![*namesake];
        }
        let first_task =
            serves.iter().map(|task| &self.tasks[task.uid()]).max_by_key(|(_, matches)| *matches);
        let matches = first_task.is_some_and(|(_, matches)| *matches)
            || self.matches([&object.meta.labels, service.selector()]);
        let other =
            others.first().map(|other| format!("it selects {other}, which is no TensorFlow task"));

        let membership = match (&self.selection.prefix, first_task) {
            (Some(_), _) => self.by_prefix(object).map(|evidence| Membership {
                sign: evidence.sign.into(),
                evidence,
                veto: None,
            }),
            (None, Some((evidence, _))) => {
                let names = text::some_of(serves.iter().map(|task| task.name()));
                let lookalike = evidence::lookalike(object.name());
                let veto =
                    other.clone().or(lookalike.map(|what| format!("it is named after {what}")));
                Some(Membership {
                    evidence: evidence.clone(),
                    sign: format!("selects only {names}"),
                    veto,
                })
            }
            (None, None) if others.is_empty() => self.without_pods(service),
            (None, None) => None,
        };
        match membership {
            Some(Membership { evidence, sign, veto }) if matches => {
                let front = Front { service, serves, sign, veto: self.veto(object).or(veto) };
                self.cluster(object, evidence).services.push(front);
            }
            _ => self.add_bystander(object, matches, other),
        }
    }

    /// For a Service that selects nothing. It may still front an unseen controller that has no pods.
    fn without_pods(&self, service: &SelectingService) -> Option<Membership> {
        let evidence = evidence::of_service(service.object.name(), service.selector())?;
        let mut kinds = WORKLOAD_KINDS.iter().map(|resource| &resource.kind);
        let veto = kinds.find(|kind| self.inventory.is_unseen(kind)).map(|kind| {
            format!(
                "it may select a {kind}, and those could not be listed; --prefix selects by name"
            )
        });
        Some(Membership {
            sign: format!("{}, and its pods are gone", evidence.sign),
            evidence,
            veto,
        })
    }

    fn add_bystander(&mut self, object: &'a Arc<Object>, matches: bool, why: Option<String>) {
        if matches && self.selection.prefix.is_none() && object.name().starts_with("tf-") {
            let known = evidence::lookalike(object.name()).map(|what| format!("it is {what}"));
            let why = known.or(why).unwrap_or("nothing shows that it is a TensorFlow task".into());
            let reason =
                self.veto(object).unwrap_or_else(|| format!("{why}; --prefix selects by name"));
            self.bystanders.push((object, reason));
        }
    }

    fn by_prefix(&self, object: &Object) -> Option<Evidence> {
        let prefix =
            self.selection.prefix.as_ref().filter(|prefix| object.name().starts_with(*prefix))?;
        Some(Evidence { cluster: prefix.clone(), sign: "has the prefix", is_stock: true })
    }

    fn matches(&self, label_sets: [&Labels; 2]) -> bool {
        // As one set, so that `-l team!=a` is not met by a controller that has no labels of its own.
        let merged = || label_sets.into_iter().rev().flat_map(Labels::clone).collect();
        self.selection.matches(merged)
    }

    /// Why an object at the top of its chain of owners is not ours to delete.
    fn veto(&self, object: &Object) -> Option<String> {
        let is_alive = |owner: &&Owner| {
            !self.inventory.covers(owner) || self.inventory.all.by_uid(&owner.uid).is_some()
        };
        if let Some(mark) = mark_on(object) {
            Some(mark)
        } else if let Some(owner) = object.meta.owner_references.iter().find(is_alive) {
            Some(format!("it belongs to {} {}", owner.kind, owner.name))
        } else {
            Manager::of(&object.meta).map(|manager| format!("{manager} would make it again"))
        }
    }

    fn cluster(&mut self, member: &'a Object, evidence: Evidence) -> &mut ClassicCluster<'a> {
        let (namespace, name) = (member.namespace().unwrap_or_default(), evidence.cluster);
        let new = || ClassicCluster {
            namespace,
            name: name.clone(),
            is_stock: false,
            tasks: vec![],
            services: vec![],
        };
        let cluster = self.clusters.entry((namespace, name.clone())).or_insert_with(new);
        cluster.is_stock |= evidence.is_stock;
        cluster
    }
}
