//! The plan while guards still work on it: what goes, what stays, and what they have to say.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Node;
use teardown::error::Notice;
use teardown::object::status::node_is_down;
use teardown::object::{Object, Owners, Uid};
use teardown::plan::Plan;

use crate::args::Options;
use crate::guards;
use crate::model::{Footprint, Key, Signature, can_collect, is_custom, is_workload, rbac};
use crate::node_cleanup::Cleanup;
use crate::survey::{Candidate, Origin, Snapshot, World};

/// Objects by their UIDs.
pub type Going = HashMap<Uid, Arc<Object>>;

pub struct Draft<'a> {
    pub snapshot: &'a Snapshot,
    pub world: &'a World,
    pub options: &'a Options,
    pub owners: Owners<'a>,
    pub signature: Signature,
    /// What gets a delete of its own.
    members: BTreeMap<Key, Candidate>,
    kept: BTreeMap<Key, (Arc<Object>, String)>,
    /// Kept objects that must first be released from their owners.
    pub rescued: Vec<Arc<Object>>,
    /// Owners that are deleted without their dependents, each with those that then follow it.
    pub orphaning: HashMap<Uid, Vec<Arc<Object>>>,
    /// What each Namespace still holds when its turn comes.
    contents: HashMap<Uid, Vec<Arc<Object>>>,
    /// Worked out when it is asked for, and forgotten with each change of what goes or stays.
    going: OnceCell<Arc<Going>>,
    footprints: HashMap<Key, Footprint>,
    /// Shared webhook configurations, which lose only the add-on's entries.
    pub trimmed: Vec<Arc<Object>>,
    pub cleanup: Cleanup,
    pub blockers: Vec<Notice>,
    pub warnings: Vec<Notice>,
    pub irreversible: bool,
}

impl<'a> Draft<'a> {
    pub fn new(snapshot: &'a Snapshot, options: &'a Options) -> Self {
        let mut draft = Self {
            snapshot,
            world: &snapshot.world,
            options,
            owners: Owners::new(snapshot.world.all()),
            signature: snapshot.facts.signature.clone(),
            members: BTreeMap::new(),
            kept: BTreeMap::new(),
            rescued: Vec::new(),
            orphaning: HashMap::new(),
            contents: HashMap::new(),
            going: OnceCell::new(),
            footprints: footprints(snapshot),
            trimmed: Vec::new(),
            cleanup: Cleanup::default(),
            blockers: snapshot.blockers.clone(),
            warnings: [snapshot.warnings.clone(), snapshot.world.warnings()].concat(),
            irreversible: false,
        };
        for part in snapshot.parts() {
            match draft.footprints.get(&Key::of(part)) {
                Some(pods) => draft.signature.learn_workload(part, pods),
                None => draft.signature.learn(part),
            }
        }
        draft.learn_agent_roles();
        // Some APIs show one object in two groups.
        for candidate in snapshot.candidates.iter().unique_by(|candidate| candidate.object.uid()) {
            draft.add(candidate.clone());
        }
        draft
    }

    fn learn_agent_roles(&mut self) {
        let agents = self.snapshot.parts().filter(|part| part.is::<DaemonSet>());
        let agents = agents.filter_map(|agent| self.footprint(agent));
        let accounts: HashSet<_> = agents.map(|pods| pods.account.clone()).collect();
        let grants = self.grants().into_iter().filter(|(account, _)| accounts.contains(account));
        let roles: HashSet<_> = grants.map(|(_, role)| role).collect();
        for role in self.snapshot.parts().filter(|part| roles.contains(&Key::of(part))) {
            self.signature.learn_agent_role(role);
        }
    }

    /// It goes, unless something protects it or it has been decided already.
    pub fn add(&mut self, mut candidate: Candidate) {
        let object = candidate.object.clone();
        if self.is_member(&object) || self.is_kept(&object) {
            return;
        }
        self.going.take();
        match guards::protection(self, &object).or(candidate.objection.take()) {
            Some(reason) => self.keep(&object, reason),
            None => drop(self.members.insert(Key::of(&object), candidate)),
        }
    }

    pub fn keep(&mut self, object: &Arc<Object>, reason: impl Into<String>) {
        self.dismiss(object);
        self.kept.entry(Key::of(object)).or_insert((object.clone(), reason.into()));
    }

    /// It needs no delete of its own.
    pub fn dismiss(&mut self, object: &Object) {
        self.going.take();
        self.members.remove(&Key::of(object));
    }

    /// `namespace` goes, and takes `contents` along.
    pub fn empty_out(&mut self, namespace: &Object, contents: Vec<Arc<Object>>) {
        self.going.take();
        self.contents.insert(namespace.uid().clone(), contents);
    }

    pub fn contents_of(&self, namespace: &Object) -> &[Arc<Object>] {
        self.contents.get(namespace.uid()).map_or(&[], Vec::as_slice)
    }

    /// None if it is no workload, or only its metadata was read.
    pub fn footprint(&self, workload: &Object) -> Option<&Footprint> {
        self.footprints.get(&Key::of(workload))
    }

