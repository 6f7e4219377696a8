//! From the backup flags to a run's backup.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use itertools::Itertools;

use crate::backup::{self, Backup, ClusterId, Job, Origin, Recipients, Secrets, Shelf};
use crate::cluster::Right;
use crate::cluster::config::inside_pod;
use crate::error::Notice;
use crate::object::Key;
use crate::plan::Verb;
use crate::run::{Plan, Step};
use crate::text;

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Backup")]
pub struct BackupFlags {
    /// Where to make the backup folder [default: ~/.local/state/kubectl-teardown/backups]
    #[arg(long, value_name = "DIR")]
    backup_dir: Option<PathBuf>,
    /// Delete without a backup
    #[arg(long, conflicts_with_all = ["backup_dir", "backup_secrets", "backup_recipient"])]
    pub no_backup: bool,
    /// Encrypt Secrets to this age or SSH public key, or file of keys; repeatable [default: your own key]
    #[arg(long, value_name = "KEY", conflicts_with = "backup_secrets")]
    backup_recipient: Vec<String>,
    /// Save Secrets in the clear, beside the other objects
    #[arg(long)]
    backup_secrets: bool,
}

/// The backup that a run is going to write.
pub(super) struct Pending {
    folder: Option<PathBuf>,
    plugin: &'static str,
    secrets: Secrets,
}

impl BackupFlags {
    pub fn any_is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Reads the keys, so that a bad one is refused before anything is planned.
    pub(super) fn check(&self, plugin: &'static str) -> Result<Option<Pending>> {
        if self.no_backup {
            return Ok(None);
        }
        let usage = |error: anyhow::Error| Notice::of(&error).usage();
        let secrets = match own_key() {
            _ if self.backup_secrets => Secrets::InTheClear,
            _ if !self.backup_recipient.is_empty() => {
                let recipients =
                    Recipients::parse(&self.backup_recipient).context("--backup-recipient");
                Secrets::Encrypted(recipients.map_err(usage)?)
            }
            Some(key) if key.exists() => {
                Secrets::Encrypted(Recipients::of_key(&key).map_err(usage)?)
            }
            _ if inside_pod() => {
                Secrets::LeftOut("a key that is made here would be lost with the pod".into())
            }
            Some(key) => Secrets::AwaitingKey(key),
            None => Secrets::LeftOut("there is no home folder for a key".into()),
        };
        Ok(Some(Pending { folder: self.backup_dir.clone(), plugin, secrets }))
    }
}

impl Pending {
    /// Before the question, so that a failure can be named. Returns what to say of a new key.
    pub fn make_key(&mut self, plan: &Plan) -> Option<String> {
        confidential(plan).next()?;
        let path = self.secrets.make_key()?;
        Some(format!(
            "Made the key {}. Keep it: a restore needs it for the Secrets.",
            path.display()
        ))
    }

    /// Names what has no key to be encrypted to.
    pub fn warning(&self, plan: &Plan) -> Option<Notice> {
        let Secrets::LeftOut(why) = &self.secrets else { return None };
        Some(
            unrecoverable(confidential(plan), why)?
                .hint("pass --backup-recipient with a public key"),
        )
    }

    /// There is nothing left to do, so a run that did not finish has no more to add to its backup.
    pub fn close_earlier(self, plan: &Plan, cluster: &ClusterId) {
        let shelf = shelf(self.folder, self.plugin).ok();
        if let Some(folder) = shelf.and_then(|shelf| shelf.unfinished(&plan.identity, cluster, &[]))
        {
            backup::close(&folder);
        }
    }

    pub fn open(self, plan: &Plan, cluster: ClusterId) -> Result<Backup> {
        if self.folder.is_none() && inside_pod() {
            return Err(no_place("inside a pod, the backup would be lost with the pod"));
        }
        let makes =
            plan.steps().filter(|step| [Verb::CREATE, Verb::WRITE_JOURNAL].contains(&step.verb));
        let job = Job {
            identity: plan.identity.clone(),
            saves: plan.steps().flat_map(Step::saves).collect(),
            makes: makes.map(|step| step.subject.key()).collect(),
        };
        let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let origin = Origin {
            plugin: self.plugin.into(),
            command: command(self.plugin, arguments),
            cluster,
        };
        Ok(Backup::open(&shelf(self.folder, self.plugin)?, origin, self.secrets, job))
    }
}

