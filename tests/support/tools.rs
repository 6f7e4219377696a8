//! Where the programs that the tests run are.

use std::env;
use std::path::{Path, PathBuf};

/// kubectl, etcd or one of the Kubernetes servers.
pub fn kubernetes(program: &str) -> PathBuf {
    installed("kubernetes", program)
}

pub fn helm(major_version: u8) -> PathBuf {
    installed(&format!("helm{major_version}"), "helm")
}

/// The folder of the plugins under test.
pub fn plugins() -> &'static Path {
    folder_of(Path::new(env!("CARGO_BIN_EXE_kubectl-tfclean")))
}

/// A `PATH` on which the plugins and the pinned tools come before the system's.
pub fn search_path() -> String {
    let (kubectl, helm) = (kubernetes("kubectl"), helm(4));
    format!(
        "{}:{}:{}:/usr/bin:/bin",
        plugins().display(),
        folder_of(&kubectl).display(),
        folder_of(&helm).display()
    )
}

fn folder_of(program: &Path) -> &Path {
    program.parent().expect("a program is in a folder")
}

/// A program that `tests/install-tools` put under `prefix`.
pub fn installed(prefix: &str, program: &str) -> PathBuf {
    installed_file(prefix, &format!("bin/{program}"))
}

pub fn installed_file(prefix: &str, path: &str) -> PathBuf {
    let path = cache().join(prefix).join(path);
    assert!(
        path.exists(),
        "{} is missing: run tests/install-tools (tests/run does)",
        path.display()
    );
    std::path::absolute(path).expect("resolve the tool cache")
}

fn cache() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("TEARDOWN_TOOLS").unwrap_or_else(|| {
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        cache.expect("set HOME or TEARDOWN_TOOLS").join("kubectl-teardown")
    })
}

/// The Python that installed the tools, which need not be on the system's `PATH`.
pub fn python() -> PathBuf {
    installed("moto", "python")
}