    pub fn block(&mut self, message: impl Into<String>, hint: impl Into<String>) {
        self.blockers.push(Notice::new(message).hint(hint));
    }

    pub fn warn(&mut self, message: impl Into<String>, hint: impl Into<String>) {
        self.warnings.push(Notice::new(message).hint(hint));
    }

    pub fn members(&self) -> impl Iterator<Item = &Candidate> + Clone {
        self.members.values()
    }

    pub fn member(&self, key: &Key) -> Option<&Candidate> {
        self.members.get(key)
    }

    /// A copy, so that the caller may change the draft as it goes through them.
    pub fn members_where(&self, wanted: impl Fn(&Object) -> bool) -> Vec<Arc<Object>> {
        self.members().map(|member| &member.object).filter(|it| wanted(it)).cloned().collect()
    }

    pub fn is_member(&self, object: &Object) -> bool {
        self.members.contains_key(&Key::of(object))
    }

    pub fn is_kept(&self, object: &Object) -> bool {
        self.kept.contains_key(&Key::of(object))
    }

    pub fn kept(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.kept.values().map(|(object, _)| object)
    }

    /// The members, and all that goes along with them.
    pub fn going(&self) -> Arc<Going> {
        self.going.get_or_init(|| self.collect_garbage().into()).clone()
    }

    /// Like [`Self::members_where`], with what goes along.
    pub fn going_where(&self, wanted: impl Fn(&Object) -> bool) -> Vec<Arc<Object>> {
        let going = self.going();
        going
            .values()
            .filter(|it| wanted(it))
            .cloned()
            .sorted_by_cached_key(|it| Key::of(it))
            .collect()
    }

    fn collect_garbage(&self) -> Going {
        let members = self.members().map(|member| &member.object);
        let mut pending = members.chain(self.contents.values().flatten()).collect_vec();
        let mut going: Going = pending.iter().map(|it| (it.uid().clone(), (*it).clone())).collect();
        while let Some(owner) = pending.pop() {
            for &dependent in self.owners.dependents(owner.uid()) {
                let mut owners =
                    dependent.meta.owner_references.iter().map(|it| going.get(&it.uid));
                if owners.all(|owner| owner.is_some_and(|owner| can_collect(owner, dependent)))
                    && !self.is_kept(dependent)
                    && going.insert(dependent.uid().clone(), dependent.clone()).is_none()
                {
                    pending.push(dependent);
                }
            }
        }
        going
    }

    /// Whether the add-on defines or serves the object's kind.
    pub fn is_of_own_kind(&self, object: &Object) -> bool {
        self.signature.owns_group(&object.resource.group) && is_custom(&object.resource)
    }

    /// Whether we remove this finalizer ourselves.
    pub fn releases(&self, finalizer: &str) -> bool {
        self.options.finalizers.removes(finalizer) || self.cleanup.operator.has_abandoned(finalizer)
    }

    pub fn is_down(&self, node: &str) -> bool {
        self.world.get(&Key::named::<Node>(None, node)).is_some_and(|node| node_is_down(node))
    }

    /// The pods of the add-on's long-running workloads, whether those go or stay.
    pub fn own_pods(&self) -> HashSet<&'a Uid> {
        let candidates = self.snapshot.candidates.iter().filter(|it| it.origin != Origin::Hook);
        let workloads = candidates.map(|it| &it.object).filter(|object| is_workload(object));
        let families =
            workloads.flat_map(|it| self.owners.descendants(it.uid()).into_iter().chain([it]));
        families.map(|object| object.uid()).collect()
    }

    /// The accounts that the add-on's bindings give rights to, each with the role.
    pub fn grants(&self) -> Vec<(Key, Key)> {
        let bindings = self.snapshot.parts().filter_map(rbac::Binding::of);
        bindings
            .flat_map(|it| it.accounts().map(|to| (to, it.role.clone())).collect_vec())
            .collect()
    }

    /// The accounts that may edit the add-on's custom resources, and so remove its finalizers.
    pub fn operators(&self) -> HashSet<Key> {
        let edits_own_kinds = |role: &Key| match self.world.get(role) {
            Some(role) => rbac::allowed(role, &["update", "patch"])
                .iter()
                .any(|(group, _)| group == "*" || self.signature.owns_group(group)),
            None => role.name == "cluster-admin",
        };
        let grants = self.grants().into_iter().filter(|(_, role)| edits_own_kinds(role));
        grants.map(|(account, _)| account).collect()
    }

    pub(super) fn report(self, plan: &mut Plan) {
        self.kept.into_values().for_each(|(object, reason)| plan.keep(&object, reason));
        plan.blockers.extend(self.blockers);
        plan.warnings.extend(self.warnings);
        plan.irreversible |= self.irreversible;
    }
}

/// Each workload is parsed once, as many guards ask.
fn footprints(snapshot: &Snapshot) -> HashMap<Key, Footprint> {
    let objects = snapshot.world.all().map(|object| &**object).chain(&snapshot.absent);
    let whole = objects.filter(|object| object.has_body());
    whole.filter_map(|it| Footprint::of(it).map(|pods| (Key::of(it), pods))).collect()
}
