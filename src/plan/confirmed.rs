//! Holds a fresh plan to what the user confirmed in an earlier one.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Describe, Plan, Step, Work};
use crate::error::Notice;
use crate::inventory::newcomers;
use crate::text;

impl<A: Describe> Plan<A> {
    /// A step that was not confirmed is spared. One that would take along more than was shown is a blocker.
    pub fn limit_to(&mut self, confirmed: &Self) {
        let needs_consent = |step: &Step<A>| step.changes_something() && !step.is_forecast();
        let key = |step: &Step<A>| (step.verb, step.subject.clone());
        let approved = confirmed.steps().filter(|step| needs_consent(step));
        let approved_keys: HashSet<_> = approved.map(key).collect();
        let current: HashSet<_> = self.steps().map(key).collect();
        for step in &mut self.steps {
            if needs_consent(step) && !approved_keys.contains(&key(step)) {
                // With no item, whatever confirmed step needed this one makes the run incomplete.
                (step.after, step.item, step.lock) = (Vec::new(), None, None);
                step.work = Work::Spare("it was not in the plan that you confirmed");
            }
        }
        for step in
            confirmed.steps().filter(|step| needs_consent(step) && !current.contains(&key(step)))
        {
            let spare = Work::Spare("it went or changed after the plan was shown");
            self.add(Step::doing(step.verb, step.subject.clone(), step.reason.clone(), spare));
        }
        self.block_newcomers(confirmed);
    }

    fn block_newcomers(&mut self, confirmed: &Self) {
        let changes = || confirmed.steps().filter(|step| step.changes_something());
        let taken = changes().flat_map(|step| step.takes()).map(|object| object.uid());
        let shown: HashSet<_> =
            changes().filter_map(|step| step.subject.uid.as_ref()).chain(taken).collect();
        for step in self.steps.iter().filter(|step| step.changes_something()) {
            let unseen = newcomers(&step.takes().iter().collect_vec(), |uid| shown.contains(uid));
            if !unseen.is_empty() {
                let message = format!(
                    "{} would now take along {}, which the plan did not show",
                    step.subject,
                    text::some_of(
                        unseen.iter().sorted_by_key(|object| object.meta.owner().is_some())
                    )
                );
                self.blockers.push(Notice::new(message).hint("run again for a new plan"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use k8s_openapi::api::core::v1::{Pod, Secret};
    use serde_json::json;

    use super::*;
    use crate::object::{Object, Resource};
    use crate::plan::tests::Taking;
    use crate::plan::{Subject, Verb};

    fn blockers_if_it_now_takes(resource: Resource, controller: &str) -> Vec<String> {
        let plan = |takes| {
            let (mut plan, root) = (Plan::default(), Subject::new("Thing", "root"));
            let subject = Subject { uid: Some("root".into()), ..root };
            plan.add(Step::doing(
                Verb::DELETE,
                subject,
                String::new(),
                Work::Action(Taking(takes)),
            ));
            plan
        };
        let owners = json!([{"uid": controller, "controller": true}]);
        let value = json!({"metadata": {"name": "new", "uid": "new", "ownerReferences": owners}});
        let mut fresh = plan(vec![Object::from_value(resource, &value).unwrap().into()]);
        fresh.limit_to(&plan(Vec::new()));
        fresh.blockers.into_iter().map(|blocker| blocker.message).collect()
    }

    #[test]
    fn consent_covers_a_replacement_pod_and_no_other_newcomer() {
        assert!(blockers_if_it_now_takes(Resource::of::<Pod>(), "root").is_empty());
        assert_eq!(
            blockers_if_it_now_takes(Resource::of::<Deployment>(), "stranger"),
            ["Thing root would now take along Deployment new, which the plan did not show"]
        );
        assert_eq!(blockers_if_it_now_takes(Resource::of::<Secret>(), "root").len(), 1);
    }
}
