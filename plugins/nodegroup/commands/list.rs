//! `kubectl nodegroup list`.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, Session};
use teardown::error::Notice;
use teardown::object::Usage;
use teardown::plan::Table;
use teardown::text;

use crate::model::{ClusterIndex, Group, Launches, Node, Purpose, Size};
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
    let mut items = selected.iter().map(|group| Entry::new(group, &inventory.index)).collect_vec();
    let is_ungrouped = |node: &&Arc<Node>| {
        selection.names.is_empty() && groups.membership.groups_of(node).next().is_none()
    };
    let nodes = inventory.index.nodes.values().filter(is_ungrouped).cloned().collect_vec();
    let mut ungrouped = None;
    if !nodes.is_empty() {
        let (count, names) =
            (text::count(nodes.len(), "node"), text::some_of(nodes.iter().map(|node| node.name())));
        ungrouped = Some(
            Notice::new(format!("no group has {count}: {names}"))
                .hint("check judges them too, and drain takes node/NAME"),
        );
        items.push(Entry::of_nodes(&nodes, &inventory.index));
    }
    let tables = vec![table(&items, inventory.read_at)];
    // Scripts take every item for a group.
    items.truncate(selected.len());
    session.list(Listing {
        tables,
        items,
        warnings: inventory
            .warnings
            .iter()
            .chain(&groups.refusals)
            .cloned()
            .chain(ungrouped)
            .collect(),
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
    /// By a drain or an unfinished run.
    launches_stopped: bool,
    instance_types: Vec<String>,
    zones: Vec<String>,
    kubelet_versions: Vec<String>,
    requested: Usage,
    allocatable: Usage,
    created: Option<Timestamp>,
}

impl Entry {
    pub fn new(group: &Group, index: &ClusterIndex) -> Self {
        let (name, provider) = (group.id.name.clone(), group.id.provider.clone());
        let mut entry = Self { name, provider, ..Self::of_nodes(&group.nodes, index) };
        if let Some(backing) = &group.backing {
            (entry.size, entry.status) = (backing.state.size, Some(backing.state.status.clone()));
            entry.launches_stopped = backing.state.launches == Launches::Stopped;
            entry.created = backing.created.or(entry.created);
            if entry.instance_types.is_empty() {
                entry.instance_types.clone_from(&backing.instance_types);
            }
        }
        entry
    }

    fn of_nodes(members: &[Arc<Node>], index: &ClusterIndex) -> Self {
        let nodes = || members.iter().map(AsRef::as_ref);
        let distinct = |read: fn(&Node) -> Option<&str>| -> Vec<String> {
            let values = nodes().filter_map(read).filter(|value| !value.is_empty());
            values.sorted().dedup().map_into().collect()
        };
        Self {
            name: String::new(),
            provider: String::new(),
            ready_nodes: nodes().filter(|node| node.is_ready()).count(),
            total_nodes: members.len(),
            cordoned_nodes: nodes().filter(|node| node.cordoned).count(),
            size: None,
            status: None,
            launches_stopped: false,
            instance_types: distinct(Node::instance_type),
            zones: distinct(Node::zone),
            kubelet_versions: distinct(|node| Some(&node.version)),
            requested: nodes().map(|node| requested(node, index)).collect_vec().iter().sum(),
            allocatable: nodes().map(|node| &node.allocatable).sum(),
            created: nodes().filter_map(|node| node.object.meta.creation_timestamp).min(),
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
            entry
                .status
                .iter()
                .map(String::as_str)
                .chain(entry.launches_stopped.then_some("LaunchesStopped"))
                .join(","),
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
