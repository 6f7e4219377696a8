//! The volumes that are retained before the run, and those that it waits for.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use teardown::Step;
use teardown::object::{Key, Object};

use crate::actions::volumes::{self, AwaitReclaim};
use crate::model::is_workload;
use crate::plan::claims::{self, Endangered};
use crate::plan::draft::Draft;

/// The data then survives whatever becomes of the claims.
pub fn retain(draft: &Draft) -> Vec<Step> {
    let steps =
        claims::endangered(draft).into_iter().filter_map(|Endangered { claim, by, .. }| {
            let mut own = draft.profile.volumes.get(&Key::of(claim))?.iter();
            let volume = own.find(|volume| volume.is_bound && volume.is_reclaimed)?;
            Some(volumes::retain(volume.object, format!("as {by} may delete {claim}")))
        });
    steps.collect()
}

/// The volumes whose disks are deleted once these objects have gone.
pub fn reclaimed<'a, 'b>(
    draft: &'a Draft,
    objects: impl Iterator<Item = &'b Arc<Object>>,
) -> Vec<&'a Arc<Object>> {
    let claims = objects.filter(|it| it.is::<PersistentVolumeClaim>() && draft.options.delete_data);
    let volumes = claims.filter_map(|claim| draft.profile.volumes.get(&Key::of(claim))).flatten();
    volumes.filter(|it| it.is_reclaimed && !draft.goes(it.object)).map(|it| it.object).collect()
}

/// Waits for the volumes that were released before the run: its driver's, and those of an earlier attempt.
pub fn await_released(draft: &Draft) -> Vec<Step> {
    let add_on = draft.add_on;
    let deleted =
        add_on.absent.iter().map(Key::of).chain(add_on.facts.found.iter().map(|it| it.key.clone()));
    let deleted: HashSet<_> = deleted.filter(|_| draft.options.delete_data).collect();
    let stops_driver = draft.members().any(|member| is_workload(member));
    let due = draft.profile.volumes.values().flatten().filter(|it| {
        let is_awaited =
            deleted.contains(&it.claim) || (stops_driver && draft.evidence.owns_driver(&it.driver));
        it.is_released && it.is_reclaimed && is_awaited && !draft.goes(it.object)
    });
    due.sorted_by_key(|it| it.object.name()).map(|it| AwaitReclaim::step(it.object)).collect()
}
