//! What a release's delete hooks are allowed to delete. No guard can limit them beyond that.

use itertools::Itertools;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleBinding};
use teardown::cluster::Query;
use teardown::object::{Key, Object, Resource};

use super::draft::Draft;
use crate::model::helm::{Event, Hook};
use crate::model::rbac::{self, Binding, Kinds};

/// The hooks that will run, and may delete one of `kinds` for all that we can see.
pub fn able_to_delete<'a>(draft: &'a Draft, kinds: &[Resource]) -> Vec<&'a Hook> {
    let (add_on, inventory) = (draft.add_on, draft.inventory);
    let (Some(release), false) = (&add_on.release, draft.options.no_hooks) else {
        return Vec::new();
    };
    // A hook's role and binding are often hooks themselves.
    let coming = release.hooks.iter().filter_map(|hook| {
        let (resource, key) = add_on.locate(&hook.manifest.key)?;
        hook.manifest.to_object(resource, &key).ok()
    });
    let coming = coming.collect_vec();
    let coming_bindings = coming.iter().filter_map(Binding::of).collect_vec();
    let bindings =
        draft.profile.bindings.iter().map(|(_, binding)| binding).chain(&coming_bindings);
    let allows = |role: &Object| {
        let deletes = Kinds::allowed(role, &["delete", "deletecollection"]);
        !role.has_body() || kinds.iter().any(|kind| deletes.cover(kind))
    };
    let role_allows = |key: &Key| match coming.iter().find(|object| Key::of(object) == *key) {
        Some(role) => allows(role),
        None => inventory.get(key).is_none_or(|role| allows(role)),
    };
    let lists = [Query::of::<ClusterRoleBinding>(None), Query::of::<RoleBinding>(None)];
    let is_unknown = lists.iter().any(|query| inventory.gap_in(query).is_some());

    let due = Event::ALL.into_iter().flat_map(|event| release.hooks_due(event));
    let able = due.filter(|hook| !hook.programs().is_empty()).filter(|hook| {
        let namespace = hook.manifest.key.namespace.as_ref().unwrap_or(&add_on.namespace);
        let user = rbac::user_of(namespace, &hook.account());
        is_unknown
            || bindings.clone().any(|binding| binding.serves(&user) && role_allows(&binding.role))
    });
    able.unique_by(|hook| &hook.manifest.key).collect()
}
