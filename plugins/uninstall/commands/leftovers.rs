//! `kubectl uninstall leftovers`: only reads.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use teardown::cli::{Listing, Session};
use teardown::plan::{Subject, Table};
use teardown::text;

use crate::plan::leftovers::{Group, find};
use crate::survey::remains;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    add_on: String,
    evidence: String,
    objects: Vec<Subject>,
    command: String,
}

/// With a `namespace`, only the groups that have something in it.
pub async fn run(session: &mut Session, namespace: Option<&str>) -> Result<()> {
    let cluster = session.connect().await?;
    let remains = session.read(remains::read(&cluster)).await?;
    let mut groups = find(&remains);
    groups.retain(|it| {
        namespace.is_none() || it.objects.iter().any(|it| it.namespace() == namespace)
    });
    let found = groups.iter().map(|group| {
        let kinds = group.objects.iter().map(|it| &it.resource.kind).counts().into_iter().sorted();
        let kinds = kinds.map(|(kind, number)| text::count(number, kind)).join(", ");
        [group.add_on.clone(), kinds, group.evidence.clone()]
    });
    let commands = groups.iter().map(|group| [group.add_on.clone(), group.command.to_string()]);
    let tables = vec![
        Table::new(&["ADD-ON", "LEFT", "EVIDENCE"]).rows(found),
        Table::new(&["ADD-ON", "TO REMOVE IT"]).rows(commands),
    ];
    let item = |Group { add_on, evidence, objects, command }| Item {
        add_on,
        evidence,
        objects: objects.iter().map(Subject::from).collect(),
        command: command.into(),
    };
    let (items, warnings) = (groups.into_iter().map(item).collect(), remains.marked.warnings());
    session.list(Listing { items, tables, warnings, when_empty: "No leftovers found.".into() })
}
