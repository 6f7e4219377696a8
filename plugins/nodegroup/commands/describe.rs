//! `kubectl nodegroup describe`.

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, Session};
use teardown::error::Notice;
use teardown::object::Usage;
use teardown::plan::Plan;
use teardown::text;
use teardown::ui::Table;

use super::list::{self, Entry};
use crate::args::{FindingFlags, Names};
use crate::drain::{Drain, DrainFlags, Scope};
use crate::finder::{Finder, Need};
use crate::groups::{Group, Groups};
use crate::survey::{self, NodeInventory};
use crate::world::{ClusterIndex, Node};

/// Show a group's nodes and workloads, and what would block a drain
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["groups", "name"]).required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    names: Names,
}

impl Args {
    pub async fn run(&self, finding: &FindingFlags, session: &mut Session) -> Result<()> {
        let finder = Finder::connect(finding, None, Need::Labels, session).await?;
        let (inventory, groups) =
            session.read(finder.survey(survey::for_draining(&finder.cluster))).await?;
        let selected = groups.named(&self.names.all(), self.names.ignore_not_found)?;
        let now = Timestamp::now();
        let (items, tables): (Vec<_>, Vec<_>) =
            selected.iter().map(|group| describe(group, &groups, &inventory, now)).unzip();
        let when_empty = "No such node group.".into();
        session.list(Listing {
            items,
            tables: tables.concat(),
            warnings: [&inventory.warnings[..], &groups.refusals].concat(),
            when_empty,
        })
    }
}

#[derive(Serialize)]
struct Description {
    #[serde(flatten)]
    group: Entry,
    nodes: Vec<NodeEntry>,
    /// Of a drain with no flags.
    blockers: Vec<Notice>,
    warnings: Vec<Notice>,
}

fn describe(
    group: &Group,
    groups: &Groups,
    inventory: &NodeInventory,
    now: Timestamp,
) -> (Description, Vec<Table>) {
    let mut plan = Plan::default();
    Drain::new(Scope::of_groups(&[group], groups), DrainFlags::default())
        .plan(&mut plan, inventory, groups, now);
    let description = Description {
        group: Entry::new(group, &inventory.index),
        nodes: group.nodes.iter().map(|node| NodeEntry::new(node, &inventory.index)).collect(),
        blockers: plan.blockers,
        warnings: plan.warnings,
    };
    let head = [list::table([&description.group], now), nodes(&description.nodes, now)];
    let tables = head.into_iter().chain(plan.overview).chain([verdict(&description)]).collect();
    (description, tables)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeEntry {
    name: String,
    status: String,
    pods: usize,
    instance_type: Option<String>,
    zone: Option<String>,
    kubelet_version: String,
    provider_id: String,
    requested: Usage,
    allocatable: Usage,
    created: Option<Timestamp>,
}

impl NodeEntry {
    fn new(node: &Node, index: &ClusterIndex) -> Self {
        Self {
            name: node.name().into(),
            status: node.status(),
            pods: index.pods_on(node).filter(|pod| !pod.finished).count(),
            instance_type: node.instance_type().map(Into::into),
            zone: node.zone().map(Into::into),
            kubelet_version: node.version.clone(),
            provider_id: node.provider_id.clone(),
            requested: list::requested(node, index),
            allocatable: node.allocatable.clone(),
            created: node.object.meta.creation_timestamp,
        }
    }
}

fn nodes(nodes: &[NodeEntry], now: Timestamp) -> Table {
    let headers = [
        "NODE",
        "STATUS",
        "PODS",
        "TYPE",
        "ZONE",
        "VERSION",
        "CPU",
        "MEMORY",
        "GPUS",
        "AGE",
        "PROVIDER-ID",
    ];
    Table::new(&headers).wide_only("PROVIDER-ID").rows(nodes.iter().map(|node| {
        let identity = [
            node.name.clone(),
            node.status.clone(),
            node.pods.to_string(),
            node.instance_type.clone().unwrap_or_default(),
            node.zone.clone().unwrap_or_default(),
            node.kubelet_version.clone(),
        ];
        let last = [text::age(node.created, now), node.provider_id.clone()];
        identity.into_iter().chain(list::shares(&node.requested, &node.allocatable)).chain(last)
    }))
}

fn verdict(description: &Description) -> Table {
    let lines = |label: &'static str, notice: &Notice| {
        let hint = (!notice.hint.is_empty()).then(|| format!("  Hint: {}", notice.hint));
        [format!("{label}: {notice}")].into_iter().chain(hint).collect_vec()
    };
    let clear = description.blockers.is_empty().then(|| "Nothing would block it.".to_owned());
    let blockers = description.blockers.iter().flat_map(|it| lines("Blocked", it));
    let warnings = description.warnings.iter().flat_map(|it| lines("Warning", it));
    Table::new(&["DRAIN"])
        .rows(clear.into_iter().chain(blockers).chain(warnings).map(|line| [line]))
}
