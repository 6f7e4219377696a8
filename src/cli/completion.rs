//! Tab completion through kubectl, which runs `kubectl_complete-<plugin>` with the words so far.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{self, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Args as _, Command, FromArgMatches, value_parser};
use clap_complete::engine::{self, ArgValueCandidates, CompletionCandidate};
use k8s_openapi::api::core::v1::{Namespace, Node};
use serde::Deserialize;

use super::Plugin;
use crate::cluster::config::{Config, ConnectionFlags, Entries};
use crate::cluster::{Cluster, Query};
use crate::error::Notice;

/// The first argument of a request for candidates.
pub const REQUEST: &str = "__complete";
pub const INSTALL: &str = "completion";
/// A slow cluster must not hang the shell.
const DEADLINE: Duration = Duration::from_secs(3);

pub fn install_command() -> Command {
    let folder = Arg::new("dir").long("dir").value_name("DIR").value_parser(value_parser!(PathBuf));
    Command::new(INSTALL)
        .about("Install tab completion, which needs kubectl's own to be set up")
        .arg(
            folder.help(
                "A folder on PATH to put the script in [default: the one that has this plugin]",
            ),
        )
}

/// Returns the script's path. It finds the plugin by name, so it outlasts upgrades.
pub fn install(plugin: &str, arguments: &ArgMatches) -> Result<PathBuf> {
    let program = format!("kubectl-{plugin}");
    let has_plugin = |folder: &PathBuf| {
        folder.join(&program).with_extension(env::consts::EXE_EXTENSION).is_file()
    };
    let on_path = || env::split_paths(&env::var_os("PATH")?).find(has_plugin);
    let folder = arguments.get_one::<PathBuf>("dir").cloned().or_else(on_path);
    let folder = folder
        .context(Notice::new(format!("{program} is not on PATH")).hint("add its folder to PATH"))?;

    let (extension, script) = if cfg!(windows) {
        ("cmd", format!("@{program} {REQUEST} %*\r\n"))
    } else {
        ("", format!("#!/bin/sh\nexec {program} {REQUEST} \"$@\"\n"))
    };
    let path = folder.join(format!("kubectl_complete-{plugin}")).with_extension(extension);
    let unwritable = |error| {
        Notice::new(format!("cannot write {}: {error}", path.display()))
            .hint("name another folder with --dir")
    };
    // Writing through a link that another tool left here would overwrite its target.
    fs::remove_file(&path).ok();
    fs::write(&path, script).map_err(unwritable)?;
    #[cfg(unix)]
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .map_err(unwritable)?;
    Ok(path)
}

/// One candidate a line, then Cobra's directive. `words` ends with the one being typed.
pub fn answer<Args: Plugin>(command: Command, mut words: Vec<OsString>) -> Vec<String> {
    if words.is_empty() {
        words.push(OsString::new());
    }
    let wants_flag = words.last().is_some_and(|word| word.to_string_lossy().starts_with('-'));
    words.insert(0, Args::NAME.into());
    let last = words.len() - 1;
    let typed = Arc::new(Typed::parse::<Args>(command.clone(), &words[..last]));
    let candidates = engine::complete(
        &mut with_live_names(command, &typed),
        words,
        last,
        env::current_dir().ok().as_deref(),
    );
    let values =
        candidates.unwrap_or_default().into_iter().filter(|candidate| !candidate.is_hide_set());
    let values = values.map(|candidate| candidate.get_value().to_string_lossy().into_owned());
    let mut lines: Vec<_> = values.filter(|value| wants_flag || !value.starts_with('-')).collect();
    // 4: do not offer files. 2: add no space, so that a folder can be continued.
    lines.push(if lines.iter().any(|line| line.ends_with('/')) { ":6" } else { ":4" }.into());
    lines
}

/// Where an argument's values come from.
#[derive(Clone, Copy)]
enum Source {
    Kubeconfig(Entries),
    Namespaces,
    Nodes,
    /// The names that the plugin's own `list` prints.
    Listing,
    Backups,
}

fn with_live_names(command: Command, typed: &Arc<Typed>) -> Command {
    let attach = |arg: Arg| {
        let takes = |name| arg.get_value_names().is_some_and(|names| names == [name]);
        let source = match arg.get_long() {
            Some(long) if long.ends_with("context") => Source::Kubeconfig(Entries::Contexts),
            Some("cluster") => Source::Kubeconfig(Entries::Clusters),
            Some("user") => Source::Kubeconfig(Entries::Users),
            Some("namespace") => Source::Namespaces,
            _ if takes("NODE") => Source::Nodes,
            _ if takes("BACKUP") => Source::Backups,
            _ if arg.is_positional() || arg.get_long() == Some("name") => Source::Listing,
            _ => return arg,
        };
        let typed = typed.clone();
        let names = move || typed.names(source).unwrap_or_default();
        arg.add(ArgValueCandidates::new(move || {
            names().into_iter().map(CompletionCandidate::new).collect()
        }))
    };
    command.mut_args(attach).mut_subcommands(|subcommand| with_live_names(subcommand, typed))
}

/// What the words so far say about where to look.
#[derive(Default)]
struct Typed {
    connection: ConnectionFlags,
    list_arguments: Vec<OsString>,
}

impl Typed {
    fn parse<Args: Plugin>(command: Command, words: &[OsString]) -> Self {
        let Ok(matches) = command.ignore_errors(true).try_get_matches_from(words) else {
            return Self::default();
        };
        let mut list_arguments: Vec<OsString> =
            Args::LIST_FOR_COMPLETION.iter().map(Into::into).collect();
        let forwarded = super::ScopeFlags::augment_args(ConnectionFlags::augment_args(
            Command::new("forwarded"),
        ));
        for flag in forwarded.get_arguments() {
            let long = flag.get_long().unwrap_or_default();
            for value in
                matches.try_get_raw(flag.get_id().as_str()).ok().flatten().into_iter().flatten()
            {
                if flag.get_action().takes_values() {
                    list_arguments
                        .push([format!("--{long}=").as_ref(), value].into_iter().collect());
                } else if value == "true" {
                    list_arguments.push(format!("--{long}").into());
                }
            }
        }
        Self {
            connection: ConnectionFlags::from_arg_matches(&matches).unwrap_or_default(),
            list_arguments,
        }
    }

    fn names(&self, source: Source) -> Result<Vec<String>> {
        match source {
            Source::Kubeconfig(entries) => Config::names(&self.connection, entries),
            Source::Namespaces => self.object_names(Query::of::<Namespace>(None)),
            Source::Nodes => self.object_names(Query::of::<Node>(None)),
            Source::Listing => listed_names(&self.list_arguments),
            Source::Backups => listed_names(&["restore".into(), "--list".into()]),
        }
    }

    fn object_names(&self, query: Query) -> Result<Vec<String>> {
        let names = async {
            let cluster = Cluster::connect(
                Config::load(&self.connection)?,
                "kubectl-teardown",
                1,
                Arc::new(drop),
            )
            .await?;
            Ok(cluster
                .list_map(&query.metadata_only(), |object| Ok(Some(object.meta.name)))
                .await?)
        };
        super::block_on(async { tokio::time::timeout(DEADLINE, names).await? })
    }
}

fn listed_names(arguments: &[OsString]) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Listed {
        items: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        name: String,
    }
    let mut list = process::Command::new(env::current_exe()?);
    list.args(arguments).args(["--output=json", &format!("--timeout={}s", DEADLINE.as_secs())]);
    let listed: Listed = serde_json::from_slice(&list.stdin(Stdio::null()).output()?.stdout)?;
    Ok(listed.items.into_iter().map(|item| item.name).collect())
}
