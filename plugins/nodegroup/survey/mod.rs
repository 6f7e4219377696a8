//! Reads the cluster and its providers. Every command begins here.

pub mod cluster;
mod host;
mod surroundings;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::Expression;
use teardown::cli::Session;
use teardown::cluster::config::{Config, ConnectionFlags, Entries};
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::list;
use teardown::object::marks::JOURNAL;
use teardown::object::{Object, Resource};
use teardown::plan::Lock;
use teardown::run::journal::{Facts, Journal};

use crate::model::{
    ClusterConfig, EksClusterName, Group, Groups, NodeInventory, ProviderInventory, Purpose,
    Record, Reviewers, journal,
};
use crate::providers::{self, CleanUp, ProviderOptions, Providers, Setup};

pub struct SurveyOptions {
    pub group_label: Option<String>,
    pub providers: ProviderOptions,
}

/// The connections to a cluster and its providers. It may read any number of times.
pub struct Surveyor {
    pub cluster: Cluster,
    purpose: Purpose,
    providers: Providers,
    options: SurveyOptions,
}

impl Surveyor {
    pub async fn connect(
        session: &mut Session,
        options: SurveyOptions,
        config: Option<&ClusterConfig>,
        purpose: Purpose,
    ) -> Result<Self> {
        // With a label of their own, users have said what the groups are.
        let labels_only =
            options.group_label.is_some() && matches!(purpose, Purpose::List | Purpose::Drain);
        let mut named = config.map(|config| config.metadata.clone()).unwrap_or_default();
        if cfg!(feature = "aws") && !options.providers.no_cloud && !labels_only {
            take_eks_name(&mut session.flags.connection, &mut named)?;
        }
        let cluster = session.connect().await?;
        let mut providers = Vec::new();
        if !labels_only {
            let setup = Setup { session, cluster: &cluster, named, purpose };
            providers = providers::connect(&options.providers, &setup).await?;
        }
        Ok(Self { cluster, purpose, providers, options })
    }

    pub async fn read(&self) -> Result<NodeInventory> {
        let objects = async {
            match self.purpose {
                Purpose::List => cluster::for_listing(&self.cluster).await,
                Purpose::Undo => cluster::for_undoing(&self.cluster).await,
                _ => Box::pin(cluster::for_draining(&self.cluster)).await,
            }
        };
        let (mut inventory, records) = futures::try_join!(objects, self.records())?;
        let notes = records.iter().map(|record| &record.notes).collect_vec();
        let surveys =
            self.providers.iter().map(|provider| provider.survey(&inventory.index, &notes));
        let mut found = ProviderInventory::default();
        match try_join_all(surveys).await {
            Ok(each) => each.into_iter().for_each(|more| found.absorb(more)),
            Err(error) if self.purpose.needs_provider() => return Err(error),
            Err(why) => bail!(Notice::of(&why).hint("--no-cloud goes by the nodes' labels alone")),
        }
        if !self.purpose.needs_provider() {
            inventory.warnings.extend(found.unavailable.iter().map(|why| Notice {
                message: format!("{why}; going by the nodes' labels"),
                hint: why.hint.clone(),
            }));
        } else if self.options.providers.no_cloud {
            found.unavailable.push(Notice::new("--no-cloud rules out the calls that this needs"));
        }
        let groups =
            Groups::new(&inventory.index, self.options.group_label.as_deref(), found, records);
        Ok(NodeInventory { groups, read_at: Timestamp::now(), ..inventory })
    }

    /// The further reads that are worth making only for the groups that are to change.
    pub async fn reviewers<'a>(&self, groups: &[&'a Group]) -> Result<Reviewers<'a>> {
        let backings = groups.iter().filter_map(|group| group.backing.as_ref());
        let reads = backings.map(|backing| async {
            anyhow::Ok((&backing.id, backing.machines.reviewer(self.purpose).await?))
        });
        Ok(Reviewers(try_join_all(reads).await?.into_iter().collect()))
    }

    pub async fn clean_ups(&self, deleted: &[&Group]) -> Result<Vec<Box<dyn CleanUp>>> {
        let reads = self.providers.iter().map(|provider| provider.clean_up(deleted));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    /// A user who may not read it has taken none.
    pub async fn lease(&self, lock: Lock) -> Result<Option<Object>> {
        match self.cluster.get(&Resource::of::<Lease>(), Some(&lock.namespace), &lock.name).await {
            Err(error) if error.is_forbidden() => Ok(None),
            found => Ok(found?),
        }
    }

    /// What unfinished runs left. A user who may not read journals has written none.
    async fn records(&self) -> Result<Vec<Record>> {
        if matches!(self.purpose, Purpose::List | Purpose::Drain) {
            return Ok(Vec::new());
        }
        let ours = Expression::Equal(JOURNAL.into(), Record::PLUGIN.into());
        let journals = Query::of::<ConfigMap>(Some(journal::NAMESPACE)).labels(ours);
        let found = list(&self.cluster, &journals, |object| Ok(Some(object))).await;
        let found = found.context("cannot look for the journals of unfinished runs")?;
        found.all().into_iter().flatten().map(Journal::facts_in).collect()
    }
}

/// As in eksctl, `--cluster` means the EKS cluster, unless the kubeconfig has a cluster of that name.
fn take_eks_name(connection: &mut ConnectionFlags, named: &mut EksClusterName) -> Result<()> {
    let Some(typed) = &connection.cluster else { return Ok(()) };
    if Config::names(connection, Entries::Clusters)?.contains(typed) {
        return Ok(());
    }
    if let Some(other) = named.name.as_ref().filter(|name| *name != typed) {
        let why = format!("--cluster says {typed}, but the config file says {other}");
        return Err(Notice::new(why).usage());
    }
    named.name = connection.cluster.take();
    Ok(())
}
