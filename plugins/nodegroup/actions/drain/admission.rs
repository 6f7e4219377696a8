//! The last pod behind a webhook that admits pods moves alone, so that none is made while it is down.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::state::DrainState;
use crate::model::{Admitter, Pod};

const START_UP: Duration = Duration::from_secs(2 * 60);

impl DrainState {
    fn admitters(&self) -> &[Admitter] {
        if self.drain.options.stops_everything { &[] } else { &self.drain.surroundings.admitters }
    }

    fn serving(&self, admitter: &Admitter) -> usize {
        admitter.pods(&self.index).filter(|pod| self.pacer.keeps_serving(&self.index, pod)).count()
    }

    /// Takes out of `pods` those without which a webhook would have none.
    pub fn take_last_admitters<'a>(&self, pods: &mut Vec<&'a Arc<Pod>>) -> Vec<&'a Arc<Pod>> {
        let mut last = Vec::new();
        for admitter in self.admitters() {
            let going = pods
                .iter()
                .positions(|pod| admitter.has(pod) && self.index.is_serving(pod))
                .collect_vec();
            if let Some(&place) = going.last().filter(|_| going.len() >= self.serving(admitter)) {
                last.push(pods.remove(place));
            }
        }
        last
    }

    /// A webhook whose pod is being replaced, by this drain, an earlier one or anyone else, with
    /// that pod. One that has been broken for long holds nothing up.
    pub fn admitter_down(&self) -> Option<(&Admitter, &Arc<Pod>)> {
        let is_coming = |pod: &&Arc<Pod>| {
            let is_young =
                pod.meta().creation_timestamp.is_some_and(|made| self.since(made) < START_UP);
            self.index.app_of(pod).is_some_and(|app| self.apps.short.contains_key(app))
                || (is_young && !pod.failing && !pod.unschedulable && !self.is_member(pod))
        };
        self.admitters().iter().filter(|admitter| self.serving(admitter) == 0).find_map(
            |admitter| {
                let moved = self.moved_alone.as_ref().filter(|pod| admitter.has(pod));
                Some((admitter, moved.or_else(|| admitter.pods(&self.index).find(is_coming))?))
            },
        )
    }

    /// Whether such a webhook will not come back, so that nothing more can move.
    pub fn is_admitter_lost(&self) -> bool {
        let app = self.admitter_down().and_then(|(_, pod)| self.index.app_of(pod));
        app.is_some_and(|app| self.latecomers.given_up.contains_key(app))
    }
}
