//! What a deletion could take along unseen, because its kind could not be listed.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::{Plan, Verb};
use teardown::text;

use crate::args::Selection;
use crate::snapshot::{POD_GROUP, Snapshot};

/// The kinds that any job or Ray cluster may own, each with its name for `--delete-unseen`.
const BELONGINGS: [(&str, &str); 8] = [
    ("Secret", "secrets"),
    ("ConfigMap", "configmaps"),
    (POD_GROUP, "podgroups"),
    ("Job", "jobs"),
    ("Deployment", "deployments"),
    ("ReplicaSet", "replicasets"),
    ("StatefulSet", "statefulsets"),
    ("ReplicationController", "replicationcontrollers"),
];

pub fn belonging_parser() -> impl TypedValueParser<Value = String> {
    PossibleValuesParser::new(BELONGINGS.map(|(_, plural)| plural))
}

/// Belongings that could not be listed, and that the user has not given up.
pub(super) struct Unseen {
    plurals: Vec<&'static str>,
    /// Completes "it …".
    pub reason: String,
}

impl Unseen {
    pub fn of(snapshot: &Snapshot, accepted: &[String]) -> Option<Self> {
        let unseen = BELONGINGS.iter().filter(|(kind, _)| snapshot.unseen.contains(*kind));
        let unseen = unseen.map(|(_, plural)| *plural);
        let plurals = unseen.filter(|plural| !accepted.iter().any(|it| it == plural)).collect_vec();
        let (kinds, remedy) = (plurals.join(", "), remedy(&plurals));
        let reason = format!("may own {kinds}, which could not be listed; {remedy}");
        (!plurals.is_empty()).then_some(Self { plurals, reason })
    }

    /// Says what could not be checked. If that keeps a part of a named target, it is a blocker.
    ///
    /// Operators hang such things on their jobs as a matter of course, and hardly anything does on a
    /// pod, a Service or a controller. So those are not kept.
    pub fn report(&self, plan: &mut Plan, selection: &Selection) {
        let plurals = &self.plurals;
        let notice = |consequence: &str| {
            let kinds = plurals.join(", ");
            Notice::new(format!("{kinds} could not be checked for keep marks; {consequence}"))
                .hint(format!("{} to accept that they go with their owners", remedy(plurals)))
        };
        let kept = plan.kept.iter().filter(|kept| kept.reason.ends_with(&self.reason));
        let kept = text::some_of(kept.map(|kept| &kept.subject));
        if kept.is_empty() {
            let deletes = plan.steps().any(|step| step.verb == Verb::DELETE);
            let consequence = "any that a pod, a Service or a controller owns goes with it";
            plan.warnings.extend(deletes.then(|| notice(consequence)));
        } else if !selection.is_by_name() {
            plan.warnings.push(notice(&format!("keeping {kept}")));
        } else if plan.blockers.is_empty() {
            plan.blockers.push(notice(&format!("keeping {kept}")));
        }
    }
}

fn remedy(plurals: &[&str]) -> String {
    format!("pass --delete-unseen={}", plurals.join(","))
}