fn confidential(plan: &Plan) -> impl Iterator<Item = Key> {
    let saves = plan.steps().flat_map(Step::saves).map(|(_, object)| object);
    saves.filter(|object| backup::is_confidential(object)).map(|object| Key::of(&object))
}

/// What the backup must read whole, and can do without.
pub(super) fn optional_reads(plan: &Plan) -> Vec<(Right, Key)> {
    let saves = plan.steps().flat_map(Step::saves).map(|(_, object)| object);
    let unread = saves.filter(|object| !object.has_body() && backup::is_optional(object));
    unread.map(|object| (Right::on("get", &object), Key::of(&object))).collect()
}

pub(super) fn unreadable(plan: &Plan, denied: &HashSet<Right>) -> Vec<Notice> {
    let refused = optional_reads(plan).into_iter().filter(|(right, _)| denied.contains(right));
    let by_cause =
        refused.map(|(right, key)| (format!("you may not {right}"), key)).into_group_map();
    by_cause
        .into_iter()
        .sorted()
        .filter_map(|(why, keys)| unrecoverable(keys.into_iter(), &why))
        .collect()
}

fn unrecoverable(keys: impl Iterator<Item = Key>, why: &str) -> Option<Notice> {
    let names = text::some_of(keys.unique());
    (!names.is_empty()).then(|| {
        Notice::new(format!("{names} cannot be saved and will be unrecoverable, as {why}"))
    })
}

pub(super) fn shelf(given: Option<PathBuf>, plugin: &'static str) -> Result<Shelf> {
    let default = || {
        let folders = etcetera::choose_base_strategy().ok()?;
        Some(
            folders
                .state_dir()
                .unwrap_or_else(|| folders.data_dir())
                .join("kubectl-teardown")
                .join("backups"),
        )
    };
    let folder =
        given.or_else(default).ok_or_else(|| no_place("there is no home folder for the backup"))?;
    Ok(Shelf { folder: std::path::absolute(folder)?, plugin })
}

fn no_place(why: &str) -> anyhow::Error {
    Notice::new(why).hint("pass --backup-dir with a lasting folder, or --no-backup").usage()
}

/// Apart from the backups, so that those can be handed on.
pub(super) fn own_key() -> Option<PathBuf> {
    let folders = etcetera::choose_base_strategy().ok()?;
    Some(folders.config_dir().join("kubectl-teardown").join("backup.key"))
}

/// The command line, without the values that may hold a credential.
fn command(plugin: &str, arguments: impl Iterator<Item = String>) -> String {
    const PRIVATE: [&str; 5] =
        ["--token", "--cleanup-env", "--cleanup-command", "--backup-recipient", "--server"];
    let mut hides_next = false;
    let shown = arguments.map(|word| {
        let flag = word.split('=').next().unwrap_or_default();
        let is_hidden =
            std::mem::replace(&mut hides_next, PRIVATE.contains(&&*word) || word == "-s");
        match word.split_once("://") {
            _ if is_hidden => "…".into(),
            _ if PRIVATE.contains(&flag) && !hides_next => format!("{flag}=…"),
            Some((scheme, rest)) => {
                let address = rest.split(['?', '#']).next().unwrap_or_default();
                text::shell_word(&format!(
                    "{scheme}://{}",
                    address.rsplit('@').next().unwrap_or_default()
                ))
            }
            None => text::shell_word(&word),
        }
    });
    ["kubectl".into(), plugin.into()].into_iter().chain(shown).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recorded_command_holds_no_credential() {
        let typed =
            "-f https://me:pw@host/a.yaml?key=pw --token pw --token=pw --cleanup-env A=pw -n ml";
        assert_eq!(
            command("uninstall", typed.split(' ').map(Into::into)),
            "kubectl uninstall -f https://host/a.yaml --token … --token=… --cleanup-env … -n ml"
        );
    }
}
