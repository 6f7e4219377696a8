//! Asks the server what the user may do.

use std::collections::HashSet;

use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::core::params::PostParams;

use super::{ApiError, Cluster};
use crate::object::Resource;
use crate::plan::rights::Right;

/// From this many namespaces on, one question about the whole cluster is worth its round trip.
const MANY_NAMESPACES: usize = 8;

impl Cluster {
    /// Those of `rights` that the user lacks. Each round asks a narrower question about what the
    /// last one left open, so a user with broad rights costs one round of a few reviews.
    pub async fn denied(&self, mut rights: HashSet<Right>) -> Result<HashSet<Right>, ApiError> {
        let widenings: [fn(&Right) -> Right; 3] = [
            |right| Right { namespace: None, name: None, ..right.clone() },
            |right| Right { name: None, ..right.clone() },
            Right::clone,
        ];
        let few = rights.iter().map(|right| &right.namespace).unique().count() < MANY_NAMESPACES;
        let mut refused = HashSet::new();
        for widen in widenings.into_iter().skip(few.into()) {
            let questions = rights
                .iter()
                .map(widen)
                .filter(|question| !refused.contains(question))
                .unique()
                .collect_vec();
            let answers =
                try_join_all(questions.iter().map(|question| self.allows(question))).await?;
            refused.extend(
                questions
                    .into_iter()
                    .zip(answers)
                    .filter(|(_, allowed)| !allowed)
                    .map(|(asked, _)| asked),
            );
            rights.retain(|right| refused.contains(&widen(right)));
        }
        Ok(rights)
    }

    async fn allows(&self, right: &Right) -> Result<bool, ApiError> {
        // A request about a Namespace counts as a request inside it.
        let own_namespace = right
            .name
            .clone()
            .filter(|_| right.resource.is::<k8s_openapi::api::core::v1::Namespace>());
        let attributes = ResourceAttributes {
            verb: Some(right.verb.into()),
            group: Some(right.resource.group.clone()),
            resource: Some(right.resource.plural.clone()),
            subresource: right.subresource.map(Into::into),
            namespace: right.namespace.clone().or(own_namespace),
            name: right.name.clone(),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let body = serde_json::to_vec(&SelfSubjectAccessReview { spec, ..Default::default() })
            .map_err(ApiError::local)?;
        let request = Resource::of::<SelfSubjectAccessReview>()
            .requests(None)
            .create(&PostParams::default(), body)?;
        let review: SelfSubjectAccessReview = self.send_json(request).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
