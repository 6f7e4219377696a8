//! Compute Engine refuses to delete an instance group that a load balancer sends traffic to.

use anyhow::Result;
use google_cloud_gax::paginator::ItemPaginator;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::text;

use super::mig::Mig;
use super::names::MigName;
use crate::providers::Review;

/// For the deletion of `migs`, which are in one project and make up the group `name`.
pub async fn review(name: &str, migs: &[&Mig], review: &mut Review) -> Result<()> {
    let Some(Mig { api, name: MigName { project, .. } }) = migs.first() else { return Ok(()) };
    let is_ours =
        |url: &str| MigName::in_url(url).is_some_and(|it| migs.iter().any(|mig| mig.name == it));
    let users = async {
        let mut scopes = api.backend_services.aggregated_list().set_project(project).by_item();
        let mut users = Vec::new();
        while let Some((_, scope)) = scopes.next().await.transpose()? {
            let using = scope.backend_services.into_iter().filter(|service| {
                service.backends.iter().filter_map(|it| it.group.as_deref()).any(is_ours)
            });
            users.extend(using.filter_map(|service| service.name));
        }
        Ok(users)
    };
    match api.call("backendServices.aggregatedList", users).await {
        Ok(users) if users.is_empty() => {}
        Ok(users) => {
            let users = text::some_of(users.iter().sorted());
            let why =
                format!("{name} is a backend of {users}, so Google would refuse to delete it");
            let hint = "take it out first: gcloud compute backend-services remove-backend";
            review.blockers.push(Notice::new(why).hint(hint));
        }
        Err(failure) if failure.is_forbidden() => review.warnings.push(Notice::new(format!(
            "cannot check whether a load balancer would keep {name} from being deleted: {failure}"
        ))),
        Err(failure) => return Err(failure.into()),
    }
    Ok(())
}
