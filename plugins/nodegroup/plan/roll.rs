//! Which machines `roll` replaces, and in which order.

use std::collections::HashSet;

use itertools::Itertools;
use kube::core::{Selector, SelectorExt};
use teardown::error::Notice;
use teardown::{Plan, text};

use super::cost::cost;
use super::replace::{Order, Replacement};
use super::victims;
use crate::actions::drain::cordon;
use crate::actions::roll::Batches;
use crate::model::{
    Amount, Backing, DO_NOT_DISRUPT, Drain, DrainOptions, Group, Member, NodeInventory, Scope,
};

pub struct RollOptions {
    pub max_surge: Amount,
    pub selector: Option<Selector>,
    pub outdated: bool,
    pub draining: DrainOptions,
}

impl RollOptions {
    /// After the question, only the machines that were `shown` are replaced.
    pub fn replacement<'a>(
        &self,
        plan: &mut Plan,
        inventory: &NodeInventory,
        group: &'a Group,
        shown: Option<&HashSet<String>>,
    ) -> Option<Replacement<'a>> {
        let Some(backing) = &group.backing else {
            plan.blockers.extend(inventory.groups.no_provider_for(group));
            return None;
        };
        let earlier = group.record_of_roll();
        let mut old = self.in_order(inventory, group, backing);
        match earlier {
            Some(earlier) => old.retain(|member| earlier.old.contains(&member.id)),
            None => self.narrow(plan, group, &mut old),
        }
        old.retain(|member| shown.is_none_or(|shown| shown.contains(&member.id)));
        self.guard(plan, group, &old);

        let replaced = earlier.map_or(0, |earlier| earlier.old.len() - old.len());
        if let Some(earlier) = earlier.filter(|earlier| earlier.command == self.command()) {
            let of = text::count(earlier.old.len(), "machine");
            let news =
                format!("this finishes an earlier roll, which has replaced {replaced} of {of}");
            plan.warnings.push(Notice::new(news));
        }
        let size = earlier.and_then(|it| it.surge.as_ref()).map(|surge| surge.from);
        let later = self.max_surge.at_least_one_of(size.unwrap_or(backing.state.staying().count()));
        // The first new machine shows whether the template works at all.
        let batches = Batches { first: if replaced == 0 { 1 } else { later }, later };
        let (command, orders) = (self.command(), &[Order::LaunchFirst]);
        Some(Replacement { group, backing, old, command, batches, orders, wait: true })
    }

    fn command(&self) -> String {
        let selector =
            self.selector.as_ref().map(|it| format!("-l {}", text::shell_word(&it.to_string())));
        let outdated = self.outdated.then(|| "--outdated".into());
        ["roll".into()].into_iter().chain(selector).chain(outdated).join(" ")
    }

    /// As for shrinking, which takes from every zone in turn. A node whose drain has begun is first.
    fn in_order(&self, inventory: &NodeInventory, group: &Group, backing: &Backing) -> Vec<Member> {
        let scope = Scope::of_groups(&[group], &inventory.groups);
        let drain = Drain::new(inventory, scope, self.draining.clone());
        let is_begun = |id: &str| group.node_of(id).is_some_and(|node| cordon::is_draining(node));
        victims::choose(group, &backing.state, usize::MAX, is_begun, |node| {
            cost(node, inventory, &drain)
        })
    }

    fn narrow(&self, plan: &mut Plan, group: &Group, old: &mut Vec<Member>) {
        if let Some(selector) = &self.selector {
            old.retain(|it| {
                group.node_of(&it.id).is_some_and(|node| selector.matches(node.labels()))
            });
        }
        if self.outdated {
            let unknown =
                text::some_of(old.iter().filter(|it| it.outdated.is_none()).map(|it| &it.id));
            if !unknown.is_empty() {
                let why =
                    format!("{} does not tell whether these are outdated: {unknown}", group.id);
                plan.blockers
                    .push(Notice::new(why).hint("choose the nodes with -l, or roll them all"));
            }
            old.retain(|member| member.outdated == Some(true));
        }
    }

    fn guard(&self, plan: &mut Plan, group: &Group, old: &[Member]) {
        let nodes = old.iter().filter_map(|member| group.node_of(&member.id));
        let names =
            text::some_of(nodes.filter(|node| node.forbids_disruption()).map(|node| node.name()));
        if !names.is_empty() && !self.draining.ignore_do_not_disrupt {
            let why = Notice::new(format!("{DO_NOT_DISRUPT} protects these nodes: {names}"));
            plan.blockers.push(why.hint("leave them out with -l, or pass --ignore-do-not-disrupt"));
        }
    }
}
