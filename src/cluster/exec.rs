//! Runs a kubeconfig's exec credential plugin.

use std::io::{self, IsTerminal};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use crate::error::Notice;

/// The `status` of an ExecCredential.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

pub async fn run(plugin: &ExecConfig, cluster: &Cluster) -> Result<Issued> {
    let program =
        plugin.command.as_deref().context("the kubeconfig's exec entry has no command")?;
    // Piped input is ours (`-f -`), so the plugin gets stdin only when that is a terminal.
    let interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let needs_terminal = plugin.interactive_mode == Some(ExecInteractiveMode::Always);
    ensure!(interactive || !needs_terminal, "the credential plugin {program} needs a terminal");

    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if plugin.provide_cluster_info {
        request["spec"]["cluster"] = serde_json::to_value(ExecAuthCluster::try_from(cluster)?)?;
    }
    let variables =
        plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let started = tokio::process::Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let output = match started {
        Ok(child) => child.wait_with_output().await?,
        Err(error) => bail!(
            Notice::new(format!("cannot run the credential plugin {program}: {error}"))
                .hint(plugin.install_hint.as_deref().unwrap_or_default().trim())
        ),
    };
    ensure!(output.status.success(), "the credential plugin {program} failed ({})", output.status);

    #[derive(Deserialize)]
    struct Reply {
        status: Issued,
    }
    // A parser's error could quote the credential.
    let documents =
        crate::yaml::documents(&crate::yaml::decode(&output.stdout)).unwrap_or_default();
    let issued =
        documents.first().and_then(|reply| reply.typed::<Reply>().ok()).map(|reply| reply.status);
    issued
        .filter(|issued| issued.token.is_some() || issued.client_certificate_data.is_some())
        .with_context(|| format!("the credential plugin {program} printed no ExecCredential"))
}
