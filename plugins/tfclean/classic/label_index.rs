//! Finds what a Service selects without comparing it to every pod.

use std::collections::HashMap;

use crate::survey::{Selecting, Workload};

pub struct LabelIndex<'a>(HashMap<(Option<&'a str>, &'a str, &'a str), Vec<&'a Workload>>);

impl<'a> LabelIndex<'a> {
    pub fn new(workloads: &'a [Workload]) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for workload in workloads {
            for (key, value) in workload.pod_labels() {
                index
                    .entry((workload.object.namespace(), key.as_str(), value.as_str()))
                    .or_default()
                    .push(workload);
            }
        }
        Self(index)
    }

    /// The pods that match, and the controllers whose pods would.
    pub fn selected_by(&self, service: &'a Selecting) -> impl Iterator<Item = &'a Workload> {
        let with_label = |(key, value): (&'a String, &'a String)| {
            self.0.get(&(service.object.namespace(), key, value)).map_or(&[][..], Vec::as_slice)
        };
        let fewest =
            service.selector.iter().map(with_label).min_by_key(|workloads| workloads.len());
        let matches = |workload: &&Workload| {
            service
                .selector
                .iter()
                .all(|(key, value)| workload.pod_labels().get(key) == Some(value))
        };
        fewest.unwrap_or_default().iter().copied().filter(matches)
    }
}
