//! Compute Engine's calls on one managed instance group, zonal or regional.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use google_cloud_compute_v1::model::managed_instance::CurrentAction;
use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceGroupManagersDeleteInstancesRequest, ManagedInstance, Operation,
    RegionInstanceGroupManagersDeleteInstancesRequest, operation,
};
use google_cloud_gax::paginator::ItemPaginator;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::run::Context;
use uuid::Uuid;

use super::api::{Api, when_free};
use super::names::{InstanceName, Location, MigName};
use crate::model::{Member, PollStatus};
use crate::providers::poll;

/// The most that one `deleteInstances` takes.
const BATCH: usize = 1000;

/// The SDK has one client for zones and another for regions, with the same methods and no common trait.
macro_rules! located {
    ($mig:expr, $zonal:ident | $regional:ident, $method:ident, |$request:ident| $send:expr) => {
        async {
            let Mig { api, name: MigName { project, location, .. } } = $mig;
            match location {
                Location::Zone(zone) => {
                    let $request = api.$zonal.$method().set_project(project).set_zone(zone);
                    $send.await
                }
                Location::Region(region) => {
                    let $request = api.$regional.$method().set_project(project).set_region(region);
                    $send.await
                }
            }
        }
    };
}
pub(super) use located;

#[derive(Clone)]
pub struct Mig {
    pub api: Arc<Api>,
    pub name: MigName,
}

/// A group at one moment.
pub struct MigState {
    pub manager: InstanceGroupManager,
    instances: Vec<ManagedInstance>,
}

impl MigState {
    pub fn target(&self) -> usize {
        count(self.manager.target_size)
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        self.instances.iter().map(|it| Member { outdated: self.is_outdated(it), ..member(it) })
    }

    /// During a canary update a group has two templates, and both count.
    fn is_outdated(&self, instance: &ManagedInstance) -> Option<bool> {
        // Google is not consistent about the host in its links.
        let path = |url: &String| url.rsplit("/projects/").next().map(str::to_owned);
        let own = path(instance.version.as_ref()?.instance_template.as_ref()?);
        let versions = self.manager.versions.iter().flat_map(|version| &version.instance_template);
        let fallback =
            self.manager.instance_template.iter().filter(|_| self.manager.versions.is_empty());
        versions.chain(fallback).map(|template| path(template) != own).min()
    }

    /// How many of `members` are this group's.
    pub fn share_of(&self, members: &[Member]) -> usize {
        self.members().filter(|own| members.iter().any(|member| member.id == own.id)).count()
    }

    pub fn launch_failure(&self) -> Option<Notice> {
        let attempts = self.instances.iter().flat_map(|instance| &instance.last_attempt);
        let errors = attempts.flat_map(|attempt| &attempt.errors).flat_map(|list| &list.errors);
        let message = errors.flat_map(|error| &error.message).next()?;
        Some(Notice::new(format!("Compute Engine could not create an instance: {message}")))
    }
}

pub fn count(number: impl Into<Option<i32>>) -> usize {
    number.into().and_then(|number| number.try_into().ok()).unwrap_or_default()
}

fn member(instance: &ManagedInstance) -> Member {
    // In a regional group, one that is being created may have no zone yet.
    let name = instance.instance.as_deref().and_then(InstanceName::in_url);
    let action = instance.current_action.as_ref().filter(|action| **action != CurrentAction::None);
    let status = instance.instance_status.as_ref().map(ToString::to_string);
    let id = name.as_ref().map(InstanceName::provider_id).or(instance.name.clone());
    Member {
        id: id.unwrap_or_default(),
        zone: name.map(|name| name.zone),
        status: action.map(ToString::to_string).or(status).unwrap_or_default(),
        leaving: matches!(action, Some(CurrentAction::Deleting | CurrentAction::Abandoning)),
        ..Member::default()
    }
}

impl Mig {
    pub async fn read(&self) -> Result<Option<MigState>> {
        let name = &self.name.name;
        let get = located!(self, migs | region_migs, get, |request| {
            request.set_instance_group_manager(name).send()
        });
        let list = located!(self, migs | region_migs, list_managed_instances, |request| async {
            let (mut pages, mut all) =
                (request.set_instance_group_manager(name).by_item(), Vec::new());
            while let Some(instance) = pages.next().await {
                all.push(instance?);
            }
            Ok(all)
        });
        let (manager, instances) = futures::try_join!(
            self.api.find("instanceGroupManagers.get", get),
            self.api.find("instanceGroupManagers.listManagedInstances", list)
        )?;
        Ok(manager.zip(instances).map(|(manager, instances)| MigState { manager, instances }))
    }

