//! etcd, the API server, the controller manager and the scheduler, on loopback.

use std::collections::HashMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

use super::api::Api;
use super::etcd::Etcd;
use super::home::kubeconfig;
use super::kubelet::Kubelet;
use super::net::block_on;
use super::objects::{config_map, object};
use super::process::{Process, temp_dir_in_memory};
use super::rest::Rest;
use super::users::{self, User};
use super::wait::{self, PATIENCE};
use super::wipe::Baseline;
use super::{audit, pki, tools};

/// The controllers' rate limits are lifted, so that a test waits only for the program under test.
const CONTROLLER_FLAGS: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=2000";

pub struct ControlPlane {
    pub port: u16,
    pub api: Api,
    etcd: Etcd,
    baseline: Option<Baseline>,
    _kubelet: Kubelet,
    servers: Mutex<HashMap<&'static str, Process>>,
    dir: TempDir,
}

impl ControlPlane {
    pub fn start() -> Self {
        // Another process can take a port between our choosing it and a server binding it.
        let attempt = |_| Self::try_start();
        Self::try_start().or_else(attempt).or_else(attempt).expect("start a control plane")
    }

    /// One that [`Self::wipe`] can make new again.
    pub fn start_reusable() -> Self {
        let mut plane = Self::start();
        plane.baseline = Some(Baseline::record(&plane.etcd).expect("record the new cluster"));
        plane
    }

    pub fn wipe(&mut self) -> Result<()> {
        self.api.forget_discovery();
        self.baseline.as_mut().context("not a reusable control plane")?.restore(&self.etcd)
    }

    pub fn audit_log(&self) -> PathBuf {
        self.dir.path().join("audit.log")
    }

    pub fn stop(&self, server: &str) {
        self.servers.lock().remove(server);
    }

    pub fn cpu_time(&self, server: &str) -> std::time::Duration {
        let process = self.servers.lock()[server].child.id();
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).expect("the server runs");
        // User and system time, in hundredths of a second.
        let ticks = stat.split(' ').skip(13).take(2).filter_map(|field| field.parse::<u64>().ok());
        std::time::Duration::from_millis(ticks.sum::<u64>() * 10)
    }

    fn try_start() -> Result<Self> {
        let port = free_port();
        let rest = Rest::new(format!("https://127.0.0.1:{port}"), Some(User::harness().token));
        let kubelet = Kubelet::start(rest.clone());
        let plane = Self {
            port,
            api: Api::new(rest, kubelet.port()),
            etcd: Etcd::new(format!("http://127.0.0.1:{}", free_port())),
            baseline: None,
            _kubelet: kubelet,
            servers: Mutex::default(),
            dir: temp_dir_in_memory(),
        };
        plane.write_configuration()?;
        plane.start_etcd()?;
        plane.start_api_server()?;
        plane.spawn("kube-scheduler", CONTROLLER_FLAGS)?;
        plane.api.create(users::admins_binding());
        plane.start_controllers()?;
        for namespace in ["default", "kube-system", "kube-public", "kube-node-lease"] {
            plane.api.within(namespace).wait_for_namespace();
        }
        Ok(plane)
    }

    fn write_configuration(&self) -> Result<()> {
        let (serving, signing) = (pki::server_identity(), pki::new_key());
        let files = [
            ("ca.crt", pki::ca_pem()),
            ("serving.crt", serving.certificate),
            ("serving.key", serving.key),
            ("accounts.key", signing.serialize_pem()),
            ("accounts.pub", signing.public_key_pem()),
            ("tokens.csv", users::token_file()),
            ("audit.json", audit::policy().to_string()),
            ("kubeconfig", kubeconfig(self.api.url(), &User::harness(), "default").to_string()),
        ];
        Ok(files
            .iter()
            .try_for_each(|(name, content)| fs::write(self.dir.path().join(name), content))?)
    }

    fn start_etcd(&self) -> Result<()> {
        let (url, name) = (self.etcd.url(), format!("etcd-{}", fastrand::u64(..)));
        let flags = format!(
            "--name={name} --data-dir=etcd --listen-client-urls={url} --advertise-client-urls={url}
             --listen-peer-urls=http://127.0.0.1:0 --initial-advertise-peer-urls=http://127.0.0.1:0
             --initial-cluster={name}=http://127.0.0.1:0 --max-txn-ops=100000 --max-request-bytes=10000000"
        );
        self.spawn("etcd", &flags)?;
        self.wait_for("etcd", || {
            ensure!(self.etcd.member_name()? == name, "another etcd has the port");
            Ok(())
        })
    }

    /// Service addresses are on loopback too, so a dead webhook or APIService is dialled nowhere else.
    pub fn start_api_server(&self) -> Result<()> {
        let flags = format!(
            "--etcd-servers={} --secure-port={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
             --service-cluster-ip-range=127.96.0.0/16 --endpoint-reconciler-type=none
             --tls-cert-file=serving.crt --tls-private-key-file=serving.key --client-ca-file=ca.crt
             --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged=true
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-account-issuer=https://localhost --kubelet-preferred-address-types=InternalIP
             --disable-admission-plugins=TaintNodesByCondition --http2-max-streams-per-connection=1000
             --audit-policy-file=audit.json --audit-log-path=audit.log --audit-log-maxsize=100000",
            self.etcd.url(),
            self.port,
        );
        self.spawn("kube-apiserver", &flags)?;
        self.wait_for("kube-apiserver", || block_on(self.api.rest().get("/readyz")).map(drop))
    }

    /// Returns once the garbage collector works, which is after it has listed every kind.
    pub fn start_controllers(&self) -> Result<()> {
        // Simulated nodes send no heartbeats.
        let flags = format!(
            "{CONTROLLER_FLAGS} --service-account-private-key-file=accounts.key --root-ca-file=ca.crt
             --node-monitor-grace-period=24h --node-startup-grace-period=24h"
        );
        self.spawn("kube-controller-manager", &flags)?;
        let system = self.api.within("kube-system");
        let owner = object("v1", "ConfigMap", "absent").set("/metadata/uid", json!("absent"));
        system.create(config_map("garbage").owned_by(&owner));
        self.wait_for("kube-controller-manager", || {
            ensure!(!system.exists("ConfigMap", "garbage"), "no garbage is collected");
            Ok(())
        })
    }

    fn spawn(&self, server: &'static str, flags: &str) -> Result<()> {
        let log = File::create(self.log_of(server))?;
        let mut command = Command::new(tools::kubernetes(server));
        command.args(flags.split_whitespace()).env_clear().current_dir(&self.dir);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.servers.lock().insert(server, Process::spawn(&mut command));
        Ok(())
    }

    fn wait_for(&self, server: &str, ready: impl Fn() -> Result<()>) -> Result<()> {
        let outcome = wait::retry(PATIENCE, || {
            match self.servers.lock().get_mut(server).and_then(Process::exit_status) {
                Some(status) => Ok(Err(anyhow!("{status}"))),
                None => ready().map(Ok),
            }
        });
        if let Err(error) = outcome.flatten() {
            let log = fs::read_to_string(self.log_of(server))?;
            bail!("{server} did not start: {error:#}\n{}", log.lines().tail(15).join("\n"));
        }
        Ok(())
    }

    fn log_of(&self, server: &str) -> PathBuf {
        self.dir.path().join(format!("{server}.log"))
    }
}

/// Below the ephemeral range, so that no outgoing connection takes it while its server is down.
pub fn free_port() -> u16 {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(20_000..32_000)).take(1000);
    candidates.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a free port")
}
