//! Roles and bindings, of either scope.

use itertools::Itertools;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use serde::Deserialize;
use teardown::object::{Key, Object, Resource};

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

pub fn account_of(user: &str) -> Option<Key> {
    let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    Some(Key::named::<ServiceAccount>(Some(namespace), name))
}

pub fn is_binding(kind: &Resource) -> bool {
    kind.is::<RoleBinding>() || kind.is::<ClusterRoleBinding>()
}

/// Each API group and resource on which `role` allows one of `verbs`. Either may be `*`.
pub fn allowed(role: &Object, verbs: &[&str]) -> Vec<(String, String)> {
    #[derive(Deserialize)]
    struct Fields {
        rules: Vec<PolicyRule>,
    }
    if !role.is::<Role>() && !role.is::<ClusterRole>() {
        return Vec::new();
    }
    let rules = role.parse::<Fields>().into_iter().flat_map(|fields| fields.rules);
    let fitting = rules
        .filter(|rule| rule.verbs.iter().any(|verb| verb == "*" || verbs.contains(&verb.as_str())));
    let pairs = |rule: PolicyRule| {
        let groups = rule.api_groups.into_iter().flatten();
        groups.cartesian_product(rule.resources.unwrap_or_default())
    };
    fitting.flat_map(pairs).collect()
}
