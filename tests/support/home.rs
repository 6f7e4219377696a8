//! A home folder, and commands that see nothing of the machine's own.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::command::Command;
use super::users::User;
use super::{pki, process, tools};

/// On its own it has an empty kubeconfig, for tests that need no cluster.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        let home = Self(process::temp_dir());
        home.write("kubeconfig", "");
        home
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a private file, creating its folders.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write_with_mode(name, content.as_ref(), 0o600)
    }

    pub fn write_executable(&self, name: &str, script: &str) -> PathBuf {
        self.write_with_mode(name, script.as_bytes(), 0o700)
    }

    /// The files that hold `secret` as it is, in base64, or inside a record of Helm's.
    pub fn files_revealing(&self, secret: &str) -> Vec<String> {
        let files = WalkDir::new(self.path()).into_iter().flatten().map(|entry| entry.into_path());
        let revealing =
            files.filter(|file| fs::read(file).is_ok_and(|bytes| reveals(&bytes, secret)));
        revealing
            .filter_map(|file| Some(file.strip_prefix(self.path()).ok()?.display().to_string()))
            .collect()
    }

    /// `arguments` are split at whitespace; [`Command::arg`] adds one that has some.
    pub fn command(&self, program: impl Into<PathBuf>, arguments: &str) -> Command {
        Command::new(program.into(), self.path()).args(arguments.split_whitespace())
    }

    /// Runs the plugins too, as in `kubectl("tfclean --dry-run")`.
    pub fn kubectl(&self, arguments: &str) -> Command {
        self.command(tools::kubernetes("kubectl"), arguments)
    }

    fn write_with_mode(&self, name: &str, content: &[u8], mode: u32) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().expect("a file is in a folder")).expect("create a folder");
        fs::write(&path, content).expect("write a file");
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).expect("set a file's mode");
        path
    }
}

fn reveals(bytes: &[u8], secret: &str) -> bool {
    let (text, mut unpacked) = (String::from_utf8_lossy(bytes), Vec::new());
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"+/=".contains(it));
    let mut decoded = words
        .filter(|word| word.len() > secret.len())
        .flat_map(|word| BASE64_STANDARD.decode(word));
    text.contains(secret)
        || decoded.any(|bytes| reveals(&bytes, secret))
        || (GzDecoder::new(bytes).read_to_end(&mut unpacked).is_ok_and(|size| size > 0)
            && reveals(&unpacked, secret))
}

/// Its cluster, user and context are all called `test`.
pub fn kubeconfig(server: &str, user: &User, namespace: &str) -> Value {
    let cluster = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(pki::ca_pem())});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": user.token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    })
}
