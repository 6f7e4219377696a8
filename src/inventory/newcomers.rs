//! What has joined a cascade since it was shown.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;

use crate::object::{Data, Object, Uid, marks};

/// Those of `going` that the user has not agreed to lose. Beside what was `shown`, that agreement
/// covers what their controllers make, such as a replacement pod, short of Secrets and data.
pub fn newcomers<'a>(
    going: &[&'a Arc<Object>],
    shown: impl Fn(&Uid) -> bool,
) -> Vec<&'a Arc<Object>> {
    let by_uid: HashMap<_, _> = going.iter().map(|object| (object.uid(), *object)).collect();
    let controller = |object: &'a Object| object.meta.controller().map(|owner| &owner.uid);
    let is_covered = |object: &'a Object| {
        let is_precious =
            object.is::<Secret>() || Data::of(object).is_some_and(|data| data != Data::Ephemeral);
        let above = std::iter::successors(controller(object), |uid| controller(by_uid.get(uid)?));
        // Owner references can form a cycle.
        shown(object.uid()) || (!is_precious && above.take(going.len()).any(&shown))
    };
    let is_new = |object: &&'a Arc<Object>| {
        !object.meta.is_terminating() && (marks::is_kept(&object.meta) || !is_covered(object))
    };
    going.iter().copied().filter(is_new).collect()
}
