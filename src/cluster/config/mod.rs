//! Finds the cluster, user and namespace that kubectl would pick, or fails. It never guesses.

mod files;
mod flags;
mod pod;

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig};

pub use self::files::Entries;
pub use self::flags::ConnectionFlags;
use self::pod::ServiceAccount;
pub use self::pod::inside_pod;
use crate::error::Notice;
use crate::text;

/// Everything needed to connect, with the flags applied.
pub struct Config {
    /// None with `--server` alone, and for a pod's service account.
    pub context: Option<String>,
    /// With no trailing slash and no credentials, so it is safe to show.
    pub server: String,
    pub namespace: String,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub request_timeout: Option<Duration>,
    /// What aims a command in a hint at this cluster. It holds no credential.
    pub kubectl_flags: String,
}

impl Config {
    pub fn load(flags: &ConnectionFlags) -> Result<Self> {
        let loaded =
            files::load(flags.kubeconfig.as_deref()).and_then(|file| Self::resolve(file, flags));
        loaded.map_err(|error| Notice::of(&error).usage())
    }

    /// The names that the kubeconfig defines.
    pub fn names(flags: &ConnectionFlags, entries: Entries) -> Result<Vec<String>> {
        let loaded =
            files::load(flags.kubeconfig.as_deref()).map_err(|error| Notice::of(&error).usage())?;
        Ok(entries.names(&loaded.kubeconfig).into_iter().cloned().collect())
    }

    fn resolve(loaded: files::Loaded, flags: &ConnectionFlags) -> Result<Self> {
        let file = &loaded.kubeconfig;
        let name = flags.context.as_ref().or(file.current_context.as_ref());
        let contexts = file.contexts.iter().map(|entry| (&entry.name, &entry.context));
        let context: Context = pick("context", name, contexts, flags)?;

        let cluster_name =
            flags.cluster.as_ref().or(Some(&context.cluster).filter(|name| !name.is_empty()));
        let clusters = file.clusters.iter().map(|entry| (&entry.name, &entry.cluster));
        let mut cluster = pick("cluster", cluster_name, clusters, flags)?;

        let users = file.auth_infos.iter().map(|entry| (&entry.name, &entry.auth_info));
        let mut user = pick("user", flags.user.as_ref().or(context.user.as_ref()), users, flags)?;

        let account = ServiceAccount::find();
        if cluster.server.is_none() && flags.server.is_none() {
            match &account {
                Some(account) if loaded.is_absent() => (cluster, user) = account.connection(),
                _ => return Err(no_server(&loaded, name, flags).into()),
            }
        }
        flags.apply(&mut cluster, &mut user);
        let groups_or_uid =
            user.impersonate_groups.iter().flatten().next().or(user.impersonate_uid.as_ref());
        ensure!(
            user.impersonate.is_some() || groups_or_uid.is_none(),
            "--as-group and --as-uid need --as"
        );

        let server = server_url(cluster.server.as_deref().unwrap_or_default())?;
        Ok(Self {
            context: name.cloned(),
            kubectl_flags: flags.for_kubectl(name, &server),
            server,
            namespace: context
                .namespace
                .or_else(|| account?.namespace())
                .unwrap_or("default".into()),
            request_timeout: flags.request_timeout,
            cluster,
            user,
        })
    }

    /// Credentials go only to such a server.
    pub fn is_encrypted(&self) -> bool {
        self.server.starts_with("https://")
    }
}

fn pick<'a, T: Clone + Default + 'a>(
    what: &str,
    name: Option<&String>,
    entries: impl Iterator<Item = (&'a String, &'a Option<T>)> + Clone,
    flags: &ConnectionFlags,
) -> Result<T> {
    let Some(name) = name else { return Ok(T::default()) };
    if let Some((_, entry)) = entries.clone().find(|(known, _)| *known == name) {
        return Ok(entry.clone().unwrap_or_default());
    }
    let hint = match text::nearest(name, entries.map(|(known, _)| known.as_str())) {
        Some(nearest) => format!("did you mean {nearest:?}?"),
        None => format!("to list them: {}", flags.kubectl_config(&format!("get-{what}s"))),
    };
    bail!(Notice::new(format!("the kubeconfig has no {what} {name:?}")).hint(hint))
}

fn no_server(loaded: &files::Loaded, context: Option<&String>, flags: &ConnectionFlags) -> Notice {
    let Kubeconfig { contexts, .. } = &loaded.kubeconfig;
    match (context, &loaded.missing[..]) {
        (Some(context), _) => Notice::new(format!("context {context:?} names no server")),
        (None, missing @ [_, ..]) if contexts.is_empty() => {
            let paths = text::some_of(missing.iter().map(|path| path.display()));
            Notice::new(format!("KUBECONFIG names {paths}, which does not exist"))
        }
        (None, _) if contexts.is_empty() => Notice::new("no kubeconfig names a cluster")
            .hint("set KUBECONFIG, or pass --kubeconfig or --server"),
        (None, _) => Notice::new("the kubeconfig has no current context").hint(format!(
            "pass --context with one of these: {}",
            flags.kubectl_config("get-contexts")
        )),
    }
}

fn server_url(server: &str) -> Result<String> {
    let invalid = || anyhow!("the server's address should look like https://HOST:PORT");
    let full = if server.contains("://") { server.to_owned() } else { format!("http://{server}") };
    let uri: http::Uri = full.parse().map_err(|_| invalid())?;
    let scheme =
        uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme)).ok_or_else(invalid)?;
    let host = uri
        .authority()
        .and_then(|authority| authority.as_str().rsplit('@').next())
        .ok_or_else(invalid)?;
    Ok(format!("{scheme}://{host}{}", uri.path().trim_end_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_keeps_its_path_and_loses_its_password() {
        assert_eq!(
            server_url("https://me:pw@host:6443/k8s/c-1/").unwrap(),
            "https://host:6443/k8s/c-1"
        );
        assert_eq!(server_url("localhost:8001").unwrap(), "http://localhost:8001");
        assert!(server_url("ftp://host").is_err());
    }
}
