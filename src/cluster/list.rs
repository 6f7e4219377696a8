//! Paged lists.

use std::fmt;
use std::sync::Arc;

use futures::future::try_join;
use http::StatusCode;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{ListMeta, Selector};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::coop::consume_budget;

use super::{ApiError, Cluster, Request};
use crate::object::{Malformed, Object, Resource};

/// Twice kubectl's, as pages come one after the other and each costs a round trip.
const PAGE_SIZE: u32 = 1000;

/// How much of the objects a query asks for. Each variant tells more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Detail {
    /// The metadata, of which an inventory keeps only that of objects with an owner.
    OwnedMetadata,
    Metadata,
    /// With `managedFields`, as the body. It is for a digest to read, and no inventory may hold it.
    Authors,
    Whole,
}

/// What to list or watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub resource: Resource,
    /// None for every namespace, and for kinds that have none.
    pub namespace: Option<String>,
    labels: Option<String>,
    fields: Vec<String>,
    pub detail: Detail,
}

impl Query {
    pub fn new(resource: Resource, namespace: Option<&str>) -> Self {
        Self {
            resource,
            namespace: namespace.map(Into::into),
            labels: None,
            fields: Vec::new(),
            detail: Detail::Whole,
        }
    }

    pub fn of<K: k8s_openapi::Resource>(namespace: Option<&str>) -> Self {
        Self::new(Resource::of::<K>(), namespace)
    }

    pub fn labels(self, selector: impl Into<Selector>) -> Self {
        Self { labels: Some(selector.into().to_string()), ..self }
    }

    /// Only objects whose `field` is `value`.
    pub fn field(self, field: &str, value: &str) -> Self {
        self.with_field(field, "=", value)
    }

    pub fn field_not(self, field: &str, value: &str) -> Self {
        self.with_field(field, "!=", value)
    }

    pub fn metadata_only(self) -> Self {
        self.in_detail(Detail::Metadata)
    }

    pub fn in_detail(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    pub fn has_selector(&self) -> bool {
        self.labels.is_some() || !self.fields.is_empty()
    }

    /// Whether its selectors are sure to let through all that those of `other` do.
    pub fn selects_all_of(&self, other: &Self) -> bool {
        !self.has_selector() || (self.labels == other.labels && self.fields == other.fields)
    }

    fn with_field(mut self, field: &str, operator: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.fields.push(format!("{field}{operator}{value}"));
        self
    }

    fn field_selector(&self) -> Option<String> {
        (!self.fields.is_empty()).then(|| self.fields.join(","))
    }

    fn page(&self, continue_token: Option<String>) -> Result<Request, ApiError> {
        let params = ListParams {
            label_selector: self.labels.clone(),
            field_selector: self.field_selector(),
            limit: Some(PAGE_SIZE),
            continue_token,
            ..ListParams::default()
        };
        let requests = self.resource.requests(self.namespace.as_deref());
        Ok(if self.detail < Detail::Whole {
            requests.list_metadata(&params)
        } else {
            requests.list(&params)
        }?)
    }

    pub(super) fn watch(&self, version: &str) -> Result<Request, ApiError> {
        let (label_selector, field_selector) = (self.labels.clone(), self.field_selector());
        let params = WatchParams { label_selector, field_selector, ..WatchParams::default() };
        let requests = self.resource.requests(self.namespace.as_deref());
        Ok(if self.detail < Detail::Whole {
            requests.watch_metadata(&params, version)
        } else {
            requests.watch(&params, version)
        }?)
    }

    pub(super) fn object(&self, json: &RawValue) -> Result<Object, Malformed> {
        let object = Object::new(self.resource.clone(), json.to_owned())?;
        Ok(if self.detail < Detail::Authors { object.without_body() } else { object })
    }
}

/// `pods in namespace ml`.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.resource)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    // Required, so that an answer that is no list is never read as an empty one.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

impl Cluster {
    pub async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ApiError> {
        self.list_map(query, |object| Ok(Some(object.into()))).await
    }

    /// Keeps only what `digest` makes of each object, so a huge list never sits in memory whole.
    pub async fn list_map<T>(
        &self,
        query: &Query,
        digest: impl Fn(Object) -> Result<Option<T>, Malformed>,
    ) -> Result<Vec<T>, ApiError> {
        Ok(self.list_versioned(query, digest).await?.0)
    }

    /// Moves `query` to the version in which its kind is served now. None if discovery confirms
    /// that it is not: a 404 alone proves nothing, as a gateway may have sent it.
    pub(crate) async fn list_wherever_served<T>(
        &self,
        query: &mut Query,
        digest: impl Fn(Object) -> Result<Option<T>, Malformed>,
    ) -> Result<Option<(Vec<T>, String)>, ApiError> {
        loop {
            let error = match self.list_versioned(query, &digest).await {
                Ok(listed) => return Ok(Some(listed)),
                Err(error) => error,
            };
            let Some(resource) = self.relocate(&query.resource, error).await? else {
                return Ok(None);
            };
            query.resource = resource;
        }
    }

    /// Also returns the version to watch from.
    async fn list_versioned<T>(
        &self,
        query: &Query,
        digest: impl Fn(Object) -> Result<Option<T>, Malformed>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let mut restarts = 0;
        loop {
            match self.read_pages(query, &digest).await {
                // The snapshot behind the pages expired. Going on would mix two states.
                Err(error) if error.has_code(StatusCode::GONE) && restarts < 3 => restarts += 1,
                listed => return listed,
            }
        }
    }

    /// The server makes the next page while we digest this one.
    async fn read_pages<T>(
        &self,
        query: &Query,
        digest: impl Fn(Object) -> Result<Option<T>, Malformed>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let mut items = Vec::new();
        let mut body = self.send(query.page(None)?).await?;
        loop {
            let page: Page = serde_json::from_slice(&body)
                .map_err(|_| Malformed(format!("the list of {query}")))?;
            let token = page.metadata.continue_.filter(|token| !token.is_empty());
            let next = async {
                let Some(token) = token else { return Ok(None) };
                self.send(query.page(Some(token))?).await.map(Some)
            };
            let digested = async {
                for json in page.items.unwrap_or_default() {
                    items.extend(digest(query.object(json)?)?);
                    // The connection runs on this thread too.
                    consume_budget().await;
                }
                Ok::<_, ApiError>(())
            };
            match try_join(next, digested).await? {
                (Some(next), ()) => body = next,
                (None, ()) => {
                    return Ok((items, page.metadata.resource_version.unwrap_or_default()));
                }
            }
        }
    }
}
