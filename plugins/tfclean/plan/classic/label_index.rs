//! Finds what a Service selects without comparing it to every pod.

use std::collections::HashMap;

use crate::model::{BuiltInWorkload, SelectingService};

pub struct LabelIndex<'a>(HashMap<(Option<&'a str>, &'a str, &'a str), Vec<&'a BuiltInWorkload>>);

impl<'a> LabelIndex<'a> {
    /// Indexes only the labels that one of `services` asks for.
    pub fn new(
        workloads: impl Iterator<Item = &'a BuiltInWorkload>,
        services: &[&'a SelectingService],
    ) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for service in services {
            let (object, selector) = (&service.object, service.selector());
            let keys = selector.iter().map(|(key, value)| (object.namespace(), &**key, &**value));
            index.extend(keys.map(|key| (key, Vec::new())));
        }
        for workload in workloads {
            for (key, value) in workload.pod_labels() {
                let selected = index.get_mut(&(workload.object.namespace(), key, value));
                selected.into_iter().for_each(|selected| selected.push(workload));
            }
        }
        Self(index)
    }

    /// The pods that match, and the controllers whose pods would.
    pub fn selected_by(
        &self,
        service: &'a SelectingService,
    ) -> impl Iterator<Item = &'a BuiltInWorkload> {
        let with_label = |(key, value): (&'a String, &'a String)| {
            self.0.get(&(service.object.namespace(), key, value)).map_or(&[][..], Vec::as_slice)
        };
        let fewest =
            service.selector().iter().map(with_label).min_by_key(|workloads| workloads.len());
        let candidates = fewest.unwrap_or_default().iter().copied();
        candidates.filter(|workload| service.selects(workload.pod_labels()))
    }
}
