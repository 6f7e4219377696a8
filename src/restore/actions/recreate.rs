//! Creates a saved object, waiting for whatever it needs.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use kube::core::params::PostParams;
use serde_json::Value;

use super::Revival;
use crate::cluster::{ApiError, Right, backoff};
use crate::error::Notice;
use crate::object::status::Conditioned;
use crate::object::{Crd, Key, Object};
use crate::plan::Effect;
use crate::restore::Skip;
use crate::restore::managers::RESTORING;
use crate::run::{Action, Context, Outcome, stuck};

pub struct Recreate {
    pub revival: Arc<Revival>,
    /// An owner of it comes back too, so a [`Link`] finishes it.
    pub awaits_owner: bool,
}

enum Attempt {
    Made(Object),
    /// Someone else has made one of its name.
    Taken(Object),
    NotYet(Notice),
}

#[async_trait]
impl Action for Recreate {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        self.revival.rights()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let Revival { saved, successors, .. } = &*self.revival;
        let mut tries = 0;
        let live = loop {
            let slot = context.slot().await?;
            // Boxed once it has its turn, so that a step in the queue stays small.
            match Box::pin(self.attempt(context)).await? {
                Attempt::Made(live) => break live,
                Attempt::Taken(live) => {
                    successors.insert(saved.uid(), live.uid());
                    let state = if Revival::matches(saved, &live) {
                        "is back"
                    } else {
                        "exists, and differs"
                    };
                    return Ok(Outcome::Needless(format!("it {state} by now")));
                }
                Attempt::NotYet(cause) if context.is_dry_run() => bail!(cause),
                Attempt::NotYet(cause) => context.stalled(vec![cause]),
            }
            drop(slot);
            tries += 1;
            context.sleep(backoff(tries.min(5))).await?;
        };
        successors.insert(saved.uid(), live.uid());
        if live.is::<Crd>() {
            context.await_effect(established(context, live.clone())).await?;
        }
        if self.awaits_owner {
            *self.revival.unlinked.lock() = Some(live);
        }
        Ok(Outcome::Done)
    }
}

impl Recreate {
    async fn attempt(&self, context: &Context) -> Result<Attempt> {
        Ok(match self.create(context).await? {
            Attempt::Made(live) if !self.awaits_owner && !context.is_dry_run() => {
                Attempt::Made(self.revival.finish(context.cluster(), live).await?)
            }
            attempt => attempt,
        })
    }

    async fn create(&self, context: &Context) -> Result<Attempt> {
        let (cluster, saved) = (context.cluster(), &self.revival.saved);
        let params = PostParams { field_manager: Some(RESTORING.into()), dry_run: false };
        let mut manifest = self.revival.manifest()?;
        loop {
            let request = saved
                .resource
                .requests(saved.namespace())
                .create(&params, serde_json::to_vec(&manifest)?)?;
            let error = match cluster.send_once(request).await {
                Ok(body) => {
                    return Ok(Attempt::Made(Object::from_slice(saved.resource.clone(), &body)?));
                }
                Err(error @ ApiError::Stopped) => return Err(error.into()),
                Err(error) => error,
            };
            // An answer may have got lost, and a taken address or a quota is reported before a taken name.
            if !error.is_unserved()
                && let Ok(Some(live)) =
                    cluster.get(&saved.resource, saved.namespace(), saved.name()).await
            {
                return Ok(if live.meta.is_terminating() {
                    Attempt::NotYet(stuck::explain(&live, |_| false, Timestamp::now()))
                } else if Revival::has_begun(saved, &live) {
                    Attempt::Made(live)
                } else {
                    Attempt::Taken(live)
                });
            }
            if saved.is::<Service>()
                && let Some(what) = give_up_addresses(&mut manifest, &error)
            {
                context.warn(Notice::new(format!(
                    "{saved} cannot have its old {what}, and gets another"
                )));
                continue;
            }
            let hint = format!("put that right, or pass {}", Skip::of(&Key::of(saved)));
            if !may_pass(&error) {
                bail!(Notice::new(error.to_string()).hint(hint));
            }
            return Ok(Attempt::NotYet(
                Notice::new(format!("{saved} cannot be made yet: {error}")).hint(hint),
            ));
        }
    }
}

/// A new kind, a webhook's pods and a new namespace's ServiceAccount all take a moment.
fn may_pass(error: &ApiError) -> bool {
    let lacks_account =
        error.is_forbidden() && error.to_string().contains("error looking up service account");
    error.is_unserved()
        || error.may_have_applied()
        || error.is_conflict()
        || error.is_namespace_terminating()
        || lacks_account
}

/// Removes from a Service what `error` says that it cannot have, and returns what that is.
fn give_up_addresses(service: &mut Value, error: &ApiError) -> Option<&'static str> {
    let (said, asked) = (error.to_string().to_lowercase(), service.clone());
    let spec = service.get_mut("spec")?.as_object_mut()?;
    let what = if said.contains("nodeport") {
        spec.remove("healthCheckNodePort");
        let ports = spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
        ports.filter_map(Value::as_object_mut).for_each(|port| drop(port.remove("nodePort")));
        "node ports"
    } else if said.contains("clusterip") && asked["spec"]["clusterIP"] != "None" {
        spec.retain(|name, _| !name.starts_with("clusterIP"));
        "cluster IP"
    } else {
        return None;
    };
    (*service != asked).then_some(what)
}

async fn established(context: &Context, mut crd: Object) -> Result<()> {
    for looks in 1.. {
        let Conditioned { conditions } = crd.status()?;
        if conditions.has("Established") {
            break;
        }
        let why = conditions.get("NamesAccepted").map_or("", |names| &names.message);
        context.stalled(vec![Notice::new(format!("{crd} is not established: {why}"))]);
        context.sleep(backoff(looks)).await?;
        let Some(fresh) = context.cluster().refresh(&crd).await? else {
            bail!("it has gone again")
        };
        crd = fresh;
    }
    Ok(())
}

/// Finishes an object once its owners are back.
pub struct Link(pub Arc<Revival>);

#[async_trait]
impl Action for Link {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let Some(live) = self.0.unlinked.lock().take() else {
            return Ok(Outcome::Needless("someone else has made it".into()));
        };
        let _slot = context.slot().await?;
        Box::pin(self.0.finish(context.cluster(), live)).await.map(|_| Outcome::Done)
    }
}
