//! What a restore does not bring back, said before the question.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Pod, Service, ServiceSpec};

use crate::backup::Contents;
use crate::error::Notice;
use crate::object::status::{has_finished, is_job};
use crate::object::{Data, Object};
use crate::text;

/// `returning` get created. `is_reattached` answers for a claim whose volume has outlived it.
pub fn caveats(
    backup: &Contents,
    returning: &[&Object],
    is_reattached: impl Fn(&Object) -> bool,
) -> Vec<Notice> {
    let some =
        |is: &dyn Fn(&Object) -> bool| text::some_of(returning.iter().filter(|object| is(object)));
    let is_balanced = |object: &Object| {
        object.is::<Service>()
            && object
                .spec::<ServiceSpec>()
                .is_ok_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"))
    };
    let all = [
        (
            "what was running starts afresh",
            some(&|it| (is_job(it) || it.is::<Pod>()) && !has_finished(it)),
        ),
        (
            "the contents of a volume that was deleted do not come back",
            some(&|it| Data::of(it).is_some() && !is_reattached(it)),
        ),
        (
            "a ServiceAccount's token is issued anew, so copies of the old one no longer work",
            some(&Object::is_account_token),
        ),
        ("a load balancer may get another address", some(&is_balanced)),
        (
            "what was cleaned off the hosts does not come back, unless its pods make it again",
            some(&Object::is::<DaemonSet>),
        ),
        ("what could not be saved does not come back", text::some_of(&backup.unsaved)),
        ("what is encrypted is left out", text::some_of(&backup.unopened)),
    ];
    let known = all.into_iter().filter(|(_, objects)| !objects.is_empty());
    let mut caveats: Vec<_> =
        known.map(|(caveat, objects)| Notice::new(format!("{caveat}: {objects}"))).collect();
    if backup.origin.is_none() && !returning.is_empty() {
        caveats.push(Notice::new(
            "release 0.1.0 wrote this backup, so it names no cluster, no owners and no field managers, and holds Secrets only if they were asked for",
        ));
    }
    caveats
}
