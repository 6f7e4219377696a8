//! The `restore` command of the plugins that write backups.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;

use super::backup::{own_key, shelf};
use super::{ChangeFlags, Listing, Session};
use crate::backup::{self, ClusterId, Contents, Identities, Index, Shelf};
use crate::error::Notice;
use crate::kubectl::Kubectl;
use crate::object::{Key, Object};
use crate::plan::Table;
use crate::restore::{self, Options, Skip};
use crate::run::StepResult;
use crate::{text, ui};

#[derive(clap::Args, Clone)]
pub struct RestoreFlags {
    /// A backup's name or folder [default: the latest of this cluster]
    #[arg(value_name = "BACKUP")]
    backup: Option<PathBuf>,
    /// Show the backups, and restore nothing
    #[arg(long, conflicts_with_all = ["backup", "skip", "identity", "without_secrets", "force_webhooks", "other_cluster"])]
    list: bool,
    /// Where the backups are [default: ~/.local/state/kubectl-teardown/backups]
    #[arg(long, value_name = "DIR")]
    backup_dir: Option<PathBuf>,
    /// A private age or SSH key to decrypt with, beside your own; repeatable
    #[arg(short, long, value_name = "FILE")]
    identity: Vec<PathBuf>,
    /// Leave out what is encrypted, as when its key is lost
    #[arg(long, conflicts_with = "identity")]
    without_secrets: bool,
    /// Leave out a kind or an object; repeatable
    #[arg(long, value_name = "KIND[/NAME]", value_parser = Skip::parse)]
    skip: Vec<Skip>,
    /// Restore webhooks although nothing answers them yet
    #[arg(long)]
    force_webhooks: bool,
    /// Restore a backup that was made of another cluster
    #[arg(long, requires = "backup")]
    other_cluster: bool,
    #[command(flatten)]
    pub change: ChangeFlags,
}

#[derive(Default, Serialize)]
struct Item {
    name: String,
    path: PathBuf,
    time: Option<Timestamp>,
    context: String,
    server: String,
    command: String,
    objects: Option<usize>,
    secrets: Option<usize>,
    edits: Option<usize>,
}

impl Session {
    /// `needs_owner` says why an object of a backup that records no owners must not come back.
    pub async fn restore(
        &mut self,
        flags: &RestoreFlags,
        needs_owner: fn(&Object) -> Option<String>,
    ) -> Result<()> {
        let shelf = shelf(flags.backup_dir.clone(), self.plugin)?;
        if flags.list {
            return self.list_backups(&shelf);
        }
        let identities = self.identities(flags).await?;
        let cluster = self.connect().await?;
        let here = self.read(async { Ok(ClusterId::of(&cluster).await) }).await?;
        let folder = self.find_backup(flags, &shelf, &here)?;
        let contents = Contents::read(&folder, identities.as_ref())
            .and_then(|contents| check_skips(&flags.skip, &contents).map(|()| contents))
            .with_context(|| format!("cannot restore {}", folder.display()))
            .map_err(|error| Notice::of(&error).usage())?;
        let elsewhere = contents
            .origin
            .as_ref()
            .map(|origin| &origin.cluster)
            .filter(|there| !flags.other_cluster && !there.is(&here));
        let overview = table(&[Item::of(&folder).0]);
        let options =
            Options { skip: flags.skip.clone(), force_webhooks: flags.force_webhooks, needs_owner };
        let planner = async || {
            let mut plan =
                restore::plan(&contents, &restore::survey(&cluster, &contents).await?, &options)?;
            plan.overview.push(overview.clone());
            plan.blockers.extend(elsewhere.map(|there| {
                Notice::new(format!(
                    "the backup is of another cluster: {} ({})",
                    there.name(),
                    there.server
                ))
                .hint("pass --other-cluster to restore it here")
            }));
            Ok(plan)
        };
        let result = self.change(&cluster, &flags.change, None, planner).await;
        if self.report.steps.iter().any(|step| step.result == StepResult::Done) {
            backup::close(&folder);
        }
        self.report.backup = Some(folder);
        result
    }

