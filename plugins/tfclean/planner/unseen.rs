//! What a deletion could take along unseen, because its kind could not be listed.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::text;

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
    plurals: String,
    /// Completes "it …".
    pub reason: String,
    remedy: String,
}

impl Unseen {
    pub fn of(snapshot: &Snapshot, accepted: &[String]) -> Option<Self> {
        let unseen = BELONGINGS.iter().filter(|(kind, _)| snapshot.unseen.contains(*kind));
        let unseen = unseen.map(|(_, plural)| *plural);
        let unseen = unseen.filter(|plural| !accepted.iter().any(|it| it == plural)).collect_vec();
        (!unseen.is_empty()).then(|| {
            let plurals = unseen.join(", ");
            let remedy = format!("pass --delete-unseen={}", unseen.join(","));
            let reason = format!("may own {plurals}, which could not be listed; {remedy}");
            Self { plurals, reason, remedy }
        })
    }

    /// Names what the plan keeps for this reason, if anything.
    pub fn warning(&self, plan: &Plan) -> Option<Notice> {
        let kept = plan.kept.iter().filter(|kept| kept.reason.ends_with(&self.reason));
        let kept = kept.map(|kept| &kept.subject).collect_vec();
        (!kept.is_empty()).then(|| {
            let (Self { plurals, remedy, .. }, kept) = (self, text::some_of(kept));
            Notice::new(format!("{plurals} could not be checked for keep marks; keeping {kept}"))
                .hint(format!("{remedy} to let them go with their owners, marked or not"))
        })
    }
}
