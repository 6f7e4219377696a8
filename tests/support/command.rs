//! Describes a command and starts it, in a cleared environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::Duration;

use itertools::Itertools;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::home::kubeconfig;
use super::output::Output;
use super::process::Process;
use super::relay::Relay;
use super::running::Running;
use super::users::User;
use super::{tools, wait};

#[derive(Clone)]
#[must_use = "a command does nothing until it is run"]
pub struct Command {
    program: PathBuf,
    arguments: Vec<OsString>,
    environment: BTreeMap<String, OsString>,
    target: Option<Target>,
    stdin: Vec<u8>,
    cwd: PathBuf,
    pub(super) home: PathBuf,
    pub(super) deadline: Duration,
}

/// What the command's kubeconfig says, unless the test supplies its own.
#[derive(Clone)]
struct Target {
    server: String,
    user: User,
    namespace: String,
}

impl Command {
    pub(super) fn new(program: PathBuf, home: &Path) -> Self {
        let command = Self {
            program,
            arguments: Vec::new(),
            environment: BTreeMap::new(),
            target: None,
            stdin: Vec::new(),
            cwd: home.into(),
            home: home.into(),
            deadline: wait::PATIENCE,
        };
        command
            .env("PATH", tools::search_path())
            .env("HOME", home)
            .env("KUBECONFIG", home.join("kubeconfig"))
            .env("LANG", "C.UTF-8")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("GCE_METADATA_HOST", "127.0.0.1:9")
    }

    pub(super) fn against(mut self, server: &str, user: &User, namespace: &str) -> Self {
        self.target =
            Some(Target { server: server.into(), user: user.clone(), namespace: namespace.into() });
        self
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.environment.remove(name);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = folder.into();
        self
    }

    /// The test fails if the command takes longer.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    pub fn user(self, user: &User) -> Self {
        self.retarget(|target| target.user = user.clone())
    }

    pub fn via(self, relay: &Relay) -> Self {
        self.server(&relay.url())
    }

    pub fn server(self, url: &str) -> Self {
        self.retarget(|target| target.server = url.into())
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    /// Runs it and asserts that it exits 0.
    #[track_caller]
    pub fn succeeds(self) -> Output {
        self.run().success()
    }

    pub fn spawn(self) -> Running {
        let mut stdin = tempfile::tempfile_in(&self.home).expect("create a file for stdin");
        stdin.write_all(&self.stdin).and_then(|()| stdin.rewind()).expect("write stdin");
        let mut command = self.configure(process::Command::new(&self.program));
        let process =
            Process::spawn(command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()));
        Running::piped(self, process)
    }

    /// Starts it on a terminal of its own. All that it prints counts as stdout.
    pub fn spawn_on_terminal(self) -> Running {
        let (keyboard, terminal) = open_terminal().expect("open a pseudo-terminal");
        let stream = || terminal.try_clone().expect("share the terminal");
        let mut setsid = process::Command::new("setsid");
        // A shell starts background jobs with SIGINT ignored, and children inherit that.
        setsid.args(["--ctty", "env", "--default-signal=INT"]).arg(&self.program);
        setsid.stdin(stream()).stdout(stream()).stderr(stream());
        let mut command = self.configure(setsid);
        if !self.environment.contains_key("TERM") {
            command.env("TERM", "xterm-256color");
        }
        Running::on_terminal(self, Process::spawn_leader(&mut command), keyboard)
    }

    pub(super) fn line(&self) -> String {
        let words = self
            .program
            .file_name()
            .into_iter()
            .chain(self.arguments.iter().map(OsString::as_os_str));
        words.map(OsStr::display).join(" ")
    }

    fn configure(&self, mut command: process::Command) -> process::Command {
        command.args(&self.arguments).env_clear().envs(&self.environment).current_dir(&self.cwd);
        command
    }

    fn retarget(mut self, change: impl FnOnce(&mut Target)) -> Self {
        let target = self.target.as_mut().expect("a command made by a Cluster");
        change(target);
        let path = self.home.join(format!("kubeconfig-{:016x}", fastrand::u64(..)));
        let config = kubeconfig(&target.server, &target.user, &target.namespace);
        fs::write(&path, config.to_string()).expect("write a kubeconfig");
        self.env("KUBECONFIG", path)
    }
}

/// The test's end and the command's.
fn open_terminal() -> std::io::Result<(File, File)> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    tcsetwinsize(&ours, Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 })?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    Ok((ours.into(), theirs.into()))
}
