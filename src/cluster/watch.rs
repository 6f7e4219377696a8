//! Informers, as client-go has them: one list and watch for each query serves every waiter.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{ApiError, Cluster, Query, retry};
use crate::error::Notice;
use crate::object::{Malformed, Object};

/// The server sends a bookmark every minute, so a watch that is silent for longer may be dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);

#[derive(Clone, Debug)]
pub enum Change {
    /// Created or updated.
    Applied(Arc<Object>),
    /// Gone, or no longer matching the query.
    Deleted(Arc<Object>),
}

impl Change {
    pub fn object(&self) -> &Arc<Object> {
        let (Self::Applied(object) | Self::Deleted(object)) = self;
        object
    }
}

pub type Changes = mpsc::UnboundedReceiver<Change>;

/// What some informers hold now, then every state that they go through, even one that lasts only a moment.
pub fn changes_in(informers: &[Arc<Informer>]) -> Changes {
    let (sender, changes) = mpsc::unbounded_channel();
    for informer in informers {
        let sender = sender.clone();
        informer.subscribe(move |change| sender.send(change.clone()).is_ok());
    }
    changes
}

/// Starts informers on demand, and ends them when dropped.
pub struct Informers {
    cluster: Cluster,
    informers: Mutex<HashMap<Query, Arc<Informer>>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Informers {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, informers: Mutex::default(), tasks: Mutex::default() }
    }

    pub fn informer(&self, query: &Query) -> Arc<Informer> {
        let mut informers = self.informers.lock();
        let informer = informers.entry(query.clone()).or_insert_with(|| {
            let informer = Arc::new(Informer {
                query: query.clone(),
                store: Mutex::default(),
                health: Default::default(),
            });
            self.tasks.lock().spawn(informer.clone().maintain(self.cluster.clone()));
            informer
        });
        informer.clone()
    }
}

/// The current objects of one query.
pub struct Informer {
    query: Query,
    store: Mutex<Store>,
    health: watch::Sender<Health>,
}

/// Returns false once it wants no more.
type Listener = Box<dyn Fn(&Change) -> bool + Send>;

/// A namespace, if the kind has one, and a name.
type Name = (Option<String>, String);

fn name_of(object: &Object) -> Name {
    (object.meta.namespace.clone(), object.meta.name.clone())
}

#[derive(Default)]
struct Store {
    objects: HashMap<Name, Arc<Object>>,
    listeners: Vec<Listener>,
}

#[derive(Default)]
struct Health {
    listed: bool,
    /// Why the last list failed.
    error: Option<ApiError>,
}

impl Informer {
    /// Waits for the first list. Before that, an absent object means nothing.
    pub async fn listed(&self) -> anyhow::Result<()> {
        let mut health = self.health.subscribe();
        let health = health.wait_for(|health| health.listed || health.error.is_some()).await?;
        match &health.error {
            Some(error) if !health.listed => anyhow::bail!("cannot list {}: {error}", self.query),
            _ => Ok(()),
        }
    }

    /// Why the informer is out of date, if it is.
    pub fn trouble(&self) -> Option<Notice> {
        let health = self.health.borrow();
        health
            .error
            .as_ref()
            .map(|error| Notice::new(format!("cannot list {}: {error}", self.query)))
    }

    pub fn is_listed(&self) -> bool {
        self.health.borrow().listed
    }

