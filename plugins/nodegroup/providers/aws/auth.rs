//! aws-auth after a deletion: a role goes, as with eksctl, but only if nothing else can be using it.
//! It comes back if EKS drops it from under other nodes.

use std::fmt::Display;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use teardown::cluster::ApiError;
use teardown::error::Notice;
use teardown::object::{Object, Resource};
use teardown::plan::{Start, Subject, Verb};
use teardown::{Plan, Step};

use super::map_roles::MapRoles;
use super::role_mapping::{RoleMapping, map_roles_of};
use super::role_user::RoleUser;
use super::{Aws, MANAGED, ROLE_NOTE, is_ours};
use crate::providers::{CleanUp, Deleted};

/// The role's entries as they were before EKS could drop them.
const ROWS_NOTE: &str = "aws.auth-rows";

struct AwsAuth {
    aws: Aws,
    /// An error where the user may not read it.
    map: Result<Arc<Object>, ApiError>,
}

/// None where the cluster has no aws-auth.
pub async fn read(aws: &Aws) -> Result<Option<Box<dyn CleanUp>>> {
    let maps = Resource::of::<ConfigMap>();
    let map = match aws.cluster.get(&maps, Some("kube-system"), "aws-auth").await {
        Ok(None) => return Ok(None),
        Ok(Some(map)) => Ok(map.into()),
        Err(error) if error.is_forbidden() => Err(error),
        Err(error) => return Err(error.into()),
    };
    Ok(Some(Box::new(AwsAuth { aws: aws.clone(), map })))
}

impl CleanUp for AwsAuth {
    fn plan(&self, plan: &mut Plan, deleted: &mut Deleted) -> Result<Vec<Step>> {
        let mut leave = |why: &dyn Display| {
            plan.warnings.push(Notice::new(format!("aws-auth is left as it is: {why:#}")));
            Ok(Vec::new())
        };
        let map = match &self.map {
            Ok(map) => map,
            Err(error) => return leave(error),
        };
        let text = map_roles_of(map)?;
        let rows = match MapRoles::parse(&text) {
            Ok(rows) => rows,
            Err(error) => return leave(&error),
        };
        let Deleted { inventory, wait, .. } = *deleted;
        let leaving = deleted.groups.iter().map(|(group, _)| *group).collect_vec();
        let backings = inventory.groups.all.iter().filter_map(|group| group.backing.as_ref());
        let staying = backings.filter(|backing| leaving.iter().all(|group| group.id != backing.id));
        let records = leaving.iter().flat_map(|group| &group.record);
        let recorded = records.flat_map(|record| record.machines.keys()).map(String::as_str);
        let machines = leaving.iter().flat_map(|group| &group.nodes).map(|node| node.machine());
        let gone = machines.chain(recorded).collect();

        let mut steps = Vec::new();
        for (group, notes) in deleted.groups.iter_mut().filter(|(group, _)| is_ours(&group.id)) {
            let Some(role) = notes.get(ROLE_NOTE).cloned() else {
                plan.keep(map, format!("the role of {} is not known", group.id.name));
                continue;
            };
            let user = RoleUser::of(&role, staying.clone(), &gone, &inventory.index);
            let (present, why) = (rows.node_rows(&role), user.reason());
            let (aws, map) = (self.aws.clone(), map.clone());
            let mut mapping = RoleMapping { aws, map, role, notes: notes.clone(), restore: None };
            if group.id.provider == MANAGED && user.is_unknown_to_eks() {
                if !present.is_empty() {
                    notes.insert(ROWS_NOTE.into(), json!(present).to_string());
                }
                if let Some(saved) = notes.get(ROWS_NOTE) {
                    mapping.restore = Some(serde_json::from_str(saved)?);
                    let (name, why) = (&group.id.name, why.unwrap_or_default());
                    steps.push(restoration(plan, mapping, name, &why, wait));
                }
            } else if !present.is_empty() && why.is_none() && wait {
                steps.push(removal(mapping));
            } else if !present.is_empty() {
                let why = why.unwrap_or("until a rerun finds the instances gone".into());
                plan.keep(subject(&mapping.role), format!("in aws-auth; {why}"));
            }
        }
        Ok(steps.into_iter().unique_by(|step| (step.verb, step.subject.clone())).collect())
    }
}

fn subject(role: &str) -> Subject {
    Subject::new("RoleMapping", role.rsplit('/').next().unwrap_or(role))
}

fn removal(mapping: RoleMapping) -> Step {
    let reason = "from aws-auth; no other group or node uses it";
    Step::new(Verb("remove", "removed"), subject(&mapping.role), reason, mapping)
}

fn restoration(plan: &mut Plan, mapping: RoleMapping, name: &str, why: &str, wait: bool) -> Step {
    let role = &mapping.role;
    let danger = format!("EKS drops role {role} from aws-auth along with {name}, although {why}");
    if wait {
        let hint =
            "it is put back as soon as the group has gone; those nodes may be cut off until then";
        plan.warnings.push(Notice::new(danger).hint(hint));
    } else {
        plan.blockers.push(Notice::new(danger).hint("leave --wait on, so that it is put back"));
    }
    let (subject, reason) = (subject(role), format!("in aws-auth; {why}"));
    Step::new(Verb("restore", "restored"), subject, reason, mapping).start(Start::Always)
}
