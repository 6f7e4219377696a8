//! The last pod behind a webhook that admits pods moves alone, so that none is made while it is down.

use std::sync::Arc;

use itertools::Itertools;

use super::state::DrainState;
use crate::model::{Admitter, Pod};

impl DrainState {
    fn admitters(&self) -> &[Admitter] {
        if self.drain.options.stops_everything { &[] } else { &self.drain.surroundings.admitters }
    }

    fn serving(&self, admitter: &Admitter) -> usize {
        admitter
            .pods(&self.index)
            .filter(|pod| self.index.is_serving(pod) && !self.pacer.is_leaving(pod))
            .count()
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

    /// A webhook that has no pod because of this drain, with the last that it had.
    pub fn admitter_down(&self) -> Option<(&Admitter, &Arc<Pod>)> {
        let pod = self.moved_alone.as_ref()?;
        let admitter = self.admitters().iter().find(|it| it.has(pod) && self.serving(it) == 0)?;
        Some((admitter, pod))
    }
}
