//! One object on its way back: what to send, and what to do once it exists.

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::api::batch::v1::Job;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::backup::restorable;
use crate::cluster::{Cluster, Patched, Right, Via};
use crate::object::status::has_finished;
use crate::object::{Malformed, Object};
use crate::restore::managers::{self, RESTORING};
use crate::restore::owners::Successors;

const OURS: Via = Via { subresource: None, manager: Some(RESTORING) };

pub struct Revival {
    /// With its old UID, owners and field managers.
    pub saved: Object,
    /// Fields of the spec to ask for again.
    pub assigned: Value,
    pub knows_managers: bool,
    pub successors: Successors,
    /// What was created, until its owners are too.
    pub unlinked: Mutex<Option<Object>>,
}

impl Revival {
    /// Whether `live` is the same in all that a backup holds.
    pub fn matches(saved: &Object, live: &Object) -> bool {
        restorable(saved).is_ok_and(|saved| restorable(live).is_ok_and(|live| live == saved))
    }

    /// Whether a restore has made `live`, and has yet to finish it.
    pub fn has_begun(saved: &Object, live: &Object) -> bool {
        // An object with no fields, such as a ServiceAccount, has no field manager either.
        let lacks_owners = live.managed_fields().is_none()
            && live.meta.owner_references.len() < saved.meta.owner_references.len();
        managers::is_being_restored(live) || (lacks_owners && Self::matches(saved, live))
    }

    pub(super) fn rights(&self) -> Vec<Right> {
        let saved = &self.saved;
        let mut rights = vec![Right::on("get", saved), Right::on("patch", saved)];
        rights.push(Right::new("create", saved.resource.clone(), saved.namespace()));
        rights.extend(
            self.is_finished_job().then(|| Right::on("patch", saved).subresource(Some("status"))),
        );
        rights
    }

    pub(super) fn manifest(&self) -> Result<Value, Malformed> {
        let mut manifest = restorable(&self.saved)?;
        manifest["metadata"]["ownerReferences"] =
            json!(self.successors.relink(&self.saved.meta.owner_references));
        if let Some(spec) = manifest.get_mut("spec").and_then(Value::as_object_mut) {
            spec.extend(self.assigned.as_object().cloned().unwrap_or_default());
            if self.is_finished_job() {
                spec.insert("suspend".into(), true.into());
            }
        }
        Ok(manifest)
    }

    fn is_finished_job(&self) -> bool {
        self.saved.is::<Job>() && has_finished(&self.saved)
    }

    /// Every part may be repeated, and the last one removes the sign that any is left to do.
    pub(super) async fn finish(&self, cluster: &Cluster, mut live: Object) -> Result<Object> {
        if self.is_finished_job() {
            live = self.end_job(cluster, live).await?;
        }
        live = self.link(cluster, live).await?;
        let saved = if self.knows_managers {
            self.successors.rename(self.saved.managers())
        } else {
            managers::guess(&live)
        };
        match managers::handing_back(&live, saved) {
            // Its time to live may be over already.
            Some(patch) if self.is_finished_job() => {
                Ok(cluster.patch(&live, patch, OURS).await?.unwrap_or(live))
            }
            Some(patch) => still_there(cluster.patch(&live, patch, OURS).await?),
            None => Ok(live),
        }
    }

    /// It was made suspended, so it starts no pod before its status says that it has ended.
    async fn end_job(&self, cluster: &Cluster, live: Object) -> Result<Object> {
        let (spec, status) = self.saved.spec_and_status::<Value, Value>()?;
        let via = Via { subresource: Some("status"), ..Via::default() };
        let ended = still_there(cluster.patch(&live, json!({"status": status}), via).await?)?;
        ensure!(has_finished(&ended), "it does not count as finished, so it stays suspended");
        let patch = json!({"spec": {"suspend": spec["suspend"]}});
        Ok(cluster.patch(&ended, patch, OURS).await?.unwrap_or(ended))
    }

    async fn link(&self, cluster: &Cluster, mut live: Object) -> Result<Object> {
        let mut conflicts = 0;
        loop {
            let mut owners = live.meta.owner_references.clone();
            for owner in self.successors.relink(&self.saved.meta.owner_references) {
                let is_taken = owner.controller && live.meta.controller().is_some();
                if !is_taken && owners.iter().all(|known| known.uid != owner.uid) {
                    owners.push(owner);
                }
            }
            if owners == live.meta.owner_references {
                return Ok(live);
            }
            let patch = json!({"metadata": {"ownerReferences": owners}});
            match cluster.try_patch(&live, patch, OURS, &mut conflicts).await? {
                Patched::Done(linked) => return still_there(linked),
                Patched::Stale(fresh) => live = fresh,
            }
        }
    }
}

fn still_there(object: Option<Object>) -> Result<Object> {
    object.context("something deleted it as soon as it was back")
}
