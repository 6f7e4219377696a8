//! What a plan needs to be allowed, and what follows where it is not.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::{Describe, Lock, Plan, StepId};
use crate::cluster::Right;
use crate::error::Notice;

use crate::text;

impl<A: Describe> Plan<A> {
    pub fn rights(&self) -> HashSet<Right> {
        let to_lock = self.all_locks().into_iter().flat_map(Lock::rights);
        self.steps().flat_map(|step| step.rights()).chain(to_lock).collect()
    }

    /// A missing right is a blocker, unless its step is optional or its item can be left out of a sweep.
    pub fn deny(&mut self, denied: &HashSet<Right>) {
        let mut blocked = BTreeMap::<String, Vec<String>>::new();
        let mut optional = Vec::<(StepId, String)>::new();
        let mut items = HashMap::new();
        for (id, step) in self.graph() {
            for right in step.rights().iter().filter(|right| denied.contains(right)) {
                let cause = format!("you may not {right}");
                match (&step.optional, &step.item) {
                    (Some(consequence), _) => {
                        optional.push((id, format!("{cause}, so {consequence}")))
                    }
                    (None, Some(item)) if self.sweep => {
                        items.entry(item.clone()).or_insert(cause);
                    }
                    _ => blocked.entry(cause).or_default().push(step.subject.to_string()),
                }
            }
        }
        for (cause, subjects) in blocked {
            let message =
                format!("{cause}, which is needed for {}", text::some_of(subjects.iter().unique()));
            self.blockers.push(Notice::new(message).hint(ASK));
        }
        for (cause, names) in
            items.iter().map(|(item, cause)| (cause, item)).into_group_map().into_iter().sorted()
        {
            let message = format!("{cause}; keeping {}", text::some_of(names.iter().sorted()));
            self.warnings.push(Notice::new(message).hint(ASK));
        }
        self.warnings.extend(
            optional.iter().map(|(_, why)| why).unique().map(|why| Notice::new(why).hint(ASK)),
        );
        let of_items = self
            .graph()
            .filter_map(|(id, step)| Some((id, items.get(step.item.as_ref()?)?.clone())));
        for (id, reason) in of_items.collect_vec().into_iter().chain(optional) {
            self.withdraw(id, reason);
        }
        self.drop_denied_locks(denied);
    }

    fn drop_denied_locks(&mut self, denied: &HashSet<Right>) {
        let missing = |lock: &Lock| lock.rights().find(|right| denied.contains(right));
        for right in self.all_locks().into_iter().filter_map(missing).unique().collect_vec() {
            let message =
                format!("you may not {right}, so nothing holds back a second run at the same time");
            self.warnings.push(Notice::new(message).hint(ASK));
        }
        self.locks.retain(|lock| missing(lock).is_none());
        for step in &mut self.steps {
            step.lock.take_if(|lock| missing(lock).is_some());
        }
    }
}

const ASK: &str = "ask a cluster administrator for that right";
