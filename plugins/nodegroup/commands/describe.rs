//! `kubectl nodegroup describe`.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, Session};
use teardown::error::Notice;
use teardown::object::Usage;
use teardown::plan::Table;
use teardown::{Plan, text};

use super::list::{self, Entry};
use crate::model::{ClusterIndex, DrainOptions, Group, Node, NodeInventory, Purpose, Scope};
use crate::plan::drain;
use crate::plan::select::Selection;
use crate::survey::{SurveyOptions, Surveyor};

pub async fn run(session: &mut Session, survey: SurveyOptions, selection: Selection) -> Result<()> {
    let surveyor = Surveyor::connect(session, survey, None, Purpose::Drain).await?;
    let inventory = session.read(surveyor.read()).await?;
    let selected = inventory.groups.named(&selection.names, selection.ignore_not_found)?;
    let (items, tables): (Vec<_>, Vec<_>) =
        selected.iter().map(|group| describe(group, &inventory)).unzip();
    session.list(Listing {
        items,
        tables: tables.concat(),
        warnings: [&inventory.warnings[..], &inventory.groups.refusals].concat(),
        when_empty: "No such node group.".into(),
    })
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

fn describe(group: &Group, inventory: &NodeInventory) -> (Description, Vec<Table>) {
    let (mut plan, now) = (Plan::default(), inventory.read_at);
    let scope = Scope::of_groups(&[group], &inventory.groups);
    drain::add(
        &mut plan,
        inventory,
        scope,
        DrainOptions { start_first: true, ..DrainOptions::default() },
    );
    let members = group.backing.as_ref().map(|it| it.state.members_by_id()).unwrap_or_default();
    let entry = |node: &Arc<Node>| {
        let outdated = members.get(node.machine()).and_then(|member| member.outdated);
        NodeEntry::new(node, &inventory.index, outdated)
    };
    let description = Description {
        group: Entry::new(group, &inventory.index),
        nodes: group.nodes.iter().map(entry).collect(),
        blockers: plan.blockers,
        warnings: plan.warnings,
    };
    let group = list::table(std::slice::from_ref(&description.group), now);
    let head = [group, nodes(&description.nodes, now)];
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
    /// Whether it differs from its group's template, if its provider tells.
    outdated: Option<bool>,
    provider_id: String,
    requested: Usage,
    allocatable: Usage,
    created: Option<Timestamp>,
}

impl NodeEntry {
    fn new(node: &Node, index: &ClusterIndex, outdated: Option<bool>) -> Self {
        Self {
            name: node.name().into(),
            status: node.status(),
            pods: index.pods_on(node).filter(|pod| !pod.finished).count(),
            instance_type: node.instance_type().map(Into::into),
            zone: node.zone().map(Into::into),
            kubelet_version: node.version.clone(),
            outdated,
            provider_id: node.provider_id.clone(),
            requested: list::requested(node, index),
            allocatable: node.allocatable.clone(),
            created: node.object.meta.creation_timestamp,
        }
    }
}

fn nodes(nodes: &[NodeEntry], now: Timestamp) -> Table {
    let identity = ["NODE", "STATUS", "PODS", "TYPE", "ZONE", "VERSION", "OUTDATED"];
    let headers = [&identity[..], &["CPU", "MEMORY", "GPUS", "AGE", "PROVIDER-ID"]].concat();
    let is_unknown = nodes.iter().all(|node| node.outdated.is_none());
    let table = Table::new(&headers).wide_only("PROVIDER-ID").wide_only_if(is_unknown, "OUTDATED");
    table.rows(nodes.iter().map(|node| {
        let identity = [
            node.name.clone(),
            node.status.clone(),
            node.pods.to_string(),
            node.instance_type.clone().unwrap_or_default(),
            node.zone.clone().unwrap_or_default(),
            node.kubelet_version.clone(),
            node.outdated.map_or("", |outdated| if outdated { "yes" } else { "no" }).into(),
        ];
        let last = [text::age(node.created, now), node.provider_id.clone()];
        identity.into_iter().chain(list::shares(&node.requested, &node.allocatable)).chain(last)
    }))
}

fn verdict(description: &Description) -> Table {
    let mut lines = Vec::new();
    if description.blockers.is_empty() {
        lines.push("Nothing would block it.".to_owned());
    }
    let blockers = description.blockers.iter().map(|notice| ("Blocked", notice));
    let warnings = description.warnings.iter().map(|notice| ("Warning", notice));
    for (label, notice) in blockers.chain(warnings) {
        lines.push(format!("{label}: {notice}"));
        if !notice.hint.is_empty() {
            lines.push(format!("  Hint: {}", notice.hint));
        }
    }
    Table::new(&["DRAIN"]).rows(lines.into_iter().map(|line| [line]))
}