    pub async fn resize(&self, size: usize, id: Uuid, context: &Context) -> Result<()> {
        let (name, size) = (&self.name.name, i32::try_from(size)?);
        let resize = located!(self, migs | region_migs, resize, |request| {
            request.set_instance_group_manager(name).set_size(size).set_request_id(id).send()
        });
        let started = self.api.write(context, "instanceGroupManagers.resize", resize).await?;
        self.finish(started, context).await
    }

    /// Deletes those of `members` that are this group's, and says how many that were.
    pub async fn terminate(
        &self,
        members: &[Member],
        shrink: bool,
        context: &Context,
    ) -> Result<usize> {
        let Some(state) = context.wait(self.read()).await?? else { return Ok(0) };
        let chosen: HashSet<_> = members.iter().map(|member| &member.id).collect();
        let mut going = state.instances.clone();
        going.retain(|instance| chosen.contains(&member(instance).id));
        let urls: Option<Vec<_>> = going.iter().map(|managed| managed.instance.clone()).collect();
        let urls = urls.context("an instance has no zone yet")?;
        // `recreateInstances` would keep the names, and so the Node objects with our cordon on them.
        if !shrink && !going.is_empty() {
            self.resize(state.target() + going.len(), request_id_for(&going), context).await?;
        }
        for batch in urls.chunks(BATCH) {
            let delete = self.delete_instances(batch);
            let started = self.api.write(context, "instanceGroupManagers.deleteInstances", delete);
            self.finish(started.await?, context).await?;
        }
        Ok(urls.len())
    }

    /// One that is on its way out already is skipped, and does not lower the size again.
    async fn delete_instances(&self, urls: &[String]) -> google_cloud_gax::Result<Operation> {
        let (Self { api, name: MigName { project, location, name } }, id) = (self, Uuid::new_v4());
        macro_rules! send {
            ($request:expr, $body:ty) => {{
                let body =
                    <$body>::new().set_instances(urls).set_skip_instances_on_validation_error(true);
                let request = $request.set_project(project).set_instance_group_manager(name);
                request.set_request_id(id).set_body(body).send().await
            }};
        }
        match location {
            Location::Zone(zone) => send!(
                api.migs.delete_instances().set_zone(zone),
                InstanceGroupManagersDeleteInstancesRequest
            ),
            Location::Region(region) => send!(
                api.region_migs.delete_instances().set_region(region),
                RegionInstanceGroupManagersDeleteInstancesRequest
            ),
        }
    }

    /// None if it has gone already.
    pub async fn delete(&self, context: &Context) -> Result<Option<Operation>> {
        let name = &self.name.name;
        let delete = || {
            located!(self, migs | region_migs, delete, |request| {
                request.set_instance_group_manager(name).set_request_id(Uuid::new_v4()).send()
            })
        };
        let send = || self.api.write(context, "instanceGroupManagers.delete", delete());
        when_free(context, send).await
    }

    pub async fn finish(&self, operation: Operation, context: &Context) -> Result<()> {
        poll(context, || self.progress(&operation)).await
    }

    /// Done means only that the work has been scheduled.
    pub async fn progress(&self, started: &Operation) -> Result<PollStatus> {
        let name = started.name.as_deref().unwrap_or_default();
        let is_done = |operation: &Operation| operation.status == Some(operation::Status::Done);
        let get = located!(self, operations | region_operations, get, |request| {
            request.set_operation(name).send()
        });
        let mut now = started.clone();
        if !is_done(&now) {
            now = self.api.call("operations.get", get).await?;
        }
        if let Some(error) = now.error.as_ref().filter(|error| !error.errors.is_empty()) {
            let said =
                error.errors.iter().map(|error| error.code.iter().chain(&error.message).join(": "));
            bail!("operation {name} failed: {}", said.unique().join("; "));
        }
        let running = PollStatus::waiting(format!("operation {name} is running"));
        Ok(if is_done(&now) { PollStatus::Done } else { running })
    }
}

/// The same for the same instances, so that Compute Engine ignores a rerun's second request.
fn request_id_for(instances: &[ManagedInstance]) -> Uuid {
    let ids = instances.iter().map(|managed| (&managed.instance, managed.id)).sorted();
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, ids.as_slice()).hash(&mut hasher);
        hasher.finish()
    };
    uuid::Builder::from_random_bytes(Uuid::from_u64_pair(half(0), half(1)).into_bytes()).into_uuid()
}
