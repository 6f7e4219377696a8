//! How a GKE node pool and its instance groups read as one group, whose figures are all totals.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use google_cloud_container_v1::model::{NodePool, NodePoolAutoscaling, node_pool};
use teardown::error::Notice;

use super::api::Api;
use super::mig::{Mig, MigState, count};
use super::names::MigName;
use crate::model::{GroupState, Launches, Resize, Size};

pub struct GkePool {
    pub pool: NodePool,
    /// One for each zone, and two during a blue-green upgrade. One that was deleted by hand is left out.
    pub groups: Vec<(Mig, MigState)>,
}

impl GkePool {
    pub async fn read(api: &Arc<Api>, pool: NodePool) -> Result<Self> {
        let groups = pool.instance_group_urls.iter().map(|url| async move {
            let name =
                MigName::in_url(url).with_context(|| format!("{url} names no instance group"))?;
            let mig = Mig { api: api.clone(), name };
            anyhow::Ok(mig.read().await?.map(|state| (mig, state)))
        });
        let groups = try_join_all(groups).await?.into_iter().flatten().collect();
        Ok(Self { pool, groups })
    }

    fn zones(&self) -> usize {
        self.pool.locations.len().max(1)
    }

    pub fn autoscaling(&self) -> Option<&NodePoolAutoscaling> {
        self.pool.autoscaling.as_ref().filter(|autoscaling| autoscaling.enabled)
    }

    /// `saved` is the autoscaling that we put aside, if any. One that someone has set since is its own.
    pub fn own_autoscaling<'a>(
        &'a self,
        saved: Option<&'a NodePoolAutoscaling>,
    ) -> Option<&'a NodePoolAutoscaling> {
        saved.filter(|_| !self.can_scale()).or(self.autoscaling())
    }

    pub fn can_scale(&self) -> bool {
        self.autoscaling()
            .map(|autoscaling| self.limits(autoscaling))
            .is_some_and(|[min, max]| min < max)
    }

    /// Limits that hold it at its size. Turning the last pool's autoscaling off would restart the control plane.
    pub fn pinned(&self) -> Option<NodePoolAutoscaling> {
        let (mut pinned, size) = (self.autoscaling()?.clone(), number(self.target().max(1)));
        [pinned.min_node_count, pinned.max_node_count] = [0; 2];
        [pinned.total_min_node_count, pinned.total_max_node_count] = [size; 2];
        Some(pinned)
    }

    fn target(&self) -> usize {
        self.groups.iter().map(|(_, group)| group.target()).sum()
    }

    pub fn state(&self, saved: Option<&NodePoolAutoscaling>) -> GroupState {
        let limits = self.own_autoscaling(saved).map(|autoscaling| self.limits(autoscaling));
        GroupState {
            size: Some(Size {
                target: self.target(),
                min: limits.map_or(0, |[min, _]| min),
                max: limits.map(|[_, max]| max),
                step: self.zones(),
            }),
            members: self.groups.iter().flat_map(|(_, group)| group.members()).collect(),
            status: self.pool.status.to_string(),
            deleting: self.pool.status == node_pool::Status::Stopping,
            launches: Launches::of(saved.is_some(), !self.can_scale()),
            spreads: true,
            ..GroupState::default()
        }
    }

    fn limits(&self, autoscaling: &NodePoolAutoscaling) -> [usize; 2] {
        match autoscaling.total_max_node_count {
            0 => [autoscaling.min_node_count, autoscaling.max_node_count]
                .map(|limit| count(limit) * self.zones()),
            _ => [autoscaling.total_min_node_count, autoscaling.total_max_node_count].map(count),
        }
    }

    /// Limits by zone stay so, unless the new ones do not divide.
    pub fn with_limits(
        &self,
        resize: Resize,
        saved: Option<&NodePoolAutoscaling>,
    ) -> Result<NodePoolAutoscaling, Notice> {
        let now = self.own_autoscaling(saved).ok_or_else(|| {
            let name = &self.pool.name;
            Notice::new(format!("autoscaling is off for {name}, so it has no limits to change"))
        })?;
        let ([min, max], zones) = (self.limits(now), self.zones());
        let totals = [resize.min.unwrap_or(min), resize.max.unwrap_or(max)];
        let by_zone =
            now.total_max_node_count == 0 && totals.iter().all(|total| total % zones == 0);
        let (each, totals) =
            if by_zone { (totals.map(|total| total / zones), [0; 2]) } else { ([0; 2], totals) };
        let mut new = now.clone();
        [new.min_node_count, new.max_node_count] = each.map(number);
        [new.total_min_node_count, new.total_max_node_count] = totals.map(number);
        Ok(new)
    }

    /// What `setSize` takes for a total. It sets every zone, so it must lower none.
    pub fn per_zone(&self, total: usize) -> Result<i32, Notice> {
        let (name, zones) = (&self.pool.name, self.zones());
        if self.groups.len() != zones {
            let why = format!("{name} has {} instance groups for {zones} zones", self.groups.len());
            return Err(Notice::new(why).hint("wait for its upgrade to end, or repair it"));
        }
        let staying = |group: &MigState| group.members().filter(|member| !member.leaving).count();
        let fullest = self.groups.iter().map(|(_, group)| staying(group)).max().unwrap_or_default();
        if total < fullest * zones || !total.is_multiple_of(zones) {
            let why = format!(
                "GKE gives every zone of {name} the same size and one has {fullest} nodes, so a size of {total} would terminate some undrained"
            );
            let nearest = total.next_multiple_of(zones).max(fullest * zones);
            return Err(Notice::new(why).hint(format!("the nearest that it can have: {nearest}")));
        }
        Ok(number(total / zones))
    }
}

fn number(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}
