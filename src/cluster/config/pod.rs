//! The service account of the pod that this process runs in.

use std::path::Path;
use std::{env, fs};

use kube::config::{AuthInfo, Cluster};

const FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn inside_pod() -> bool {
    variable("KUBERNETES_SERVICE_HOST").is_some()
}

pub struct ServiceAccount {
    server: String,
}

impl ServiceAccount {
    pub fn find() -> Option<Self> {
        let (host, port) =
            (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        Path::new(FOLDER)
            .join("token")
            .is_file()
            .then(|| Self { server: format!("https://{host}:{port}") })
    }

    pub fn connection(&self) -> (Cluster, AuthInfo) {
        let cluster = Cluster {
            server: Some(self.server.clone()),
            certificate_authority: Some(format!("{FOLDER}/ca.crt")),
            ..Cluster::default()
        };
        (cluster, AuthInfo { token_file: Some(format!("{FOLDER}/token")), ..AuthInfo::default() })
    }

    pub fn namespace(&self) -> Option<String> {
        let stated = variable("POD_NAMESPACE")
            .or_else(|| fs::read_to_string(format!("{FOLDER}/namespace")).ok())?;
        Some(stated.trim().to_owned()).filter(|namespace| !namespace.is_empty())
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
