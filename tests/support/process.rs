//! Child processes and folders that do not outlive the tests, even if those are killed.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

/// Its stdin is a pipe that only this process holds, so `read` returns however this process ends.
const WATCHDOG_SCRIPT: &str = r#"
    read -r _
    for group in $(ls "$1/groups"); do kill -s KILL -- "-$group"; done
    rm -rf "$@" || { sleep 1; rm -rf "$@"; }
"#;

static WATCHDOG: LazyLock<Watchdog> = LazyLock::new(Watchdog::start);

struct Watchdog {
    disk: PathBuf,
    memory: PathBuf,
    _shell: Child,
}

impl Watchdog {
    fn start() -> Self {
        let root_in =
            |parent: &Path| TempDir::with_prefix_in("teardown-tests-", parent).map(TempDir::keep);
        let disk = root_in(&std::env::temp_dir()).expect("create a temporary folder");
        let memory = root_in(Path::new("/dev/shm")).unwrap_or_else(|_| disk.clone());
        fs::create_dir(disk.join("groups")).expect("create the watchdog's folder");
        let shell = Command::new("sh")
            .args(["-c", WATCHDOG_SCRIPT, "watchdog"])
            .args([&disk, &memory])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0) // Out of reach of Ctrl-C.
            .spawn()
            .expect("start the watchdog");
        Self { disk, memory, _shell: shell }
    }
}

pub fn temp_dir() -> TempDir {
    TempDir::new_in(&WATCHDOG.disk).expect("create a temporary folder")
}

/// Fast to sync, but possibly mounted `noexec`.
pub fn temp_dir_in_memory() -> TempDir {
    TempDir::new_in(&WATCHDOG.memory).expect("create a temporary folder")
}

/// A child and its descendants, killed on drop.
pub struct Process {
    pub child: Child,
    /// Tells the watchdog that the group is alive.
    marker: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_leader(command.process_group(0))
    }

    /// For a command that starts a process group by itself.
    pub fn spawn_leader(command: &mut Command) -> Self {
        let groups = WATCHDOG.disk.join("groups");
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("start {:?}: {error}", command.get_program()));
        let marker = groups.join(child.id().to_string());
        fs::write(&marker, "").expect("tell the watchdog");
        Self { child, marker }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("poll a child process")
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("signal a child process");
        }
    }

    pub fn kill(&mut self) {
        if self.marker.exists() {
            // Each of these fails only if there is nothing left to do.
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.kill();
            let _ = self.child.wait();
            let _ = fs::remove_file(&self.marker);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
