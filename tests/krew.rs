//! Packaging, tried with the real krew.

use std::fs;
use std::path::Path;

use crate::support::command::Command;
use crate::support::home::Home;
use crate::support::objects::*;
use crate::support::{Cluster, tools};

const PLUGINS: [&str; 3] = ["tfclean", "nodegroup", "uninstall"];
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Serves `archives/` from the home folder, and returns the server with its base URL.
fn serve_archives(home: &Home) -> (crate::support::running::Running, String) {
    let script = "import http.server as h; s = h.ThreadingHTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler); \
        open('port', 'w').write(str(s.server_port)); print('serving', flush=True); s.serve_forever()";
    let mut server = home.command(tools::python(), "-c").arg(script).spawn();
    server.expect("serving");
    let port = fs::read_to_string(home.path().join("port")).expect("the server's port");
    (server, format!("http://127.0.0.1:{port}/archives"))
}

fn pack(home: &Home, base_url: &str, version: &str) -> Command {
    let script = home.command(tools::python(), "").arg(Path::new(ROOT).join("krew/pack"));
    script.args([base_url, "--out=.", "--version", version])
}

/// The plugins under test are not on this `PATH`, so only what krew installed can answer.
fn with_krew(command: Command, home: &Home) -> Command {
    let krew = home.path().join("launcher/kubectl-krew");
    if !krew.exists() {
        home.write_executable(
            "launcher/kubectl-krew",
            &format!("#!/bin/sh\nexec '{}' \"$@\"\n", tools::installed("krew", "krew").display()),
        );
    }
    let folders = [
        home.path().join("krew/bin"),
        home.path().join("launcher"),
        tools::kubernetes("kubectl").with_file_name(""),
    ];
    let path = std::env::join_paths(folders.into_iter().chain(["/usr/bin".into(), "/bin".into()]))
        .expect("a PATH");
    command
        .env("PATH", path)
        .env("KREW_ROOT", home.path().join("krew"))
        .env("KREW_DEFAULT_INDEX_URI", home.path().join("index"))
        .env("KREW_NO_UPGRADE_CHECK", "1")
}

/// Stand-ins for binaries, where only the packaging matters.
fn write_stand_ins(home: &Home) {
    for plugin in PLUGINS {
        for suffix in ["", ".exe"] {
            home.write(
                &format!("built/kubectl-{plugin}{suffix}"),
                "#!/bin/sh\necho an older release\n",
            );
        }
    }
}

#[test]
fn the_manifests_are_valid_for_every_platform_and_install_from_an_archive() {
    let home = Home::new();
    let (_server, url) = serve_archives(&home);
    write_stand_ins(&home);
    let platforms = ["linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"];
    pack(&home, &url, "v1.2.3")
        .args(platforms.map(|platform| format!("{platform}=built")))
        .succeeds();

    for plugin in PLUGINS {
        let manifest = format!("index/plugins/{plugin}.yaml");
        let validate = home
            .command(tools::installed("krew", "validate-krew-manifest"), "-manifest")
            .arg(&manifest);
        with_krew(validate, &home).succeeds().prints("installing spec.platform[4]");

        let archive = format!("archives/kubectl-{plugin}_v1.2.3_linux_amd64.tar.gz");
        let install =
            home.kubectl(&format!("krew install --manifest {manifest} --archive {archive}"));
        with_krew(install, &home).env("KREW_ARCH", "amd64").succeeds();
        with_krew(home.kubectl(plugin), &home).succeeds().stdout_has("an older release");
    }
}

#[test]
fn the_plugins_install_upgrade_run_and_uninstall_through_an_index() {
    let cluster = Cluster::shared();
    let home = cluster.home();
    let (_server, url) = serve_archives(home);
    let platform = if cfg!(target_arch = "aarch64") { "linux/arm64" } else { "linux/amd64" };
    let publish = |version: &str, folder: &Path| {
        pack(home, &url, version).arg(format!("{platform}={}", folder.display())).succeeds();
        let commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.test commit -qm release";
        home.command("sh", "-c").arg(commit).cwd(home.path().join("index")).succeeds();
    };
    let kubectl = |arguments: &str| with_krew(cluster.kubectl(arguments), home);
    cluster.create_all([service("tf-ps0"), config_map("leftover").label("part-of", "old")]);

    write_stand_ins(home);
    publish("v0.0.1", Path::new("built"));
    kubectl("krew index add teardown").arg(home.path().join("index")).succeeds();
    kubectl("krew install").args(PLUGINS.map(|plugin| format!("teardown/{plugin}"))).succeeds();
    kubectl("tfclean").succeeds().stdout_has("an older release");

    publish("v0.0.2", tools::plugins());
    kubectl("krew upgrade").succeeds();
    kubectl("tfclean --yes").succeeds();
    kubectl("nodegroup list --no-cloud --group-label kubernetes.io/os")
        .succeeds()
        .stdout_has("linux");
    kubectl("uninstall -l part-of=old --yes").succeeds();
    assert!(!cluster.exists("Service", "tf-ps0") && !cluster.exists("ConfigMap", "leftover"));
    kubectl("tfclean completion").succeeds().stderr_has("krew/bin/kubectl_complete-tfclean");

    kubectl("krew uninstall").args(PLUGINS).succeeds();
    kubectl("tfclean --help").run().exits(1).stderr_has("unknown command");
}

#[test]
fn packing_refuses_what_was_not_built() {
    let home = Home::new();
    pack(&home, "https://example.test", "v1.0.0")
        .arg("linux/amd64=absent")
        .run()
        .exits(2)
        .stderr_has("not built");
    assert!(!home.path().join("index").exists());
}

#[test]
fn the_release_workflow_passes_actionlint() {
    let workflow = Path::new(ROOT).join(".github/workflows/release.yaml");
    Home::new().command(tools::installed("actionlint", "actionlint"), "").arg(workflow).succeeds();
}
