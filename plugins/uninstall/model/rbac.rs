//! Roles and bindings, of either scope.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{
    AggregationRule, ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef,
    Subject,
};
use kube::core::Selector;
use serde::{Deserialize, Serialize};
use teardown::cluster::Query;
use teardown::object::{Key, Object, Resource};

use super::Inventory;

pub struct Binding {
    pub role: Key,
    subjects: Vec<Subject>,
    namespace: Option<String>,
}

impl Binding {
    pub fn of(object: &Object) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields {
            role_ref: RoleRef,
            subjects: Option<Vec<Subject>>,
        }
        if !is_binding(&object.resource) {
            return None;
        }
        let Fields { role_ref, subjects } = object.parse().ok()?;
        let role = match role_ref.kind.as_str() {
            "Role" => Key::named::<Role>(object.namespace(), &role_ref.name),
            _ => Key::named::<ClusterRole>(None, &role_ref.name),
        };
        let namespace = object.meta.namespace.clone();
        Some(Self { role, subjects: subjects.unwrap_or_default(), namespace })
    }

    pub fn accounts(&self) -> impl Iterator<Item = Key> {
        self.subjects.iter().filter_map(|subject| match subject.kind.as_str() {
            "ServiceAccount" => {
                let namespace = subject.namespace.as_ref().or(self.namespace.as_ref());
                Some(Key::named::<ServiceAccount>(namespace.map(String::as_str), &subject.name))
            }
            "User" => account_of(&subject.name),
            _ => None,
        })
    }

    /// Whether it names no subject but these accounts.
    pub fn is_only_for(&self, holds: impl Fn(&Key) -> bool) -> bool {
        !self.subjects.is_empty() && self.accounts().filter(holds).count() == self.subjects.len()
    }

    /// What every user has is not what lets this one uninstall, so that group does not count.
    pub fn serves(&self, user: &UserInfo) -> bool {
        let name = user.username.as_deref().unwrap_or_default();
        let groups =
            || user.groups.iter().flatten().filter(|group| *group != "system:authenticated");
        let names_user = |subject: &Subject| match subject.kind.as_str() {
            "User" => subject.name == name,
            "Group" => groups().any(|group| *group == subject.name),
            _ => false,
        };
        self.subjects.iter().any(names_user)
            || account_of(name).is_some_and(|own| self.accounts().any(|account| account == own))
    }
}

/// Who the pods of a ServiceAccount are.
pub fn user_of(namespace: &str, account: &str) -> UserInfo {
    let groups = ["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
    let username = Some(format!("system:serviceaccount:{namespace}:{account}"));
    UserInfo { username, groups: Some(groups.into()), ..UserInfo::default() }
}

pub fn account_of(user: &str) -> Option<Key> {
    let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    Some(Key::named::<ServiceAccount>(Some(namespace), name))
}

pub fn is_binding(kind: &Resource) -> bool {
    kind.is::<RoleBinding>() || kind.is::<ClusterRoleBinding>()
}

pub fn is_role(object: &Object) -> bool {
    object.is::<Role>() || object.is::<ClusterRole>()
}

/// Every role and binding in the cluster.
pub fn queries() -> [Query; 4] {
    [
        Query::of::<ClusterRole>(None),
        Query::of::<ClusterRoleBinding>(None),
        Query::of::<Role>(None),
        Query::of::<RoleBinding>(None),
    ]
}

/// Those that were read in full.
pub fn bindings(inventory: &Inventory) -> impl Iterator<Item = (&Arc<Object>, Binding)> {
    let all = inventory.seen::<ClusterRoleBinding>().chain(inventory.seen::<RoleBinding>());
    all.filter_map(|object| Some((object, Binding::of(object)?)))
}

/// The selectors of the roles whose rules an aggregated ClusterRole gathers. None for any other object.
pub fn aggregation(role: &Object) -> Vec<Selector> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields {
        aggregation_rule: AggregationRule,
    }
    let fields = role.is::<ClusterRole>().then(|| role.parse::<Fields>().ok()).flatten();
    let selectors = fields.and_then(|fields| fields.aggregation_rule.cluster_role_selectors);
    selectors.into_iter().flatten().flat_map(Selector::try_from).collect()
}

/// The API groups and resources on which something is allowed. Either may be `*`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Kinds(BTreeSet<(String, String)>);

impl Kinds {
    /// Those on which `role` allows one of `verbs`.
    pub fn allowed(role: &Object, verbs: &[&str]) -> Self {
        #[derive(Deserialize)]
        struct Fields {
            rules: Vec<PolicyRule>,
        }
        let fields = is_role(role).then(|| role.parse::<Fields>().ok()).flatten();
        let fitting = fields.into_iter().flat_map(|fields| fields.rules).filter(|rule| {
            rule.verbs.iter().any(|verb| verb == "*" || verbs.contains(&verb.as_str()))
        });
        let pairs = |rule: PolicyRule| {
            let groups = rule.api_groups.into_iter().flatten();
            groups.cartesian_product(rule.resources.unwrap_or_default())
        };
        Self(fitting.flat_map(pairs).collect())
    }

    pub fn edited_by(role: &Object) -> Self {
        Self::allowed(role, &["update", "patch"])
    }

    pub fn all() -> Self {
        Self([("*".into(), "*".into())].into())
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn shared_with(self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(group, _)| group.as_str()).dedup()
    }

    pub fn cover(&self, kind: &Resource) -> bool {
        self.name(kind) || self.has("*", &kind.plural)
    }

    /// Rights to every group say nothing about what a program does.
    pub fn name(&self, kind: &Resource) -> bool {
        self.has(&kind.group, &kind.plural)
    }

    /// Only a kind's own controller has a use for this.
    pub fn name_status_of(&self, kind: &Resource) -> bool {
        let status = format!("{}/status", kind.plural);
        self.has(&kind.group, &status) || self.has(&kind.group, "*/status")
    }

    fn has(&self, group: &str, resource: &str) -> bool {
        [resource, "*"].iter().any(|it| self.0.contains(&(group.into(), it.to_string())))
    }
}
