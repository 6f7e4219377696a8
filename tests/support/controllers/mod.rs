//! The real controllers of Karpenter, Cluster API and Flux. The machines that they ask for are simulated.

pub mod capi;
mod fleet;
pub mod flux;
pub mod karpenter;

use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

pub use self::fleet::Fleet;
use super::api::Api;
use super::home::{Home, kubeconfig};
use super::process::Process;
use super::tools;
use super::users::User;

/// A controller and its fleet, both of which run until this is dropped.
pub struct Controller {
    fleet: Arc<Mutex<Fleet>>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
    _process: Process,
    home: Home,
}

impl Controller {
    /// `settle` does, over and over, what a cloud would.
    fn start(process: Process, home: Home, fleet: Fleet, settle: fn(&mut Fleet)) -> Self {
        let fleet = Arc::new(Mutex::new(fleet));
        let ((stop, stopped), shared) = (mpsc::channel(), fleet.clone());
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout)
            {
                // An object may go between a list and a write, and the API server may be restarting.
                _ = catch_unwind(AssertUnwindSafe(|| settle(&mut shared.lock())));
            }
        });
        Self { fleet, thread: Some((stop, thread)), _process: process, home }
    }

    pub fn fleet(&self) -> MutexGuard<'_, Fleet> {
        self.fleet.lock()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
        if thread::panicking() {
            let log = fs::read_to_string(self.home.path().join("log")).unwrap_or_default();
            eprintln!("The controller's last words:\n{}", log.lines().tail(15).join("\n"));
        }
    }
}

/// Only where no route leads anywhere.
pub fn can_run() -> bool {
    fs::read_to_string("/proc/self/net/route").expect("read the routes").lines().count() <= 1
}

fn spawn(
    tool: &str,
    api: &Api,
    home: &Home,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> Process {
    assert!(can_run(), "{tool} listens on every address: use tests/only-loopback");
    let config = home.write("kubeconfig", kubeconfig_of(api));
    let log = File::create(home.path().join("log")).expect("create a log");
    let mut command = Command::new(tools::installed(tool, tool));
    command
        .env_clear()
        .env("KUBECONFIG", config)
        .env("TMPDIR", home.path())
        .current_dir(home.path());
    command.stdin(Stdio::null()).stdout(log.try_clone().expect("share the log")).stderr(log);
    Process::spawn(configure(&mut command))
}

/// For a user whom the audit log leaves out.
fn kubeconfig_of(api: &Api) -> String {
    kubeconfig(api.url(), &User::harness(), "default").to_string()
}

fn install_definitions(api: &Api, tool: &str, folder: &str) {
    let files = fs::read_dir(tools::installed_file(tool, folder)).expect("a folder of definitions");
    for file in files.map(|file| file.expect("a readable folder").path()) {
        let text = fs::read_to_string(file).expect("a readable definition");
        api.install(serde_yaml::from_str::<Value>(&text).expect("a definition"));
    }
}
