//! Waits until an object and its dependents have gone.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use tokio::time::{Instant, timeout_at};

use crate::cluster::{Informer, Query};
use crate::error::Notice;
use crate::inventory::{Cascade, Link};
use crate::object::{Object, Resource, status};
use crate::plan::Effect;
use crate::run::{Action, Context, EXPLAIN_EVERY, Outcome, stuck};

/// On its own, it waits for something that another party deletes.
pub struct AwaitGone {
    pub(super) object: Arc<Object>,
    pub(super) takes: Vec<Arc<Object>>,
    dependents: Vec<Resource>,
    everywhere: bool,
}

impl AwaitGone {
    /// A built-in workload's pods are awaited too, those made after the plan included.
    pub fn new(object: &Arc<Object>) -> Self {
        Self {
            object: object.clone(),
            takes: Vec::new(),
            dependents: object.resource.controlled_kinds(),
            everywhere: false,
        }
    }

    /// What goes along with it. Dependents of the kinds that it owns are awaited too; the end of a
    /// Namespace or a CRD vouches for what that held.
    pub fn taking(mut self, cascade: &Cascade) -> Self {
        self.takes.extend(cascade.along().cloned());
        cascade.linked(Link::Owner).for_each(|dependent| self.follow_kind(&dependent.resource));
        self
    }

    pub(super) fn has_planned_dependents(&self) -> bool {
        !self.takes.is_empty() && !self.dependents.is_empty()
    }

    pub(super) fn follow_kind(&mut self, resource: &Resource) {
        if !self.dependents.contains(resource) {
            self.dependents.push(resource.clone());
        }
    }

    /// Shares cluster-wide watches, rather than opening one for each namespace.
    pub fn watching_all_namespaces(self, everywhere: bool) -> Self {
        Self { everywhere, ..self }
    }

    /// The watch through which it follows objects of this kind.
    pub fn query(&self, resource: &Resource) -> Query {
        let namespace = if self.everywhere { None } else { self.object.namespace() };
        let query = Query::new(resource.clone(), namespace);
        // Only these two have more than metadata to say about why they are stuck.
        if resource.is::<Pod>() || resource.is::<Namespace>() {
            query
        } else {
            query.metadata_only()
        }
    }

    /// Most kinds are gone when the delete returns, and need no watch of their own. Pods never are.
    pub(super) fn queries(&self) -> Vec<Query> {
        let own = Some(&self.object.resource).filter(|resource| resource.is::<Pod>());
        self.dependents.iter().chain(own).map(|resource| self.query(resource)).collect()
    }

    /// Makes the live view of its dependents current.
    pub(super) async fn prepare(&self, context: &Context) -> Result<Vec<Arc<Informer>>> {
        let mut informers = Vec::new();
        for query in self.queries() {
            informers.push(follow(context, &query).await?);
        }
        self.takes.iter().for_each(|dependent| context.owners().remember(dependent));
        Ok(informers)
    }

    /// `lingers` says whether the object itself may still exist.
    pub(super) async fn wait(&self, context: &Context, mut lingers: bool) -> Result<()> {
        let (owners, uid) = (context.owners(), self.object.uid());
        // So that a stop at any point finds the step marked as begun.
        context.stalled(vec![Notice::new(format!("{} has not gone yet", self.object))]);
        let mut informers = self.prepare(context).await?;
        if lingers {
            // For a user who may not list its kind, the looks below ask for it by name.
            informers.extend(follow(context, &self.query(&self.object.resource)).await.ok());
        }
        let changes = owners.changes(uid);
        let (started, mut last_count) = (Instant::now(), usize::MAX);
        let mut next_look = started;
        loop {
            let changed = changes.notified();
            let look = Instant::now() >= next_look;
            if owners.knows(uid) {
                lingers &= owners.live(uid).is_some();
            } else if lingers && look {
                // The informer never showed it: it went before the list, or it is newer than the informer.
                lingers = context.cluster().refresh(&self.object).await?.is_some();
                if owners.knows(uid) {
                    continue;
                }
            }
            if !lingers && !owners.has_descendants(uid) {
                return Ok(());
            }
            let remaining = || {
                let itself = if lingers { owners.live(uid) } else { None };
                itself.into_iter().chain(owners.descendants(&self.object))
            };
            if look {
                next_look = Instant::now() + EXPLAIN_EVERY / 2;
                let count = remaining().count();
                if count == 0 && !lingers {
                    return Ok(());
                }
                if std::mem::replace(&mut last_count, count) > count {
                    context.progressed();
                }
                if started.elapsed() >= EXPLAIN_EVERY / 2 {
                    explain(context, &informers, remaining());
                }
            }
            if let Err(stopped) = context.wait(timeout_at(next_look, changed)).await {
                explain(context, &informers, remaining());
                return Err(stopped);
            }
        }
    }
}

async fn follow(context: &Context, query: &Query) -> Result<Arc<Informer>> {
    let informer = context.informer(query).await?;
    context.owners().follow(query, &informer);
    Ok(informer)
}

fn explain(
    context: &Context,
    informers: &[Arc<Informer>],
    remaining: impl Iterator<Item = Arc<Object>>,
) {
    let mut causes: Vec<_> = informers.iter().filter_map(|informer| informer.trouble()).collect();
    if causes.is_empty() {
        let node_is_down = |name: &str| {
            let nodes = context.run.informers.informer(&Query::of::<Node>(None));
            nodes.is_listed()
                && nodes.named(None, name).is_none_or(|node| status::node_is_down(&node))
        };
        causes.extend(
            remaining.map(|object| stuck::explain(&object, node_is_down, Timestamp::now())),
        );
    }
    if !causes.is_empty() {
        context.stalled(causes);
    }
}

#[async_trait]
impl Action for AwaitGone {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    fn watches(&self) -> Vec<Query> {
        self.queries()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.takes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        context.await_effect(self.wait(context, true)).await?;
        Ok(Outcome::Done)
    }
}
