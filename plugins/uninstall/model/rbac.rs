//! Roles and bindings, of either scope.

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use serde::Deserialize;
use teardown::object::Object;

use super::Key;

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
        let is_binding = object.is::<RoleBinding>() || object.is::<ClusterRoleBinding>();
        let Fields { role_ref, subjects } = is_binding.then(|| object.parse().ok())??;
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
        let groups = || user.groups.iter().flatten().filter(|it| *it != "system:authenticated");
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

pub fn is_role(object: &Object) -> bool {
    object.is::<Role>() || object.is::<ClusterRole>()
}

/// Each API group and resource on which `role` allows one of `verbs`. Either may be `*`.
pub fn allowed(role: &Object, verbs: &[&str]) -> Vec<(String, String)> {
    #[derive(Deserialize)]
    struct Fields {
        rules: Option<Vec<PolicyRule>>,
    }
    let rules = is_role(role).then(|| role.parse::<Fields>().ok()?.rules).flatten();
    let fitting = rules
        .into_iter()
        .flatten()
        .filter(|rule| rule.verbs.iter().any(|verb| verb == "*" || verbs.contains(&verb.as_str())));
    let pairs = |rule: PolicyRule| {
        itertools::iproduct!(
            rule.api_groups.unwrap_or_default(),
            rule.resources.unwrap_or_default()
        )
    };
    fitting.flat_map(pairs).collect()
}