    fn find_backup(
        &self,
        flags: &RestoreFlags,
        shelf: &Shelf,
        here: &ClusterId,
    ) -> Result<PathBuf> {
        let mut list = Kubectl::new([self.plugin, "restore", "--list"]).connecting_with("");
        if flags.backup_dir.is_some() {
            list = list.args(["--backup-dir", &shelf.folder.to_string_lossy()]);
        }
        let Some(given) = &flags.backup else {
            let none =
                Notice::new(format!("{} has no backup of {}", shelf.folder.display(), here.name()));
            return Ok(shelf.latest(here)?.ok_or(none.hint(list))?);
        };
        match [given.clone(), shelf.folder.join(given)].into_iter().find(|folder| folder.is_dir()) {
            Some(folder) => Ok(std::path::absolute(folder)?),
            None if given.exists() => bail!(
                Notice::new(format!("{} is not a folder", given.display()))
                    .hint("name the backup's folder")
                    .usage()
            ),
            None => {
                bail!(Notice::new(format!("there is no backup {}", given.display())).hint(list))
            }
        }
    }

    async fn identities(&mut self, flags: &RestoreFlags) -> Result<Option<Identities>> {
        if flags.without_secrets {
            return Ok(None);
        }
        let own = own_key().filter(|key| key.exists());
        let mut identities = Identities::default();
        for path in flags.identity.iter().chain(&own) {
            let passphrase = async || {
                if !ui::can_ask() {
                    bail!(
                        "{} has a passphrase, and there is no terminal to ask on",
                        path.display()
                    );
                }
                let prompt = format!("Passphrase for {}", path.display());
                Ok(self.stop.unless_stopped(self.ui.ask_unseen(&prompt)).await??.into())
            };
            let added = identities.add(path, passphrase).await;
            added.map_err(|error| {
                if self.stop.cause().is_some() { error } else { Notice::of(&error).usage() }
            })?;
        }
        Ok(Some(identities))
    }

    fn list_backups(&mut self, shelf: &Shelf) -> Result<()> {
        let (items, warnings): (Vec<_>, Vec<_>) =
            shelf.backups()?.iter().map(|folder| Item::of(folder)).unzip();
        let when_empty = format!("No backups in {}.", shelf.folder.display());
        let warnings = warnings.into_iter().flatten().collect();
        self.list(Listing { tables: vec![table(&items)], items, warnings, when_empty })
    }
}

impl Item {
    /// With a warning if its index cannot be read.
    fn of(folder: &Path) -> (Self, Option<Notice>) {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let bare = Self { name, path: folder.into(), ..Self::default() };
        let index = match Index::read(folder) {
            Ok(Some(index)) => index,
            Ok(None) => return (bare, None),
            Err(error) => {
                return (bare, Some(Notice::new(format!("{}: {error}", folder.display()))));
            }
        };
        let objects: HashSet<_> = index.objects.iter().map(|entry| &entry.key).collect();
        let edited: HashSet<_> = index.edits.iter().map(|edit| &edit.key).collect();
        let item = Self {
            time: Some(index.updated),
            objects: Some(objects.len()),
            secrets: Some(objects.iter().filter(|key| key.is::<Secret>()).count()),
            edits: Some(edited.len()),
            context: index.origin.cluster.context.clone(),
            server: index.origin.cluster.server.clone(),
            command: index.origin.command.clone(),
            ..bare
        };
        (item, None)
    }
}

fn table(items: &[Item]) -> Table {
    let now = Timestamp::now();
    let count = |number: Option<usize>| number.map_or("-".into(), |number| number.to_string());
    let rows = items.iter().map(|item| {
        let cluster = [&item.context, &item.server].into_iter().find(|name| !name.is_empty());
        let cluster = cluster.map_or("<unknown>".into(), Clone::clone);
        let [objects, secrets, edits] = [item.objects, item.secrets, item.edits].map(count);
        [
            item.name.clone(),
            text::age(item.time, now),
            cluster,
            objects,
            secrets,
            edits,
            item.command.clone(),
        ]
    });
    Table::new(&["BACKUP", "AGE", "CLUSTER", "OBJECTS", "SECRETS", "EDITED", "COMMAND"]).rows(rows)
}

/// A slip would restore the very thing that was to be left out.
fn check_skips(skips: &[Skip], backup: &Contents) -> Result<()> {
    let saved = backup.objects.iter().map(|stored| Key::of(&stored.object));
    let keys: Vec<_> = saved
        .chain(backup.edits.iter().map(|edit| edit.key.clone()))
        .chain(backup.unopened.clone())
        .collect();
    match skips.iter().find(|skip| !keys.iter().any(|key| skip.matches(key))) {
        Some(skip) => bail!(
            Notice::new(format!("{skip} matches nothing in it"))
                .hint("write the kind and the name as the plan shows them")
        ),
        None => Ok(()),
    }
}
