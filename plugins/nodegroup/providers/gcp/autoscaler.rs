//! An instance group's own autoscaler: how we turn it off, and the calls that change it.

use anyhow::Result;
use google_cloud_compute_v1::model::autoscaling_policy::Mode;
use google_cloud_compute_v1::model::{Autoscaler as Settings, AutoscalingPolicy, Operation};
use teardown::run::Context;
use uuid::Uuid;

use super::mig::{Mig, MigState, count, located};
use super::names::{Location, MigName};
use crate::model::Launches;

/// Ends the description of an autoscaler that we turned off, followed by the mode that it had.
const FROZEN: &str = " teardown/frozen=";

pub struct Autoscaler(Settings);

impl Autoscaler {
    fn policy(&self) -> AutoscalingPolicy {
        self.0.autoscaling_policy.clone().unwrap_or_default()
    }

    pub fn limits(&self) -> (usize, usize) {
        let policy = self.policy();
        (count(policy.min_num_replicas), count(policy.max_num_replicas))
    }

    fn mode(&self) -> Mode {
        self.policy().mode.unwrap_or(Mode::On)
    }

    pub fn is_active(&self) -> bool {
        self.mode() != Mode::Off
    }

    pub fn launches(&self) -> Launches {
        Launches::of(self.description().1.is_some(), !self.is_active())
    }

    /// Its own description, and the mode that we put aside.
    fn description(&self) -> (&str, Option<&str>) {
        let text = self.0.description.as_deref().unwrap_or_default();
        text.rsplit_once(FROZEN).map_or((text, None), |(own, mode)| (own, Some(mode)))
    }

    /// A mode that someone has set since we turned it off stays.
    pub fn own_mode(&self) -> Mode {
        match self.description() {
            (_, Some(mode)) if !self.is_active() => mode.into(),
            _ => self.mode(),
        }
    }

    /// A patch that sets the fields which `policy` has.
    pub fn with(&self, policy: AutoscalingPolicy) -> Settings {
        let named = Settings::new().set_or_clear_name(self.0.name.clone());
        named.set_autoscaling_policy(policy)
    }

    pub fn freeze(&self) -> Settings {
        let description = format!("{}{FROZEN}{}", self.description().0, self.own_mode());
        self.with(AutoscalingPolicy::new().set_mode(Mode::Off)).set_description(description)
    }

    pub fn thaw(&self) -> Settings {
        let policy = AutoscalingPolicy::new().set_mode(self.own_mode());
        self.with(policy).set_description(self.description().0)
    }

    /// All that it takes to make it again, without our changes or the fields that Google fills in.
    pub fn original(&self) -> Settings {
        let mut policy = self.policy().set_mode(self.own_mode());
        let control = policy.scale_in_control.as_mut();
        if let Some(limit) = control.and_then(|control| control.max_scaled_in_replicas.as_mut()) {
            limit.calculated = None;
        }
        let original = self.with(policy).set_description(self.description().0);
        original.set_or_clear_target(self.0.target.clone())
    }
}

impl Mig {
    pub async fn autoscaler(&self, state: &MigState) -> Result<Option<Autoscaler>> {
        let url = state.manager.status.as_ref().and_then(|status| status.autoscaler.as_deref());
        let Some(name) = url.and_then(|url| url.rsplit('/').next()) else { return Ok(None) };
        let get = located!(self, autoscalers | region_autoscalers, get, |request| {
            request.set_autoscaler(name).send()
        });
        Ok(self.api.find("autoscalers.get", get).await?.map(Autoscaler))
    }

    pub async fn patch_autoscaler(&self, patch: Settings, context: &Context) -> Result<()> {
        let name = patch.name.clone().unwrap_or_default();
        let patch = located!(self, autoscalers | region_autoscalers, patch, |request| {
            request.set_autoscaler(name).set_request_id(Uuid::new_v4()).set_body(patch).send()
        });
        self.finish(self.api.write(context, "autoscalers.patch", patch).await?, context).await
    }

    pub async fn insert_autoscaler(&self, new: Settings, context: &Context) -> Result<()> {
        let insert = located!(self, autoscalers | region_autoscalers, insert, |request| {
            request.set_request_id(Uuid::new_v4()).set_body(new).send()
        });
        self.finish(self.api.write(context, "autoscalers.insert", insert).await?, context).await
    }

    pub async fn delete_autoscaler(&self, old: Autoscaler, context: &Context) -> Result<Operation> {
        let name = old.0.name.unwrap_or_default();
        let delete = located!(self, autoscalers | region_autoscalers, delete, |request| {
            request.set_autoscaler(name).set_request_id(Uuid::new_v4()).send()
        });
        self.api.write(context, "autoscalers.delete", delete).await
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn turning_it_off_loses_nothing(description in "( |=|é|teardown|frozen=|ON){0,5}", mode in "ON|ONLY_SCALE_OUT|NEWER") {
            let policy = AutoscalingPolicy::new().set_mode(mode.as_str());
            let before = Settings::new().set_description(description).set_autoscaling_policy(policy);
            let frozen = Autoscaler(Autoscaler(before.clone()).freeze());
            prop_assert_eq!(frozen.launches(), Launches::Stopped);
            prop_assert_eq!([frozen.thaw(), frozen.original()], [before.clone(), before]);
        }
    }
}
