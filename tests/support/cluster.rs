//! A test's way in: a control plane, a namespace, a user and a home folder.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::Value;

use super::api::Api;
use super::audit::{AuditLog, Request};
use super::command::Command;
use super::control_plane::ControlPlane;
use super::home::{Home, kubeconfig};
use super::objects::node;
use super::relay::{self, Fault, Relay};
use super::tools;
use super::users::User;

static SHARED: LazyLock<Arc<ControlPlane>> = LazyLock::new(start_with_nodes);

fn start_with_nodes() -> Arc<ControlPlane> {
    let plane = ControlPlane::start();
    // Tests leave their pods behind.
    let roomy = |name| {
        node(name)
            .capacity("pods", "100k")
            .capacity("cpu", "100k")
            .capacity("memory", "1Pi")
            .gpus(100_000)
    };
    plane.api.create_all(["node-1", "node-2", "node-3"].map(roomy));
    Arc::new(plane)
}

/// Like the shared cluster, for a group of tests that need something installed which others must not see.
pub struct Prepared(Arc<ControlPlane>);

impl Prepared {
    pub fn by(set_up: impl FnOnce(&Cluster)) -> Self {
        let plane = start_with_nodes();
        set_up(&Cluster::enter(plane.clone(), Tenure::Owned));
        Self(plane)
    }

    /// A new namespace in it. Touch nothing outside that.
    pub fn enter(&self) -> Cluster {
        Cluster::enter(self.0.clone(), Tenure::Shared)
    }
}

static IDLE: Mutex<Vec<Arc<ControlPlane>>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
enum Tenure {
    Shared,
    Borrowed,
    Owned,
}

/// Dereferences to the [`Api`] of the test's namespace.
pub struct Cluster {
    plane: Arc<ControlPlane>,
    tenure: Tenure,
    api: Api,
    admin: User,
    home: Home,
    audit_log: Mutex<AuditLog>,
    audited_users: Mutex<Vec<String>>,
}

impl Cluster {
    /// A new namespace in the cluster that tests share, with `node-1` to `node-3`. Touch nothing outside it.
    pub fn shared() -> Self {
        Self::enter(SHARED.clone(), Tenure::Shared)
    }

    /// A whole cluster, as good as new, with no nodes. The namespace is `apps`.
    pub fn exclusive() -> Self {
        let idle = IDLE.lock().pop();
        let wiped = idle.and_then(|mut plane| {
            let outcome = Arc::get_mut(&mut plane)?.wipe();
            outcome
                .inspect_err(|error| eprintln!("replacing a control plane: {error:#}"))
                .ok()
                .map(|()| plane)
        });
        Self::enter(
            wiped.unwrap_or_else(|| Arc::new(ControlPlane::start_reusable())),
            Tenure::Borrowed,
        )
    }

    /// Like [`Self::exclusive`] on servers of its own, which takes seconds but lets the test stop them.
    pub fn fresh() -> Self {
        Self::enter(Arc::new(ControlPlane::start()), Tenure::Owned)
    }

    fn enter(plane: Arc<ControlPlane>, tenure: Tenure) -> Self {
        let admin = User::next_admin();
        let namespace = if tenure == Tenure::Shared {
            admin.name.replace("admin", "ns")
        } else {
            "apps".into()
        };
        let cluster = Self {
            api: plane.api.create_namespace(&namespace),
            home: Home::new(),
            audit_log: Mutex::new(AuditLog::from_now(plane.audit_log())),
            audited_users: Mutex::new(vec![admin.name.clone()]),
            admin,
            plane,
            tenure,
        };
        cluster.home.write("kubeconfig", cluster.kubeconfig().to_string());
        cluster
    }

    /// A handle to move into a thread or a relay's closure.
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    pub fn port(&self) -> u16 {
        self.plane.port
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Who commands run as: a cluster administrator.
    pub fn admin(&self) -> &User {
        &self.admin
    }

    /// A new user, with no rights until it is [granted](Api::grant) some.
    pub fn tenant(&self) -> User {
        let user = User::next_tenant();
        self.audit_user(&user.name);
        user
    }

    /// The kubeconfig that commands get, as a start for a test's own.
    pub fn kubeconfig(&self) -> Value {
        kubeconfig(self.url(), &self.admin, self.namespace())
    }

    /// Another namespace, whose name is unique even in the shared cluster.
    pub fn extra_namespace(&self, suffix: &str) -> Api {
        self.create_namespace(&format!("{}-{suffix}", self.namespace()))
    }

    /// Applies YAML with kubectl, outside the audit log.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        self.kubectl("apply --server-side --filename -")
            .user(&User::harness())
            .stdin(yaml)
            .succeeds();
    }

    /// `arguments` are split at whitespace; [`Command::arg`] adds one that has some.
    pub fn command(&self, program: impl Into<PathBuf>, arguments: &str) -> Command {
        self.home.command(program, arguments).against(self.url(), &self.admin, self.namespace())
    }

    /// Runs the plugins too, as in `kubectl("tfclean --dry-run")`.
    pub fn kubectl(&self, arguments: &str) -> Command {
        self.command(tools::kubernetes("kubectl"), arguments)
    }

    /// Helm 3 or 4, outside the audit log unless it is given a [user](Command::user).
    pub fn helm(&self, major_version: u8, arguments: &str) -> Command {
        self.command(tools::helm(major_version), arguments).user(&User::harness())
    }

    /// Starts a relay for commands to go [via](Command::via). `decide` may block, and may use an [`Api`].
    pub fn relay(
        &self,
        decide: impl Fn(&relay::Request) -> Fault + Send + Sync + 'static,
    ) -> Relay {
        Relay::start(self.url(), decide)
    }

    /// What this test's users have asked of the API server, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.audit_log.lock().requests_of(&self.audited_users.lock())
    }

    /// The requests that changed something.
    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    pub fn forget_requests(&self) {
        *self.audit_log.lock() = AuditLog::from_now(self.plane.audit_log());
    }

    /// Counts another identity, such as a service account, among this test's users.
    pub fn audit_user(&self, name: &str) {
        self.audited_users.lock().push(name.into());
    }

    /// Makes the garbage collector notice new CRDs now. Left alone, it looks every 30 seconds.
    pub fn restart_controllers(&self) {
        assert!(self.tenure != Tenure::Shared, "other tests use the shared controllers");
        self.plane.stop("kube-controller-manager");
        self.plane.start_controllers().expect("restart the controllers");
    }

    /// Lets a test make a controller's objects itself, which is quicker in bulk.
    #[allow(dead_code, reason = "for the benchmark")]
    pub fn stop_controllers(&self) {
        assert!(self.tenure == Tenure::Owned, "only a fresh cluster's controllers may be stopped");
        self.plane.stop("kube-controller-manager");
        self.plane.stop("kube-scheduler");
    }

    /// The CPU time that the API server has used so far.
    #[allow(dead_code, reason = "for the benchmark")]
    pub fn api_server_cpu(&self) -> std::time::Duration {
        self.plane.cpu_time("kube-apiserver")
    }

    pub fn stop_api_server(&self) {
        assert!(self.tenure == Tenure::Owned, "only a fresh cluster's API server may be stopped");
        self.plane.stop("kube-apiserver");
        self.audit_log.lock().abandon_unanswered(&self.audited_users.lock());
    }

    /// Kills it if it runs, and starts it on the same port.
    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.plane.start_api_server().expect("restart the API server");
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.tenure == Tenure::Borrowed && !std::thread::panicking() {
            IDLE.lock().push(self.plane.clone());
        }
    }
}
