//! The connection to a cluster and its providers, from which every command gets its groups.

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
use teardown::cli::Session;
use teardown::cluster::Cluster;
use teardown::error::Notice;

use crate::args::FindingFlags;
use crate::eksctl::{ClusterConfig, EksClusterName};
use crate::groups::Groups;
use crate::journal;
use crate::providers::{self, Provider, ProviderInventory, Setup};
use crate::survey::NodeInventory;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Labels will do, and providers add what they can.
    Labels,
    /// Likewise, but an unfinished run's traces matter.
    Traces,
    Machines,
}

pub struct Finder {
    pub cluster: Cluster,
    pub providers: Vec<Arc<dyn Provider>>,
    group_label: Option<String>,
    no_cloud: bool,
    need: Need,
}

impl Finder {
    pub async fn connect(
        flags: &FindingFlags,
        config: Option<&ClusterConfig>,
        need: Need,
        session: &mut Session,
    ) -> Result<Self> {
        // With a label of their own, users have said what the groups are.
        let labels_only = flags.group_label.is_some() && need == Need::Labels;
        let asks_aws = cfg!(feature = "aws") && !flags.no_cloud && !labels_only;
        let named = EksClusterName::take(&mut session.flags.connection, config, asks_aws)?;
        let cluster = session.connect().await?;
        let essential = need == Need::Machines;
        let setup =
            Setup { session, cluster: &cluster, named, essential, no_cloud: flags.no_cloud };
        let providers = if labels_only {
            Vec::new()
        } else {
            providers::connect(&flags.providers, &setup).await?
        };
        Ok(Self {
            cluster,
            providers,
            group_label: flags.group_label.clone(),
            no_cloud: flags.no_cloud,
            need,
        })
    }

    /// Runs one of the [surveys](crate::survey), and finds the groups in what it saw.
    pub async fn survey(
        &self,
        survey: impl Future<Output = Result<NodeInventory>>,
    ) -> Result<(NodeInventory, Groups)> {
        let records = async {
            if self.need == Need::Labels {
                Ok(Vec::new())
            } else {
                journal::read_all(&self.cluster).await
            }
        };
        let (mut inventory, records) = futures::try_join!(survey, records)?;
        let notes = records.iter().map(|record| &record.notes).collect_vec();
        let surveys =
            self.providers.iter().map(|provider| provider.survey(&inventory.index, &notes));
        let found = try_join_all(surveys).await.map_err(|error| match self.need {
            Need::Machines => error,
            _ => Notice::of(&error).hint("--no-cloud goes by the nodes' labels alone").into(),
        })?;
        let mut found_groups = ProviderInventory::default();
        found.into_iter().for_each(|it| found_groups.absorb(it));
        if self.need != Need::Machines {
            inventory.warnings.extend(found_groups.unavailable.iter().map(|why| Notice {
                message: format!("{why}; going by the nodes' labels"),
                hint: why.hint.clone(),
            }));
        } else if self.no_cloud {
            found_groups
                .unavailable
                .push(Notice::new("--no-cloud rules out the calls that this needs"));
        }
        let groups =
            Groups::new(&inventory.index, self.group_label.as_deref(), found_groups, records);
        Ok((inventory, groups))
    }
}
