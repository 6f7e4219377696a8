//! Node cleanup with real containers. Each node is a kubelet and a containerd in private namespaces.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;

use super::fixtures::*;
use crate::support::api::has_condition;
use crate::support::home::kubeconfig;
use crate::support::objects::*;
use crate::support::process::{Process, temp_dir};
use crate::support::users::User;
use crate::support::{Cluster, tools, wait};

const IMAGE: &str = "localhost/busybox:test";
const UNINSTALL: &str = "-f addon.yaml --yes --node-cleanup daemonset/agent --cleanup-env CLEAN=true \
                         --pause-image localhost/cannot-be-pulled:1";

/// Those that were not there before the first node started.
static NEW_CGROUP_PARENTS: LazyLock<Vec<PathBuf>> =
    LazyLock::new(|| cgroup_parents().into_iter().filter(|parent| !parent.exists()).collect());

struct RealNode {
    namespaces: Process,
    _relay: Process,
    folder: TempDir,
}

impl RealNode {
    fn start(cluster: &Cluster, name: &str) -> Self {
        assert!(rustix::process::geteuid().is_root(), "a real kubelet needs root");
        LazyLock::force(&NEW_CGROUP_PARENTS);
        let (folder, port) = (temp_dir(), cluster.port().to_string());
        let config = kubeconfig(cluster.url(), &User::harness(), "default");
        fs::write(folder.path().join("kubeconfig"), config.to_string())
            .expect("write a kubeconfig");
        let log = File::create(folder.path().join("log")).expect("create a log");
        let spawn = |command: &mut Command| {
            let output = || log.try_clone().expect("share the log");
            command.current_dir(&folder).env_clear().env("PATH", "/usr/bin:/bin");
            Process::spawn(command.stdin(Stdio::null()).stdout(output()).stderr(output()))
        };
        let relay = spawn(
            Command::new("socat")
                .args(["UNIX-LISTEN:api.sock,fork", &format!("TCP:127.0.0.1:{port}")]),
        );
        let namespaces = spawn(
            Command::new("unshare")
                .args(
                    "--net --mount --uts --cgroup --pid --fork --kill-child --mount-proc"
                        .split(' '),
                )
                .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/uninstall/real-node.sh"))
                .args([name, &port, IMAGE])
                .arg(tools::kubernetes("kubelet")),
        );
        Self { namespaces, _relay: relay, folder }
    }

    fn shell(&self, script: &str) -> Output {
        let target = format!("--target={}", self.namespaces.child.id());
        let mut command = Command::new("nsenter");
        command.args([&target, "--net", "--mount", "/bin/busybox", "sh", "-c", script]);
        command.output().expect("run nsenter")
    }

    /// Whether a shell command succeeds on the host.
    fn holds(&self, test: &str) -> bool {
        self.shell(test).status.success()
    }

    /// Whether the agent's file and its interface are there.
    fn traces(&self) -> [bool; 2] {
        assert!(self.holds("true"), "the node has gone");
        ["test -e /var/lib/gizmo/state", "ip link show gizmo0"].map(|test| self.holds(test))
    }
}

/// The folder in each hierarchy under which containerd makes its containers' cgroups.
fn cgroup_parents() -> Vec<PathBuf> {
    let own = fs::read_to_string("/proc/self/cgroup").expect("read our cgroups");
    let root = Path::new("/sys/fs/cgroup");
    let parent = |line: &str| {
        let (_, controllers, path) = line.splitn(3, ':').collect_tuple()?;
        let hierarchy = match controllers.trim_start_matches("name=") {
            "" if root.join("unified").exists() => "unified",
            name => name,
        };
        Some(root.join(hierarchy).join(path.trim_start_matches('/')).join("k8s.io"))
    };
    own.lines().filter_map(parent).collect()
}

impl Drop for RealNode {
    fn drop(&mut self) {
        // Cgroups outlast the namespaces, unless containerd has removed their containers.
        let containers = self.shell("/bin/busybox ls /run/containerd/runc/k8s.io").stdout;
        self.namespaces.kill();
        for parent in cgroup_parents() {
            for id in String::from_utf8_lossy(&containers).lines() {
                let cgroup = parent.join(id);
                wait::until("a container's processes to end", || {
                    fs::remove_dir(&cgroup).is_ok() || !cgroup.exists()
                });
            }
        }
        for parent in NEW_CGROUP_PARENTS.iter() {
            // This fails while another node still has a container.
            fs::remove_dir(parent).ok();
        }
        if std::thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            log.lines().tail(25).for_each(|line| eprintln!("{line}"));
        }
    }
}

/// Two nodes, on each of which an agent has written a file and added an interface.
fn nodes_with_agent() -> (Cluster, [RealNode; 2]) {
    let cluster = Cluster::fresh();
    let nodes = ["real-1", "real-2"].map(|name| RealNode::start(&cluster, name));
    for name in ["real-1", "real-2"] {
        let node = cluster.wait_for("Node", name, |node| has_condition(node, "Ready"));
        assert!(!node["status"]["addresses"].to_string().contains("InternalIP"));
    }
    let script = r#"
        if [ "$CLEAN" = true ]; then
          [ ! -e /host/refuse ] || exit 7
          ip link delete gizmo0; rm -f /host/state; exit 0
        fi
        ip link add gizmo0 type bridge; echo running >/host/state; exec sleep 3600"#;
    let container = json!({
        "name": "agent", "image": IMAGE, "command": ["sh", "-c", script],
        "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
        "readinessProbe": {"exec": {"command": ["ip", "link", "show", "gizmo0"]}, "periodSeconds": 1},
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    });
    let volume = json!({"name": "host", "hostPath": {"path": "/var/lib/gizmo", "type": "DirectoryOrCreate"}});
    let pod = json!({"hostNetwork": true, "terminationGracePeriodSeconds": 1, "containers": [container], "volumes": [volume]});
    install(&cluster, &[daemon_set("agent").pod_set("/spec", pod)]);
    cluster.wait_for_ready_pods(2);
    wait::until("the agents' work", || nodes.iter().all(|node| node.traces() == [true; 2]));
    (cluster, nodes)
}

#[test]
#[ignore = "needs root, for a real kubelet"]
fn a_file_and_an_interface_go_from_both_hosts() {
    let (cluster, nodes) = nodes_with_agent();

    uninstall(&cluster, UNINSTALL).succeeds();

    assert_eq!(nodes.each_ref().map(RealNode::traces), [[false; 2]; 2]);
    assert!(cluster.list("Pod").is_empty() && cluster.list("DaemonSet").is_empty());
}

#[test]
#[ignore = "needs root, for a real kubelet"]
fn a_host_that_refuses_is_cleaned_by_the_rerun() {
    let (cluster, nodes) = nodes_with_agent();
    assert!(nodes[1].holds("touch /var/lib/gizmo/refuse"));

    uninstall(&cluster, UNINSTALL)
        .run()
        .exits(1)
        .stderr_has("agent on real-2: agent exited with 7");

    assert_eq!(nodes.each_ref().map(RealNode::traces), [[false; 2], [true; 2]]);
    assert!(cluster.list("Pod").is_empty() && nodes[1].holds("rm /var/lib/gizmo/refuse"));
    uninstall(&cluster, UNINSTALL).succeeds();
    assert_eq!(nodes[1].traces(), [false; 2]);
}
