//! Puts a control plane back as it was when new. It edits etcd directly, where no finalizer, webhook or
//! terminating namespace can hold it up; the servers see ordinary watch events.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::etcd::{Entry, Etcd};

/// The API server's own bookkeeping.
const LEFT_ALONE: [&str; 4] =
    ["ranges/", "leases/kube-system/apiserver-", "flowschemas/", "prioritylevelconfigurations/"];

/// Time for the controllers to hear of a change and react.
const SETTLING_TIME: Duration = Duration::from_millis(60);
const ROUNDS: usize = 30;

/// The stage that waits for a round of its own. A pod being created waits for a missing service account,
/// and would land in the next test.
const ONCE_QUIET: u8 = u8::MAX;

pub struct Baseline(Vec<Entry>);

impl Baseline {
    /// Waits until the controllers have finished filling a new cluster.
    pub fn record(etcd: &Etcd) -> Result<Self> {
        for _ in 0..ROUNDS {
            let entries = etcd.entries()?.into_iter().filter(is_wiped).collect_vec();
            sleep(SETTLING_TIME * 5);
            let later = revisions(etcd)?;
            if later.len() == entries.len()
                && entries.iter().all(|it| later.get(&it.key) == Some(&it.revision))
            {
                return Ok(Self(entries));
            }
        }
        bail!("the new cluster keeps changing")
    }

    pub fn restore(&mut self, etcd: &Etcd) -> Result<()> {
        let mut touched = Vec::new();
        for _ in 0..ROUNDS {
            let mut current = revisions(etcd)?;
            let changed = self
                .0
                .iter_mut()
                .filter(|it| current.remove(&it.key).as_ref() != Some(&it.revision));
            let changed = changed.collect_vec();
            if changed.is_empty() && current.is_empty() {
                return Ok(());
            }
            touched =
                current.keys().chain(changed.iter().map(|entry| &entry.key)).cloned().collect();
            let mut stages = current.keys().map(String::as_str).into_group_map_by(|key| stage(key));
            if stages.len() > 1 {
                stages.remove(&ONCE_QUIET);
            }
            for (_, keys) in stages.into_iter().sorted() {
                etcd.delete(&keys)?;
            }
            changed.into_iter().try_for_each(|entry| etcd.put(entry))?;
            sleep(SETTLING_TIME);
        }
        bail!("these keep coming back: {touched:?}")
    }
}

/// Owners go before what their controllers would make again, and definitions after their instances.
fn stage(key: &str) -> u8 {
    match key.split('/').nth(2) {
        Some("replicasets" | "jobs") => 1,
        Some("pods" | "controllerrevisions" | "endpointslices" | "apiextensions.k8s.io") => 2,
        Some("namespaces") => 3,
        Some("configmaps" | "events" | "apiregistration.k8s.io") => 4,
        Some("serviceaccounts") => ONCE_QUIET,
        _ => 0,
    }
}

fn is_wiped(entry: &Entry) -> bool {
    let name = entry.key.trim_start_matches("/registry/");
    !LEFT_ALONE.iter().any(|prefix| name.starts_with(prefix))
}

fn revisions(etcd: &Etcd) -> Result<HashMap<String, String>> {
    Ok(etcd
        .entries_without_values()?
        .into_iter()
        .filter(is_wiped)
        .map(|it| (it.key, it.revision))
        .collect())
}