    pub fn named(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Object>> {
        self.store.lock().objects.get(&(namespace.map(Into::into), name.into())).cloned()
    }

    /// The current state of `object`; None if it is gone, even where a namesake has taken its place.
    pub fn current(&self, object: &Object) -> Option<Arc<Object>> {
        self.named(object.namespace(), object.name())
            .filter(|current| current.uid() == object.uid())
    }

    pub fn objects(&self) -> Vec<Arc<Object>> {
        self.store.lock().objects.values().cloned().collect()
    }

    /// Calls `listener` for each present object and each later change, until it returns false.
    pub fn subscribe(&self, listener: impl Fn(&Change) -> bool + Send + 'static) {
        let mut store = self.store.lock();
        if store.objects.values().all(|object| listener(&Change::Applied(object.clone()))) {
            store.listeners.push(Box::new(listener));
        }
    }

    /// Lists, watches from that version, and lists again after any error. Without the right to
    /// watch, that amounts to polling.
    async fn maintain(self: Arc<Self>, cluster: Cluster) {
        let (mut query, mut failures) = (self.query.clone(), 0);
        loop {
            let started = Instant::now();
            let listed = self.list(&cluster, &mut query).await;
            self.health.send_modify(|health| {
                health.listed |= listed.is_ok();
                health.error = listed.as_ref().err().cloned();
            });
            if let Ok(Some(mut version)) = listed {
                while self.follow(&cluster, &query, &mut version).await.is_ok() {}
            }
            failures = if started.elapsed() > Duration::from_secs(10) { 1 } else { failures + 1 };
            sleep(retry::backoff(failures)).await;
        }
    }

    /// Returns the version to watch from, or None if the kind is no longer served.
    async fn list(&self, cluster: &Cluster, query: &mut Query) -> Result<Option<String>, ApiError> {
        let listed =
            cluster.list_wherever_served(query, |object| Ok(Some(Arc::new(object)))).await?;
        let (objects, version) = listed.unzip();
        self.store.lock().replace(objects.unwrap_or_default());
        Ok(version)
    }

    /// Follows one watch. It is Ok if the watch ran its course and another can take over.
    async fn follow(
        &self,
        cluster: &Cluster,
        query: &Query,
        version: &mut String,
    ) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Line<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let (opened, first_version) = (Instant::now(), version.clone());
        let body = cluster.shared.client.stream(query.watch(version)?).await?;
        let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let mut lines = FramedRead::new(bytes, LinesCodec::new());
        while let Some(line) = timeout(LONGEST_SILENCE, lines.next())
            .await
            .map_err(|_| ApiError::Silent(LONGEST_SILENCE))?
        {
            let line = line.map_err(|error| ApiError::Lost(error.to_string()))?;
            let line: Line = serde_json::from_str(&line)
                .map_err(|_| Malformed(format!("an event for {query}")))?;
            let object = Arc::new(query.object(line.object)?);
            version.clone_from(&object.meta.resource_version);
            match line.r#type {
                "ADDED" | "MODIFIED" => self.store.lock().apply(Change::Applied(object)),
                "DELETED" => self.store.lock().apply(Change::Deleted(object)),
                "BOOKMARK" => {}
                _ => return Err(ApiError::Lost("the watch expired".into())),
            }
        }
        // In a burst the server closes a watch whose buffer is full, and expects it to resume.
        if opened.elapsed() < Duration::from_secs(10) && *version == first_version {
            return Err(ApiError::Lost("the watch ended early".into()));
        }
        Ok(())
    }
}

impl Store {
    fn apply(&mut self, change: Change) {
        match &change {
            Change::Applied(object) => self.objects.insert(name_of(object), object.clone()),
            Change::Deleted(object) => self.objects.remove(&name_of(object)),
        };
        self.listeners.retain(|listener| listener(&change));
    }

    /// Turns a fresh list into the changes that a watch would have shown.
    fn replace(&mut self, objects: Vec<Arc<Object>>) {
        let mut gone: HashMap<_, _> =
            self.objects.values().map(|known| (known.uid().clone(), known.clone())).collect();
        let changed = objects.into_iter().filter(|object| {
            gone.remove(object.uid())
                .is_none_or(|known| known.meta.resource_version != object.meta.resource_version)
        });
        let changed: Vec<_> = changed.map(Change::Applied).collect();
        // A namesake's predecessor goes first, as it did in the cluster.
        gone.into_values()
            .map(Change::Deleted)
            .chain(changed)
            .for_each(|change| self.apply(change));
    }
}
