//! Holds a plan's locks as Leases, the way client-go's leader election does: the holder renews,
//! and whoever sees no renewal for the Lease's duration, by its own clock, takes over.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::core::params::{DeleteParams, PostParams, Preconditions};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Action, Context, Event, Events, Outcome, Step, Stop, StopCause};
use crate::cluster::{ApiError, Cluster, Mode, Right};
use crate::error::Notice;
use crate::object::{Object, Owner, Resource, marks};
use crate::plan::{Effect, Lock, Subject, Verb};

/// How long `kill -9` holds a rerun up.
const DURATION: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// While the server is away the holder cannot renew either, so a slow look counts for no more.
const LONGEST_LOOK: Duration = Duration::from_secs(1);

pub struct Locks {
    cluster: Cluster,
    /// Tells a person who holds a Lease, and tells this run from any other.
    identity: String,
    held: Mutex<Vec<Held>>,
    stop: Stop,
    events: Events,
}

struct Held {
    lease: Arc<Object>,
    renewal: AbortOnDropHandle<()>,
}

impl Locks {
    pub fn new(cluster: &Cluster, stop: Stop, events: Events) -> Self {
        let host = gethostname::gethostname();
        let identity = format!(
            "process {} on {} ({:08x})",
            std::process::id(),
            host.display(),
            fastrand::u32(..)
        );
        let cluster = cluster.handle(Mode::Write, CancellationToken::new());
        Self { cluster, identity, held: Mutex::default(), stop, events }
    }

    /// Returns whether another run may have changed things since the plan was made.
    pub async fn acquire(&self, locks: &[&Lock]) -> Result<bool> {
        let mut is_stale = false;
        for lock in locks {
            if self.lease(&lock.namespace, &lock.name).is_none() {
                let taken = self.take(lock).await;
                is_stale |=
                    taken.with_context(|| format!("cannot take the Lease {}", lock.name))?;
            }
            if let Some(guarded) = &lock.guarded {
                let now =
                    self.cluster.get(&guarded.resource, Some(&lock.namespace), &guarded.name).await;
                is_stale |= !now
                    .is_ok_and(|now| now.map(|now| now.meta.resource_version) == guarded.version);
            }
        }
        Ok(is_stale)
    }

    /// Makes `owner` take the Lease of its name along, in case this run is killed before it does.
    pub(super) async fn tie_to(&self, owner: &Object) {
        if let Some(lease) = self.lease(owner.namespace().unwrap_or_default(), owner.name()) {
            let patch = json!({"metadata": {"ownerReferences": [Owner::to(owner)]}});
            self.cluster.edit(&lease, |_| Ok(Some(patch.clone()))).await.ok();
        }
    }

    /// A Lease that cannot be deleted expires.
    pub async fn unlock(&self) {
        let held = std::mem::take(&mut *self.held.lock());
        let leases: Vec<_> = held.into_iter().map(|held| held.lease).collect();
        join_all(leases.iter().map(|lease| self.cluster.delete(lease, DeleteParams::background())))
            .await;
    }

    async fn release(&self, lock: &Lock) -> Result<(), ApiError> {
        let Some(lease) = self.lease(&lock.namespace, &lock.name) else { return Ok(()) };
        // Its renewal ends first, or it would take the next holder for a usurper.
        let mut held = self
            .held
            .lock()
            .extract_if(.., |held| held.lease.uid() == lease.uid())
            .collect::<Vec<_>>();
        held.iter().for_each(|held| held.renewal.abort());
        let deleted = self.cluster.delete(&lease, DeleteParams::background()).await;
        deleted.inspect_err(|_| self.held.lock().append(&mut held))
    }

    fn lease(&self, namespace: &str, name: &str) -> Option<Arc<Object>> {
        let held = self.held.lock();
        let mut leases = held.iter().map(|held| &held.lease);
        leases.find(|lease| (lease.namespace(), lease.name()) == (Some(namespace), name)).cloned()
    }

    /// Returns whether another run stood in the way.
    async fn take(&self, lock: &Lock) -> Result<bool> {
        let mut waited = false;
        loop {
            let lease = match self.create(lock).await {
                Ok(lease) => Some(lease),
                Err(error) if error.is_conflict() => self.get(&lock.namespace, &lock.name).await?,
                // Its namespace has gone, or is going, so another run has come that far.
                Err(error) if error.is_gone() || error.is_namespace_terminating() => {
                    return Ok(true);
                }
                Err(error) if error.is_forbidden() => {
                    let message =
                        format!("nothing holds back a second run at the same time: {error}");
                    (self.events)(Event::Warning(Notice::new(message)));
                    return Ok(waited);
                }
                Err(error) => return Err(error.into()),
            };
            match lease {
                // It is ours after a conflict too, if the answer to our first try was lost.
                Some(lease) if holder(&lease) == self.identity => {
                    let lease = Arc::new(lease);
                    let renewal = renew(self.cluster.clone(), lease.clone(), self.stop.clone());
                    let renewal = AbortOnDropHandle::new(tokio::spawn(renewal));
                    self.held.lock().push(Held { lease, renewal });
                    return Ok(waited);
                }
                Some(lease) => self.outwait(lease).await?,
                None => {}
            }
            waited = true;
        }
    }

