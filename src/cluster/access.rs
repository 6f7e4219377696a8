//! Asks the server what the user may do.

use std::collections::HashSet;
use std::fmt;

use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::core::params::PostParams;

use super::{ApiError, Cluster, Query};
use crate::object::{Object, Resource};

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

    /// Following a query needs `list` alone: without `watch`, an informer polls.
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
        let own_namespace =
            if right.resource.is::<Namespace>() { right.name.clone() } else { None };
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
