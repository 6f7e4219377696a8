//! aws-auth after a deletion: a role goes only if nothing else can be using it, and comes back if EKS
//! drops it from under other nodes.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use teardown::error::Notice;
use teardown::object::{Object, Resource};
use teardown::plan::rights::Right;
use teardown::plan::{Plan, Start, Step, Subject, Verb};
use teardown::run::actions::{Edit, Patch};
use teardown::run::{Action, Context, Outcome};

use super::map_roles::MapRoles;
use super::need::RoleUser;
use super::{Aws, KINDS, MANAGED, ROLE_NOTE};
use crate::groups::Groups;
use crate::providers::{DeletedGroup, Notes, Provider};
use crate::survey;
use crate::world::ClusterIndex;

/// The role's entries as they were before EKS could drop them.
const ROWS_NOTE: &str = "aws.auth-rows";

pub async fn plan(
    aws: &Aws,
    deleted: &mut [DeletedGroup],
    index: &ClusterIndex,
    groups: &Groups,
    wait: bool,
    plan: &mut Plan,
) -> Result<Vec<Step>> {
    let ids = deleted.iter().map(|it| it.id.clone()).collect_vec();
    if !ids.iter().any(|id| KINDS.contains(&&*id.provider)) {
        return Ok(Vec::new());
    }
    let Some(map) = read(aws, plan).await? else { return Ok(Vec::new()) };
    let text = map_roles_of(&map)?;
    let rows = match MapRoles::parse(&text) {
        Ok(rows) => rows,
        Err(error) => {
            plan.warnings.push(unread(&error));
            return Ok(Vec::new());
        }
    };
    let (leaving, staying): (Vec<_>, Vec<_>) =
        groups.all.iter().partition(|it| ids.contains(&it.id));
    let staying = staying.iter().filter_map(|it| it.backing.as_ref());
    let recorded = leaving.iter().flat_map(|it| &it.record).flat_map(|it| it.machines.keys());
    let machines = leaving.iter().flat_map(|it| &it.nodes).map(|node| node.machine());
    let gone = machines.chain(recorded.map(String::as_str)).collect();

    let mut steps = Vec::new();
    for deleted_group in deleted.iter_mut().filter(|it| KINDS.contains(&&*it.id.provider)) {
        let Some(role) = deleted_group.notes.get(ROLE_NOTE).cloned() else {
            plan.keep(&map, format!("the role of {} is not known", deleted_group.id.name));
            continue;
        };
        let (need, present) =
            (RoleUser::of(&role, staying.clone(), &gone, index), rows.node_rows(&role));
        let notes = deleted_group.notes.clone();
        let mapping = Mapping { aws: aws.clone(), map: map.clone(), role, notes, restore: None };
        if deleted_group.id.provider == MANAGED
            && matches!(need, RoleUser::Group(_) | RoleUser::Unsure(_))
        {
            if !present.is_empty() {
                deleted_group.notes.insert(ROWS_NOTE.into(), json!(present).to_string());
            }
            steps.extend(mapping.restoration(deleted_group, &need, wait, plan)?);
        } else if !present.is_empty() {
            steps.extend(mapping.removal(&need, wait, plan));
        }
    }
    Ok(steps.into_iter().unique_by(|step| (step.verb, step.subject.clone())).collect())
}

/// None if there is nothing that we could edit.
async fn read(aws: &Aws, plan: &mut Plan) -> Result<Option<Arc<Object>>> {
    match aws.cluster.get(&Resource::of::<ConfigMap>(), Some("kube-system"), "aws-auth").await {
        Err(error) if error.is_forbidden() => {
            plan.warnings.push(unread(&error));
            Ok(None)
        }
        found => Ok(found?.map(Arc::new)),
    }
}

fn unread(why: &dyn std::fmt::Display) -> Notice {
    Notice::new(format!("aws-auth is left as it is: {why:#}"))
}

fn map_roles_of(map: &Object) -> Result<String> {
    Ok(map
        .parse::<ConfigMap>()?
        .data
        .and_then(|mut data| data.remove("mapRoles"))
        .unwrap_or_default())
}

/// Removes a role's entries, or puts them back.
struct Mapping {
    aws: Aws,
    map: Arc<Object>,
    role: String,
    notes: Notes,
    restore: Option<Vec<Value>>,
}

impl Mapping {
    fn subject(&self) -> Subject {
        Subject::new("RoleMapping", self.role.rsplit('/').next().unwrap_or(&self.role))
    }

    fn removal(self, need: &RoleUser, wait: bool, plan: &mut Plan) -> Option<Step> {
        let unawaited = (!wait).then(|| "until a rerun finds the instances gone".into());
        if let Some(reason) = need.reason().or(unawaited) {
            plan.keep(self.subject(), format!("in aws-auth; {reason}"));
            return None;
        }
        let reason = "from aws-auth; no other group or node uses it";
        Some(Step::new(Verb("remove", "removed"), self.subject(), reason, self))
    }

    fn restoration(
        self,
        deleted_group: &DeletedGroup,
        need: &RoleUser,
        wait: bool,
        plan: &mut Plan,
    ) -> Result<Option<Step>> {
        let Some(saved) = deleted_group.notes.get(ROWS_NOTE) else { return Ok(None) };
        let (role, name, why) =
            (&self.role, &deleted_group.id.name, need.reason().unwrap_or_default());
        let danger =
            format!("EKS drops role {role} from aws-auth along with {name}, although {why}");
        if wait {
            let hint = "it is put back as soon as the group has gone; those nodes may be cut off until then";
            plan.warnings.push(Notice::new(danger).hint(hint));
        } else {
            plan.blockers.push(Notice::new(danger).hint("leave --wait on, so that it is put back"));
        }
        let (subject, reason) = (self.subject(), format!("in aws-auth; {why}"));
        let restore = Self { restore: Some(serde_json::from_str(saved)?), ..self };
        Ok(Some(
            Step::new(Verb("restore", "restored"), subject, reason, restore).start(Start::Always),
        ))
    }

    /// A drain takes long enough for another group to have taken the role up.
    async fn need_now(&self, context: &Context) -> Result<RoleUser> {
        let index = survey::nodes(context.cluster()).await?.index;
        let inventory = self.aws.survey(&index, &[&self.notes]).await?;
        if let Some(why) = inventory.refusals.into_iter().chain(inventory.unavailable).next() {
            bail!(why);
        }
        Ok(RoleUser::of(&self.role, inventory.groups.iter(), &HashSet::new(), &index))
    }
}

#[async_trait]
impl Action for Mapping {
    fn rights(&self) -> Vec<Right> {
        vec![Right::on("patch", &self.map)]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if self.restore.is_none()
            && !context.is_rehearsal()
            && let Some(reason) = context.wait(self.need_now(context)).await??.reason()
        {
            return Ok(Outcome::Spared(reason));
        }
        let Some(map) = context
            .cluster()
            .get(&self.map.resource, self.map.namespace(), self.map.name())
            .await?
        else {
            return Ok(Outcome::Spared("aws-auth no longer exists".into()));
        };
        let (role, restore) = (self.role.clone(), self.restore.clone());
        let edit = move |map: &Object| {
            let text = map_roles_of(map)?;
            let rows = MapRoles::parse(&text)?;
            let edited = match (&restore, rows.node_rows(&role).is_empty()) {
                (Some(saved), true) => rows.with(saved)?,
                (None, false) => rows.without(&role)?,
                _ => return Ok(Edit::Unneeded),
            };
            Ok(Edit::Merge(json!({"data": {"mapRoles": edited}})))
        };
        Patch::new(&map.into(), edit).perform(context).await
    }
}
