//! kubectl's connection flags.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use kube::config::{AuthInfo, Cluster};

use crate::kubectl::Kubectl;
use crate::text::shell_word;

// An empty value is refused: it is usually an unset shell variable, and ignoring it as kubectl does
// would aim the command at the current context.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmpty::new())]
    pub context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmpty::new())]
    pub cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmpty::new())]
    pub user: Option<String>,
    /// The address of the API server
    #[arg(short, long, global = true, value_name = "URL", value_parser = NonEmpty::new())]
    pub server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true, value_parser = NonEmpty::new())]
    pub token: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER", value_parser = NonEmpty::new())]
    pub as_user: Option<String>,
    /// A group to impersonate; repeat it for several
    #[arg(long, global = true, value_name = "GROUP", value_parser = NonEmpty::new())]
    pub as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID", value_parser = NonEmpty::new())]
    pub as_uid: Option<String>,
    /// The certificate authority that signed the server's certificate
    #[arg(long, global = true, value_name = "FILE", value_parser = NonEmpty::new())]
    pub certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, global = true, value_name = "FILE", value_parser = NonEmpty::new())]
    pub client_certificate: Option<String>,
    /// The client certificate's key
    #[arg(long, global = true, value_name = "FILE", value_parser = NonEmpty::new())]
    pub client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmpty::new())]
    pub tls_server_name: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub insecure_skip_tls_verify: Option<bool>,
    /// How long the server may stay silent on one request; 0 means no limit [default: 65s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = seconds_or_duration)]
    pub request_timeout: Option<Duration>,
    /// Do not ask the server to compress its answers
    #[arg(long, global = true)]
    pub disable_compression: bool,
}

impl ConnectionFlags {
    /// Overrides the kubeconfig, clearing what kubectl clears.
    pub(super) fn apply(&self, cluster: &mut Cluster, user: &mut AuthInfo) {
        if self.insecure_skip_tls_verify == Some(true) || self.certificate_authority.is_some() {
            cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify;
            cluster.certificate_authority = self.certificate_authority.clone();
            cluster.certificate_authority_data = None;
        }
        if self.server.is_some() || self.tls_server_name.is_some() {
            cluster.server = self.server.clone().or(cluster.server.take());
            cluster.tls_server_name = self.tls_server_name.clone();
        }
        if self.disable_compression {
            cluster.disable_compression = Some(true);
        }
        if let Some(token) = &self.token {
            (user.token, user.token_file) = (Some(token.as_str().into()), None);
        }
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data) =
                (self.client_certificate.clone(), None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.client_key.clone(), None);
        }
        user.impersonate = self.as_user.clone().or(user.impersonate.take());
        user.impersonate_uid = self.as_uid.clone().or(user.impersonate_uid.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }

    /// A `kubectl config` command for the same file.
    pub(super) fn kubectl_config(&self, command: &str) -> Kubectl {
        let file = self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        Kubectl::new(["config", command]).args(file).connecting_with("")
    }

    /// The flags that aim kubectl at the same cluster as the same user, quoted for the shell. The
    /// context is always named, as the current one may be another by the time a hint is pasted.
    pub(super) fn for_kubectl(&self, context: Option<&String>, server: &str) -> String {
        let path = |path: &Path| std::path::absolute(path).ok()?.to_str().map(str::to_owned);
        let file = |name: &Option<String>| path(name.as_ref()?.as_ref());
        let flags = [
            ("--kubeconfig", self.kubeconfig.as_deref().and_then(path)),
            ("--context", context.cloned()),
            ("--cluster", self.cluster.clone()),
            ("--user", self.user.clone()),
            ("--server", self.server.as_ref().map(|_| server.into())),
            ("--tls-server-name", self.tls_server_name.clone()),
            ("--certificate-authority", file(&self.certificate_authority)),
            ("--client-certificate", file(&self.client_certificate)),
            ("--client-key", file(&self.client_key)),
            ("--as", self.as_user.clone()),
            ("--as-uid", self.as_uid.clone()),
        ];
        let groups = self.as_group.iter().map(|group| ("--as-group", Some(group.clone())));
        let flags = flags.into_iter().chain(groups);
        // With `=`, since a value may begin with a dash.
        let mut words: Vec<_> = flags
            .filter_map(|(flag, value)| Some(format!("{flag}={}", shell_word(&value?))))
            .collect();
        if self.insecure_skip_tls_verify == Some(true) {
            words.push("--insecure-skip-tls-verify".into());
        }
        if self.token.is_some() {
            // The shell refuses the command until the user has set the variable.
            words.push(r#"--token="${TOKEN:?}""#.into());
        }
        words.join(" ")
    }
}

fn seconds_or_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}
