//! Reads and merges kubeconfig files. kube's loader fails on a missing file, keeps blank values,
//! and quotes the file, tokens included, in its errors.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use kube::config::Kubeconfig;
use serde_json::Value;

use crate::yaml;

#[derive(Default)]
pub struct Loaded {
    pub kubeconfig: Kubeconfig,
    /// Files that `KUBECONFIG` names and that do not exist.
    pub missing: Vec<PathBuf>,
}

impl Loaded {
    /// Whether the user gave no kubeconfig at all. A mistyped path still means "not this pod's cluster".
    pub fn is_absent(&self) -> bool {
        let Kubeconfig { clusters, contexts, auth_infos, .. } = &self.kubeconfig;
        self.missing.is_empty()
            && clusters.is_empty()
            && contexts.is_empty()
            && auth_infos.is_empty()
    }
}

/// One of a kubeconfig's lists.
#[derive(Clone, Copy)]
pub enum Entries {
    Clusters,
    Contexts,
    Users,
}

impl Entries {
    pub(super) fn names(self, config: &Kubeconfig) -> Vec<&String> {
        match self {
            Self::Clusters => config.clusters.iter().map(|entry| &entry.name).collect(),
            Self::Contexts => config.contexts.iter().map(|entry| &entry.name).collect(),
            Self::Users => config.auth_infos.iter().map(|entry| &entry.name).collect(),
        }
    }
}

pub fn load(explicit: Option<&Path>) -> Result<Loaded> {
    let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let paths: Vec<PathBuf> = match (explicit, &listed) {
        (Some(path), _) => vec![path.into()],
        (None, Some(list)) => {
            env::split_paths(list).filter(|path| !path.as_os_str().is_empty()).collect()
        }
        (None, None) => {
            env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect()
        }
    };
    let mut loaded = Loaded::default();
    for path in paths {
        let context = || format!("cannot read the kubeconfig {}", path.display());
        match fs::File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && explicit.is_none() => {
                if listed.is_some() {
                    loaded.missing.push(path);
                }
            }
            file => {
                let next = parse(file.with_context(context)?, &path).with_context(context)?;
                loaded.kubeconfig = loaded.kubeconfig.merge(next).with_context(context)?;
            }
        }
    }
    Ok(loaded)
}

fn parse(file: fs::File, path: &Path) -> Result<Kubeconfig> {
    // Like kubectl, read only the first document.
    let Some(first) = yaml::documents(&yaml::read(file)?)?.into_iter().next() else {
        return Ok(Kubeconfig::default());
    };
    let mut document: Value = first.typed()?;
    drop_blanks(&mut document);
    // kube insists on a context's cluster, which kubectl can take from a flag.
    for entry in document.get_mut("contexts").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::Object(context)) = entry.get_mut("context") {
            context.entry("cluster").or_insert("".into());
        }
    }
    let mut config: Kubeconfig = yaml::typed(&document.to_string())?;
    ensure!(config.kind.as_deref().is_none_or(|kind| kind == "Config"), "its kind is not Config");
    for (what, entries) in
        [("cluster", Entries::Clusters), ("context", Entries::Contexts), ("user", Entries::Users)]
    {
        if let Some(twice) = entries.names(&config).into_iter().duplicates().next() {
            bail!("it defines {what} {twice:?} twice");
        }
    }
    anchor_paths(&mut config, std::path::absolute(path)?.parent().unwrap_or(path));
    Ok(config)
}

/// To kubectl, a blank setting is an absent one.
fn drop_blanks(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_blanks),
        Value::Object(fields) => {
            let may_be_blank = |key: &str| ["name", "value"].contains(&key);
            fields.retain(|key, field| !field.is_null() && (field != "" || may_be_blank(key)));
            fields.values_mut().for_each(drop_blanks);
        }
        _ => {}
    }
}

/// Paths in a kubeconfig are relative to its folder.
fn anchor_paths(config: &mut Kubeconfig, folder: &Path) {
    let clusters = config.clusters.iter_mut().filter_map(|entry| entry.cluster.as_mut());
    let mut paths: Vec<_> =
        clusters.map(|cluster| cluster.certificate_authority.as_mut()).collect();
    for user in config.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut()) {
        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        let command = command.filter(|command| command.contains(MAIN_SEPARATOR));
        paths.extend([
            user.client_certificate.as_mut(),
            user.client_key.as_mut(),
            user.token_file.as_mut(),
            command,
        ]);
    }
    for path in paths.into_iter().flatten() {
        *path = folder.join(&path).to_string_lossy().into_owned();
    }
}
