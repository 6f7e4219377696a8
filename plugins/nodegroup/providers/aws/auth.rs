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

use super::map_roles::{MapRoles, same_role};
use super::{Aws, KINDS, MANAGED, ROLE_NOTE};
use crate::groups::{GroupId, Groups};
use crate::providers::{Backing, Departure, Notes, Provider};
use crate::survey;
use crate::world::World;

/// The role's entries as they were before EKS could drop them.
const ROWS_NOTE: &str = "aws.auth-rows";

/// Who else needs a role.
enum Need {
    Nobody,
    /// EKS keeps the entry for as long as one of its own groups has the role.
    Managed(GroupId),
    Group(GroupId),
    Unsure(String),
}

impl Need {
    fn of<'a>(
        role: &str,
        staying: impl Iterator<Item = &'a Backing> + Clone,
        gone: &HashSet<&str>,
        world: &World,
    ) -> Self {
        let ours = staying.filter(|it| KINDS.contains(&&*it.id.provider));
        let users =
            ours.clone().filter(|it| it.notes.get(ROLE_NOTE).is_some_and(|it| same_role(it, role)));
        if let Some(user) = users.max_by_key(|it| it.id.provider == MANAGED) {
            return if user.id.provider == MANAGED {
                Self::Managed(user.id.clone())
            } else {
                Self::Group(user.id.clone())
            };
        }
        if let Some(unknown) = ours.clone().find(|it| !it.notes.contains_key(ROLE_NOTE)) {
            return Self::Unsure(format!("group {}", unknown.id));
        }
        let known: HashSet<_> =
            ours.flat_map(|it| &it.state.members).map(|it| it.id.as_str()).collect();
        let instances = world
            .nodes
            .values()
            .filter(|it| it.provider_id.starts_with("aws://") && it.machine().starts_with("i-"));
        let mut strangers =
            instances.filter(|it| !known.contains(it.machine()) && !gone.contains(it.machine()));
        strangers.next().map_or(Self::Nobody, |node| Self::Unsure(format!("node {}", node.name())))
    }

    fn reason(&self) -> Option<String> {
        match self {
            Self::Nobody => None,
            Self::Managed(id) | Self::Group(id) => Some(format!("group {id} uses it too")),
            Self::Unsure(who) => Some(format!("{who} may use it too")),
        }
    }
}

pub async fn plan(
    aws: &Aws,
    departures: &mut [Departure],
    world: &World,
    groups: &Groups,
    wait: bool,
    plan: &mut Plan,
) -> Result<Vec<Step>> {
    let ids = departures.iter().map(|it| it.id.clone()).collect_vec();
    if !ids.iter().any(|id| KINDS.contains(&&*id.provider)) {
        return Ok(Vec::new());
    }
    let Some((map, text)) = read(aws, plan).await? else { return Ok(Vec::new()) };
    let rows = MapRoles::parse(&text)?;
    let staying =
        groups.all.iter().filter(|it| !ids.contains(&it.id)).filter_map(|it| it.backing.as_ref());
    let leaving = groups.all.iter().filter(|it| ids.contains(&it.id));
    let recorded = leaving
        .clone()
        .flat_map(|it| &it.record)
        .flat_map(|it| it.machines.keys().map(String::as_str));
    let gone =
        leaving.flat_map(|it| &it.nodes).map(|node| node.machine()).chain(recorded).collect();

    let mut steps = Vec::new();
    for Departure { id, notes } in
        departures.iter_mut().filter(|it| KINDS.contains(&&*it.id.provider))
    {
        let Some(role) = notes.get(ROLE_NOTE).cloned() else {
            plan.keep(&map, format!("the role of {} is not known", id.name));
            continue;
        };
        let (need, present) =
            (Need::of(&role, staying.clone(), &gone, world), rows.node_rows(&role));
        let subject = Subject::new("RoleMapping", role.rsplit('/').next().unwrap_or(&role));
        let mapping = Mapping {
            aws: aws.clone(),
            map: map.clone(),
            role: role.clone(),
            notes: notes.clone(),
            restore: None,
        };
        if id.provider == MANAGED && matches!(need, Need::Group(_) | Need::Unsure(_)) {
            if !present.is_empty() {
                notes.insert(ROWS_NOTE.into(), json!(present).to_string());
            }
            let Some(saved) = notes.get(ROWS_NOTE) else { continue };
            let why = need.reason().unwrap_or_default();
            let danger = Notice::new(format!(
                "EKS drops role {role} from aws-auth along with {}, although {why}",
                id.name
            ));
            match wait {
                true => plan.warnings.push(danger.hint("it is put back as soon as the group has gone; those nodes may be cut off until then")),
                false => plan.blockers.push(danger.hint("leave --wait on, so that it is put back")),
            }
            let restore = Mapping { restore: Some(serde_json::from_str(saved)?), ..mapping };
            steps.push(
                Step::new(
                    Verb("restore", "restored"),
                    subject,
                    format!("in aws-auth; {why}"),
                    restore,
                )
                .start(Start::Always),
            );
        } else if !present.is_empty() {
            match need.reason().or((!wait).then(|| "until a rerun finds the instances gone".into()))
            {
                Some(reason) => plan.keep(subject, format!("in aws-auth; {reason}")),
                None => {
                    let step = Step::new(
                        Verb("remove", "removed"),
                        subject,
                        "from aws-auth; no other group or node uses it",
                        mapping,
                    );
                    steps.push(step);
                }
            }
        }
    }
    Ok(steps.into_iter().unique_by(|step| (step.verb, step.subject.clone())).collect())
}

/// None if there is nothing that we could edit.
async fn read(aws: &Aws, plan: &mut Plan) -> Result<Option<(Arc<Object>, String)>> {
    let unread =
        |why: &dyn std::fmt::Display| Notice::new(format!("aws-auth is left as it is: {why:#}"));
    let map = match aws
        .cluster
        .get(&Resource::of::<ConfigMap>(), Some("kube-system"), "aws-auth")
        .await
    {
        Err(error) if error.is_forbidden() => {
            plan.warnings.push(unread(&error));
            None
        }
        found => found?,
    };
    let Some(map) = map else { return Ok(None) };
    let text = map_roles_of(&map)?;
    if let Err(error) = MapRoles::parse(&text) {
        plan.warnings.push(unread(&error));
        return Ok(None);
    }
    Ok(Some((map.into(), text)))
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
    /// A drain takes long enough for another group to have taken the role up.
    async fn need_now(&self, context: &Context) -> Result<Need> {
        let world = survey::nodes(context.cluster()).await?.world;
        let inventory = self.aws.survey(&world, &[&self.notes]).await?;
        if let Some(why) = inventory.refusals.into_iter().chain(inventory.unavailable).next() {
            bail!(why);
        }
        Ok(Need::of(&self.role, inventory.groups.iter(), &HashSet::new(), &world))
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
