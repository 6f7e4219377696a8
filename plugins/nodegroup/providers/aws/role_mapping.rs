//! The step that takes a role's entries out of aws-auth, or puts them back.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use serde_json::{Value, json};
use teardown::cluster::{Query, Right};
use teardown::object::Object;
use teardown::plan::Effect;
use teardown::run::actions::{Edit, Patch};
use teardown::run::{Action, Context, Outcome};

use super::Aws;
use super::map_roles::MapRoles;
use super::role_user::RoleUser;
use crate::model::{IndexEntry, Notes};
use crate::providers::Provider;

pub fn map_roles_of(map: &Object) -> Result<String> {
    let mut data = map.parse::<ConfigMap>()?.data.unwrap_or_default();
    Ok(data.remove("mapRoles").unwrap_or_default())
}

pub struct RoleMapping {
    pub aws: Aws,
    pub map: Arc<Object>,
    pub role: String,
    pub notes: Notes,
    /// None to remove them.
    pub restore: Option<Vec<Value>>,
}

impl RoleMapping {
    /// A drain takes long enough for another group to have taken the role up.
    async fn current_user(&self, context: &Context) -> Result<RoleUser> {
        let nodes = Query::of::<Node>(None);
        let entries = context.cluster().list_map(&nodes, IndexEntry::digest).await?;
        let index = entries.into_iter().collect();
        let found = self.aws.survey(&index, &[&self.notes]).await?;
        if let Some(why) = found.refusals.into_iter().chain(found.unavailable).next() {
            bail!(why);
        }
        Ok(RoleUser::of(&self.role, found.groups.iter(), &HashSet::new(), &index))
    }
}

#[async_trait]
impl Action for RoleMapping {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::on("patch", &self.map)]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let mut user = RoleUser::Nobody;
        if self.restore.is_none() {
            let look = async {
                user = context.wait(self.current_user(context)).await??;
                Ok(())
            };
            context.await_effect(look).await?;
        }
        if let Some(reason) = user.reason() {
            return Ok(Outcome::Spared(reason));
        }
        let (resource, name) = (&self.map.resource, self.map.name());
        let Some(map) = context.cluster().get(resource, self.map.namespace(), name).await? else {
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
