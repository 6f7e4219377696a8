//! What a plan needs to be allowed, and what follows where it is not.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use itertools::Itertools;

use super::{Plan, StepId};
use crate::cluster::Query;
use crate::error::Notice;
use crate::object::{Object, Resource};
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Right {
    pub verb: &'static str,
    pub resource: Resource,
    pub subresource: Option<&'static str>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Right {
    pub fn new(verb: &'static str, resource: Resource, namespace: Option<&str>) -> Self {
        Self { verb, resource, subresource: None, namespace: namespace.map(Into::into), name: None }
    }

    pub fn on(verb: &'static str, object: &Object) -> Self {
        Self::new(verb, object.resource.clone(), object.namespace()).named(object.name())
    }

    /// Following a query needs `list` alone: without `watch`, a feed polls.
    pub fn to_follow(query: &Query) -> Self {
        Self::new("list", query.resource.clone(), query.namespace.as_deref())
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub fn subresource(self, subresource: Option<&'static str>) -> Self {
        Self { subresource, ..self }
    }
}

/// `delete services in namespace ml`, whatever the name.
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        self.subresource.iter().try_for_each(|subresource| write!(f, "/{subresource}"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))
    }
}

impl Plan {
    pub fn rights(&self) -> HashSet<Right> {
        self.steps().flat_map(|step| step.rights()).collect()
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
    }
}

const ASK: &str = "ask a cluster administrator for that right";

impl super::Step {
    fn rights(&self) -> Vec<Right> {
        let mut rights = self.action.rights();
        rights.extend(self.action.feeds().iter().map(Right::to_follow));
        rights
    }
}