    async fn create(&self, lock: &Lock) -> Result<Object, ApiError> {
        let owners =
            Vec::from_iter(lock.guarded.as_ref().and_then(|guarded| guarded.owner.as_ref()));
        let lease = json!({
            "metadata": {"name": lock.name, "labels": {marks::LOCK: "true"}, "ownerReferences": owners},
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": DURATION.as_secs(),
                "renewTime": micro_time(),
            },
        });
        let requests = resource().requests(Some(&lock.namespace));
        let request = requests.create(&PostParams::default(), lease.to_string().into())?;
        Ok(Object::from_slice(resource(), &self.cluster.send(request).await?)?)
    }

    async fn get(&self, namespace: &str, name: &str) -> Result<Option<Object>, ApiError> {
        self.cluster.get(&resource(), Some(namespace), name).await
    }

    /// Returns once `lease` has gone, or has expired and been deleted.
    async fn outwait(&self, mut lease: Object) -> Result<()> {
        let message = format!("another run is at work: {} holds {lease}", holder(&lease));
        let hint = format!(
            "if it has been killed, this one goes on within {} seconds",
            DURATION.as_secs()
        );
        (self.events)(Event::Waiting(Notice::new(message).hint(hint)));
        let mut unrenewed = Duration::ZERO;
        while unrenewed < DURATION {
            let began = Instant::now();
            sleep(LOOK_EVERY).await;
            match self.get(lease.namespace().unwrap_or_default(), lease.name()).await? {
                Some(now) if now.meta.resource_version == lease.meta.resource_version => {
                    unrenewed += began.elapsed().min(LONGEST_LOOK);
                }
                Some(now) if now.uid() == lease.uid() => (lease, unrenewed) = (now, Duration::ZERO),
                _ => return Ok(()),
            }
        }
        // A new Lease rather than a new holder, so that the UID says whose it is.
        let unchanged = DeleteParams::background().preconditions(Preconditions {
            uid: Some(lease.uid().as_str().into()),
            resource_version: Some(lease.meta.resource_version.clone()),
        });
        match self
            .cluster
            .send(resource().requests(lease.namespace()).delete(lease.name(), &unchanged)?)
            .await
        {
            Err(error) if !error.is_conflict() && !error.is_gone() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// Waits for the run that holds a Lease to end, or deletes the Lease once it has expired. It is for
/// a command that must act first, as an undo does, and so cannot take the lock.
pub struct Outwait(pub Object);

#[async_trait]
impl Action for Outwait {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::on("delete", &self.0)]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let outwait = async { context.wait(context.run.locks.outwait(self.0.clone())).await? };
        context.await_effect(outwait).await.map(|()| Outcome::Done)
    }
}

/// For a lock that a rule needs only now and then. The end of the run releases it too.
pub enum Turn {
    Take(Lock),
    Release(Lock),
}

impl Turn {
    pub fn step(self, reason: &str) -> Step {
        let (verb, lock) = match &self {
            Self::Take(lock) => (Verb::WRITE_JOURNAL, lock),
            Self::Release(lock) => (Verb::REMOVE_JOURNAL, lock),
        };
        Step::new(
            verb,
            Subject::named(&resource(), Some(&lock.namespace), &lock.name),
            reason,
            self,
        )
    }
}

#[async_trait]
impl Action for Turn {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let locks = &context.run.locks;
        let change = async {
            match self {
                Self::Take(lock) => context.wait(locks.acquire(&[lock])).await?.map(drop),
                Self::Release(lock) => Ok(locks.release(lock).await?),
            }
        };
        context.await_effect(change).await.map(|()| Outcome::Done)
    }
}

/// Stops the run if another has taken over, as after this machine has slept.
async fn renew(cluster: Cluster, mut lease: Arc<Object>, stop: Stop) {
    loop {
        sleep(RENEW_EVERY).await;
        let renewal = |_: &Arc<Object>| Ok(Some(json!({"spec": {"renewTime": micro_time()}})));
        match cluster.edited(&lease, renewal).await {
            Ok(Some(renewed)) => lease = renewed.into(),
            Ok(None) => break,
            Err(_) => {}
        }
    }
    // It also goes with its owner or its namespace, and then there is no successor.
    if let Ok(Some(_)) = cluster.get(&resource(), lease.namespace(), lease.name()).await {
        stop.request(StopCause::LockLost);
    }
}

fn holder(lease: &Object) -> String {
    lease
        .spec::<LeaseSpec>()
        .ok()
        .and_then(|spec| spec.holder_identity)
        .unwrap_or("<unknown>".into())
}

/// The server takes exactly six decimals.
fn micro_time() -> String {
    format!("{:.6}", Timestamp::now())
}

fn resource() -> Resource {
    Resource::of::<Lease>()
}
