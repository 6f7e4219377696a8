//! Compute Engine refuses to delete an instance group that a load balancer sends traffic to.

use anyhow::Result;
use google_cloud_gax::paginator::ItemPaginator;
use itertools::Itertools;
use teardown::text;

use super::api::Failure;
use super::mig::Mig;
use super::names::MigName;
use crate::model::{Purpose, Review};

/// The backend services that use a group, or why the user may not know.
pub struct BackendServices(Result<Vec<String>, Failure>);

impl BackendServices {
    /// `migs` are in one project. Nothing is read unless they are to be deleted.
    pub async fn read(migs: &[&Mig], purpose: Purpose) -> Result<Self> {
        let (Some(Mig { api, name }), Purpose::Delete) = (migs.first(), purpose) else {
            return Ok(Self(Ok(Vec::new())));
        };
        let is_ours = |url: &str| {
            MigName::in_url(url).is_some_and(|name| migs.iter().any(|mig| mig.name == name))
        };
        let users = async {
            let list = api.backend_services.aggregated_list().set_project(&name.project);
            let (mut scopes, mut users) = (list.by_item(), Vec::new());
            while let Some((_, scope)) = scopes.next().await.transpose()? {
                for service in scope.backend_services {
                    let mut groups = service.backends.iter().flat_map(|backend| &backend.group);
                    if groups.any(|url| is_ours(url)) {
                        users.extend(service.name);
                    }
                }
            }
            Ok(users)
        };
        match api.call("backendServices.aggregatedList", users).await {
            Err(failure) if !failure.is_forbidden() => Err(failure.into()),
            users => Ok(Self(users)),
        }
    }

    pub fn review_deletion(&self, name: &str, review: &mut Review) {
        match &self.0 {
            Ok(users) if users.is_empty() => {}
            Ok(users) => {
                let users = text::some_of(users.iter().sorted());
                let why = format!("{name} is a backend of {users}, so Google would refuse to delete it");
                review.block(why, "take it out first: gcloud compute backend-services remove-backend");
            }
            Err(failure) => review.warn(format!(
                "cannot check whether a load balancer would keep {name} from being deleted: {failure}"
            )),
        }
    }
}
