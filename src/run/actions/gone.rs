//! Waits until an object and its dependents have gone.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, ReplicationController};
use tokio::time::{Instant, timeout_at};

use crate::cluster::{Feed, Query};
use crate::error::Notice;
use crate::object::{Object, Resource, status};
use crate::run::{Action, Context, EXPLAIN_EVERY, Outcome, stuck};

/// The kinds between a built-in workload and its pods, and the pods.
pub fn dependents_of(resource: &Resource) -> Vec<Resource> {
    let pods = Resource::of::<Pod>;
    if resource.is::<Deployment>() {
        vec![Resource::of::<ReplicaSet>(), pods()]
    } else if resource.is::<CronJob>() {
        vec![Resource::of::<Job>(), pods()]
    } else if resource.is::<ReplicaSet>()
        || resource.is::<ReplicationController>()
        || resource.is::<StatefulSet>()
        || resource.is::<DaemonSet>()
        || resource.is::<Job>()
    {
        vec![pods()]
    } else {
        Vec::new()
    }
}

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
            dependents: dependents_of(&object.resource),
            everywhere: false,
        }
    }

    /// What the plan saw that goes along. Dependents of these kinds are awaited too.
    pub fn taking(mut self, dependents: impl IntoIterator<Item = Arc<Object>>) -> Self {
        for dependent in dependents {
            if !self.dependents.contains(&dependent.resource) {
                self.dependents.push(dependent.resource.clone());
            }
            self.takes.push(dependent);
        }
        self
    }

    /// Shares cluster-wide watches, rather than opening one for each namespace.
    pub fn watching_all_namespaces(self, everywhere: bool) -> Self {
        Self { everywhere, ..self }
    }

    /// The watch through which it follows objects of this kind.
    pub fn query(&self, resource: &Resource) -> Query {
        let query =
            Query::new(resource.clone(), self.object.namespace().filter(|_| !self.everywhere));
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

    /// Makes the lineage of the family current.
    pub(super) async fn prepare(&self, context: &Context) -> Result<Vec<Arc<Feed>>> {
        let mut feeds = Vec::new();
        for query in self.queries() {
            feeds.push(follow(context, &query).await?);
        }
        self.takes.iter().for_each(|dependent| context.lineage().remember(dependent));
        Ok(feeds)
    }

    /// `lingers` says whether the object itself may still exist.
    pub(super) async fn wait(&self, context: &Context, mut lingers: bool) -> Result<()> {
        let (lineage, uid) = (context.lineage(), self.object.uid());
        // So that a stop at any point finds the step marked as begun.
        context.stalled(vec![Notice::new(format!("{} has not gone yet", self.object))]);
        let mut feeds = self.prepare(context).await?;
        if lingers {
            feeds.push(follow(context, &self.query(&self.object.resource)).await?);
        }
        let changes = lineage.changes(uid);
        let (started, mut last_count) = (Instant::now(), usize::MAX);
        let mut next_look = started;
        loop {
            let changed = changes.notified();
            let look = Instant::now() >= next_look;
            if lineage.knows(uid) {
                lingers &= lineage.live(uid).is_some();
            } else if lingers && look {
                // The feed never showed it: it went before the list, or it is newer than the feed.
                lingers = context.cluster().refresh(&self.object).await?.is_some();
                if lineage.knows(uid) {
                    continue;
                }
            }
            if !lingers && !lineage.has_descendants(uid) {
                return Ok(());
            }
            let remaining = || {
                lineage
                    .live(uid)
                    .filter(|_| lingers)
                    .into_iter()
                    .chain(lineage.descendants(&self.object))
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
                    explain(context, &feeds, remaining());
                }
            }
            if let Err(stopped) = context.wait(timeout_at(next_look, changed)).await {
                explain(context, &feeds, remaining());
                return Err(stopped);
            }
        }
    }
}

async fn follow(context: &Context, query: &Query) -> Result<Arc<Feed>> {
    let feed = context.feed(query).await?;
    context.lineage().follow(query, &feed);
    Ok(feed)
}

fn explain(context: &Context, feeds: &[Arc<Feed>], remaining: impl Iterator<Item = Arc<Object>>) {
    let mut causes: Vec<_> = feeds.iter().filter_map(|feed| feed.trouble()).collect();
    if causes.is_empty() {
        let node_is_down = |name: &str| {
            let nodes = context.run.watches.feed(&Query::of::<Node>(None));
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
    fn feeds(&self) -> Vec<Query> {
        self.queries()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.takes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if !context.is_rehearsal() {
            self.wait(context, true).await?;
        }
        Ok(Outcome::Done)
    }
}
