//! Roles and CRDs that another install needs, whatever tool made that.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use teardown::object::{Crd, Key, Object};
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::rbac::{self, Kinds};

pub fn roles(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let others = draft
        .profile
        .bindings
        .iter()
        .filter(|(binding, _)| draft.remains(binding) && !draft.stays(binding));
    let others = others.into_group_map_by(|(_, binding)| &binding.role);
    for role in draft.members().filter(|member| rbac::is_role(member)) {
        let Some(bindings) = others.get(&Key::of(role)) else { continue };
        if let Some(account) = twin(draft, &Key::of(role)) {
            verdicts.keep(role, format!("another install needs it, for {account}"));
        } else {
            let bindings = text::some_of(bindings.iter().map(|(binding, _)| binding));
            verdicts.warn(format!("{bindings} will grant nothing once {role} has gone"), "");
        }
    }
    verdicts
}

/// An account outside the plan that has a role of the add-on's own programs.
fn twin(draft: &Draft, role: &Key) -> Option<Key> {
    let (grants, parts) = (&draft.profile.grants, draft.add_on.parts());
    let own: HashSet<_> =
        parts.filter_map(|part| Some(&draft.profile.pods_of(part)?.account)).collect();
    grants.iter().find(|(account, granted)| granted == role && own.contains(account))?;
    let bindings = draft
        .profile
        .bindings
        .iter()
        .filter(|(it, binding)| binding.role == *role && draft.remains(it));
    let mut accounts = bindings.flat_map(|(_, binding)| binding.accounts());
    accounts
        .find(|it| !own.contains(it) && draft.inventory.get(it).is_some_and(|it| draft.remains(it)))
}

pub fn definitions(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let crds = draft
        .members()
        .filter(|member| member.is::<Crd>() && !member.meta.is_terminating())
        .collect_vec();
    if crds.is_empty() {
        return verdicts;
    }
    let (outsiders, mut watched) = (outsiders(draft), Vec::new());
    let kind_of = |crd: &Object| draft.inventory.catalog().definition(crd)?.resource();
    let kinds = crds.into_iter().filter_map(|crd| Some((crd, kind_of(crd)?))).collect_vec();
    for (crd, kind) in &kinds {
        // A controller only reads some of its kinds.
        let serves = |it: &&Outsider| {
            let mut group = kinds.iter().filter(|(_, other)| other.group == kind.group);
            let is_suspected = !draft.is_named(crd) && it.edits.name(kind);
            it.reads.name(kind)
                && (it.is_twin
                    || is_suspected
                    || group.any(|(_, other)| it.edits.name_status_of(other)))
        };
        if let Some(controller) = outsiders.iter().find(serves) {
            verdicts.keep(crd, format!("{} serves it too", controller.name));
        } else {
            watched.extend(outsiders.iter().filter(|it| it.reads.name(kind)).map(|it| &it.name));
        }
    }
    if !watched.is_empty() {
        let watchers = text::some_of(watched.into_iter().sorted().dedup());
        verdicts
            .warn(format!("its CRDs are watched by {watchers}, which may fail without them"), "");
    }
    verdicts
}

/// A program that goes on running, with one of its roles.
struct Outsider {
    name: String,
    is_twin: bool,
    reads: Kinds,
    edits: Kinds,
}

fn outsiders(draft: &Draft) -> Vec<Outsider> {
    let outsider = |(_, binding): &(&Arc<Object>, rbac::Binding)| {
        // What is gathered into `admin` or `edit` is for people, whichever account has it.
        let role =
            draft.inventory.get(&binding.role).filter(|role| rbac::aggregation(role).is_empty())?;
        let twin = draft.stays(role).then(|| twin(draft, &binding.role)).flatten();
        let running = binding.accounts().find_map(|it| draft.remaining_users(&it).next().cloned());
        let running = running.map(|pod| draft.inventory.top(&pod).object.to_string());
        Some(Outsider {
            is_twin: twin.is_some(),
            name: running.or(twin.map(|account| account.to_string()))?,
            reads: Kinds::allowed(role, &["list", "watch"]),
            edits: Kinds::edited_by(role),
        })
    };
    draft.profile.bindings.iter().filter(|(it, _)| draft.remains(it)).filter_map(outsider).collect()
}
