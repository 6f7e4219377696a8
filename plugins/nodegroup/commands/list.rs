//! `kubectl nodegroup list`.

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, Session};
use teardown::object::Usage;
use teardown::text;
use teardown::ui::Table;

use crate::args::{FindingFlags, Names};
use crate::groups::{Group, Groups};
use crate::survey;
use crate::world::{Node, World};

/// Show the groups, their sizes and what is requested of them
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    names: Names,
}

impl Args {
    pub async fn run(&self, finding: &FindingFlags, session: &mut Session) -> Result<()> {
        let cluster = session.connect().await?;
        let snapshot = session.read(survey::for_listing(&cluster)).await?;
        let groups = Groups::new(&snapshot.world, finding.group_label.as_deref());
        let selected = match self.names.all() {
            names if names.is_empty() => groups.all.iter().collect(),
            names => groups.named(&names, self.names.ignore_not_found)?,
        };
        let items = selected.iter().map(|group| Entry::new(group, &snapshot.world)).collect_vec();
        session.list(Listing {
            tables: vec![table(&items, Timestamp::now())],
            items,
            warnings: snapshot.warnings,
            when_empty: "No node groups. If yours have a label of their own, pass --group-label KEY.".into(),
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    name: String,
    provider: String,
    ready_nodes: usize,
    total_nodes: usize,
    cordoned_nodes: usize,
    instance_types: Vec<String>,
    zones: Vec<String>,
    kubelet_versions: Vec<String>,
    requested: Usage,
    allocatable: Usage,
    created: Option<Timestamp>,
}

impl Entry {
    pub fn new(group: &Group, world: &World) -> Self {
        let nodes = || group.nodes.iter().map(AsRef::as_ref);
        let distinct = |read: fn(&Node) -> Option<&str>| {
            nodes()
                .filter_map(read)
                .filter(|it| !it.is_empty())
                .sorted()
                .dedup()
                .map_into()
                .collect()
        };
        Self {
            name: group.id.name.clone(),
            provider: group.id.provider.clone(),
            ready_nodes: nodes().filter(|node| node.is_ready()).count(),
            total_nodes: group.nodes.len(),
            cordoned_nodes: nodes().filter(|node| node.cordoned).count(),
            instance_types: distinct(Node::instance_type),
            zones: distinct(Node::zone),
            kubelet_versions: distinct(|node| Some(&node.version)),
            requested: nodes().map(|node| requested(node, world)).collect_vec().iter().sum(),
            allocatable: nodes().map(|node| &node.allocatable).sum(),
            created: nodes().filter_map(|node| node.object.meta.creation_timestamp).min(),
        }
    }
}

pub fn requested(node: &Node, world: &World) -> Usage {
    world.pods_on(node).filter(|pod| !pod.finished).map(|pod| &pod.requests).sum()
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

pub fn table<'a>(entries: impl IntoIterator<Item = &'a Entry>, now: Timestamp) -> Table {
    let headers = [
        "NAME", "PROVIDER", "READY", "CORDONED", "TYPES", "ZONES", "VERSIONS", "CPU", "MEMORY",
        "GPUS", "AGE",
    ];
    let entries = entries.into_iter().collect_vec();
    let rows = entries.iter().map(|entry| {
        let identity = [
            entry.name.clone(),
            entry.provider.clone(),
            format!("{}/{}", entry.ready_nodes, entry.total_nodes),
            entry.cordoned_nodes.to_string(),
            entry.instance_types.join(","),
            entry.zones.join(","),
            entry.kubelet_versions.join(","),
        ];
        let shares = shares(&entry.requested, &entry.allocatable);
        identity.into_iter().chain(shares).chain([text::age(entry.created, now)])
    });
    let none_cordoned = entries.iter().all(|entry| entry.cordoned_nodes == 0);
    Table::new(&headers).wide_only_if(none_cordoned, "CORDONED").rows(rows)
}
