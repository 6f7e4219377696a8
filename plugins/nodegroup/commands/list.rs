//! `kubectl nodegroup list`.

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, Session};
use teardown::object::Usage;
use teardown::plan::Table;
use teardown::text;

use crate::model::{ClusterIndex, Group, Node, Purpose, Size};
use crate::plan::select::Selection;
use crate::survey::{SurveyOptions, Surveyor};

pub async fn run(session: &mut Session, survey: SurveyOptions, selection: Selection) -> Result<()> {
    let surveyor = Surveyor::connect(session, survey, None, Purpose::List).await?;
    let inventory = session.read(surveyor.read()).await?;
    let groups = &inventory.groups;
    let selected = match &selection.names[..] {
        [] => groups.all.iter().collect(),
        names => groups.named(names, selection.ignore_not_found)?,
    };
    let items = selected.iter().map(|group| Entry::new(group, &inventory.index)).collect_vec();
    session.list(Listing {
        tables: vec![table(&items, inventory.read_at)],
        items,
        warnings: [&inventory.warnings[..], &groups.refusals].concat(),
        when_empty: "No node groups. If yours have a label of their own, pass --group-label KEY."
            .into(),
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    name: String,
    provider: String,
    ready_nodes: usize,
    total_nodes: usize,
    cordoned_nodes: usize,
    /// These two are known only to a provider.
    size: Option<Size>,
    status: Option<String>,
    instance_types: Vec<String>,
    zones: Vec<String>,
    kubelet_versions: Vec<String>,
    requested: Usage,
    allocatable: Usage,
    created: Option<Timestamp>,
}

impl Entry {
    pub fn new(group: &Group, index: &ClusterIndex) -> Self {
        let nodes = || group.nodes.iter().map(AsRef::as_ref);
        let backing = group.backing.as_ref();
        let distinct = |read: fn(&Node) -> Option<&str>| -> Vec<String> {
            let values = nodes().filter_map(read).filter(|value| !value.is_empty());
            values.sorted().dedup().map_into().collect()
        };
        let oldest = nodes().filter_map(|node| node.object.meta.creation_timestamp).min();
        Self {
            name: group.id.name.clone(),
            provider: group.id.provider.clone(),
            ready_nodes: nodes().filter(|node| node.is_ready()).count(),
            total_nodes: group.nodes.len(),
            cordoned_nodes: nodes().filter(|node| node.cordoned).count(),
            size: backing.and_then(|backing| backing.state.size),
            status: backing.map(|backing| backing.state.status.clone()),
            instance_types: match (distinct(Node::instance_type), backing) {
                (seen, Some(backing)) if seen.is_empty() => backing.instance_types.clone(),
                (seen, _) => seen,
            },
            zones: distinct(Node::zone),
            kubelet_versions: distinct(|node| Some(&node.version)),
            requested: nodes().map(|node| requested(node, index)).collect_vec().iter().sum(),
            allocatable: nodes().map(|node| &node.allocatable).sum(),
            created: backing.and_then(|backing| backing.created).or(oldest),
        }
    }
}

pub fn requested(node: &Node, index: &ClusterIndex) -> Usage {
    index.pods_on(node).filter(|pod| !pod.finished).map(|pod| &pod.requests).sum()
}

/// CPU, memory and GPUs, each as `requested/allocatable`.
pub fn shares(requested: &Usage, allocatable: &Usage) -> [String; 3] {
    let gpus = |usage: &Usage| -> i128 {
        let devices = usage.iter().filter(|(name, _)| name.contains("gpu") && name.contains('/'));
        devices.map(|(_, thousandths)| thousandths / 1000).sum()
    };
    [
        format!("{}/{}", requested.cpu(), allocatable.cpu()),
        format!("{}/{}", requested.memory(), allocatable.memory()),
        format!("{}/{}", gpus(requested), gpus(allocatable)),
    ]
}

pub fn table(entries: &[Entry], now: Timestamp) -> Table {
    let headers = [
        "NAME", "PROVIDER", "READY", "CORDONED", "SIZE", "MIN", "MAX", "STATUS", "TYPES", "ZONES",
        "VERSIONS", "CPU", "MEMORY", "GPUS", "AGE",
    ];
    let rows = entries.iter().map(|entry| {
        let size = |read: fn(Size) -> Option<usize>| {
            entry.size.and_then(read).map(|number| number.to_string()).unwrap_or_default()
        };
        let identity = [
            entry.name.clone(),
            entry.provider.clone(),
            format!("{}/{}", entry.ready_nodes, entry.total_nodes),
            entry.cordoned_nodes.to_string(),
            size(|size| Some(size.target)),
            size(|size| Some(size.min)),
            size(|size| size.max),
            entry.status.clone().unwrap_or_default(),
            entry.instance_types.join(","),
            entry.zones.join(","),
            entry.kubelet_versions.join(","),
        ];
        let shares = shares(&entry.requested, &entry.allocatable);
        identity.into_iter().chain(shares).chain([text::age(entry.created, now)])
    });
    let none_cordoned = entries.iter().all(|entry| entry.cordoned_nodes == 0);
    let no_provider = entries.iter().all(|entry| entry.status.is_none());
    let table = Table::new(&headers).wide_only_if(none_cordoned, "CORDONED").rows(rows);
    ["SIZE", "MIN", "MAX", "STATUS"]
        .into_iter()
        .fold(table, |table, header| table.wide_only_if(no_provider, header))
}
