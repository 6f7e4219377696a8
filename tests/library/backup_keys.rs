//! Secrets in a backup, and the keys to them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::command::Command;
use crate::support::objects::*;
use crate::support::{Cluster, tools};

const PASSWORD: &str = "correct-horse-battery";
const OWN_KEY: &str = ".config/kubectl-teardown/backup.key";

/// A classic task that takes a Secret along.
fn prepared() -> Cluster {
    let cluster = Cluster::shared();
    let owner = cluster.create(service("tf-ps0"));
    cluster.create(secret("login").set("/stringData/password", PASSWORD).owned_by(&owner));
    cluster
}

fn folder_of(removal: Command) -> PathBuf {
    removal.args(["-o", "json"]).succeeds().json()["backup"].as_str().expect("a folder").into()
}

fn program(cluster: &Cluster, name: &str, arguments: &str) -> Command {
    cluster.command(tools::installed("age", name), arguments)
}

#[track_caller]
fn assert_restored(cluster: &Cluster) {
    assert_eq!(cluster.get("Secret", "login")["data"]["password"], "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5");
}

#[test]
fn the_key_is_private_and_the_age_program_decrypts_what_kubectl_can_apply() {
    let cluster = prepared();
    cluster.kubectl("tfclean --dry-run").succeeds();
    let key = cluster.home().path().join(OWN_KEY);
    assert!(!key.exists());

    let folder = folder_of(cluster.kubectl("tfclean --yes"));

    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(cluster.home().files_revealing(PASSWORD), [""; 0]);
    let decrypt = program(&cluster, "age", "--decrypt --identity")
        .args([key, folder.join("secrets.yaml.age")]);
    cluster.apply(&decrypt.succeeds().stdout);
    assert_restored(&cluster);
}

#[test]
fn without_its_key_nothing_is_restored_unless_the_secrets_are_given_up() {
    let cluster = prepared();
    cluster.kubectl("tfclean --yes").succeeds();
    fs::remove_file(cluster.home().path().join(OWN_KEY)).unwrap();
    cluster.forget_requests();

    cluster
        .kubectl("tfclean restore --yes")
        .run()
        .exits(2)
        .stderr_has("no key here opens secrets.yaml.age");
    assert!(cluster.writes().is_empty());

    cluster
        .kubectl("tfclean restore --yes --without-secrets")
        .succeeds()
        .stderr_has("what is encrypted is left out: Secret");
    assert!(cluster.exists("Service", "tf-ps0") && !cluster.exists("Secret", "login"));
}

#[test]
fn each_kind_of_recipient_works_as_a_key_and_as_a_file() {
    let makers = [
        ("age-keygen", "-o id"),
        ("age-keygen", "-pq -o id"),
        ("ssh-keygen", "-t ed25519 -f id -N"),
        ("ssh-keygen", "-t rsa -f id -N"),
    ];
    for ((name, arguments), is_file) in makers.into_iter().zip([false, true, false, true]) {
        let cluster = prepared();
        program(&cluster, name, arguments).args((name == "ssh-keygen").then_some("")).succeeds();
        let public =
            program(&cluster, name, if name == "age-keygen" { "-y id" } else { "-y -f id" })
                .succeeds()
                .stdout;
        let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        cluster.home().write("team", as_on_windows(&format!("# the team\n{public}")));
        cluster.home().write(
            "id",
            as_on_windows(&fs::read_to_string(cluster.home().path().join("id")).unwrap()),
        );

        cluster
            .kubectl("tfclean --yes --backup-recipient")
            .arg(if is_file { "team" } else { &public })
            .succeeds();
        assert!(!cluster.home().path().join(OWN_KEY).exists());
        cluster.kubectl("tfclean restore --yes --identity id").succeeds();

        assert_restored(&cluster);
    }
}

#[test]
fn a_passphrase_is_asked_for_and_not_shown() {
    let cluster = prepared();
    program(&cluster, "ssh-keygen", "-t ed25519 -a 1 -f id -N open-sesame").succeeds();
    cluster.kubectl("tfclean --yes --backup-recipient id.pub").succeeds();
    let restore = || cluster.kubectl("tfclean restore --yes -i id");
    let typing =
        |words| restore().spawn_on_terminal().expect("Passphrase for id").type_line(words).wait();

    restore().run().exits(2).stderr_has("there is no terminal");
    typing("wrong").exits(2).prints("that is not the passphrase of id");
    typing("open-sesame").success();

    assert_restored(&cluster);
}

#[test]
fn a_bad_key_stops_the_run_and_is_not_quoted() {
    let cluster = prepared();
    let made = program(&cluster, "age-keygen", "").succeeds().stdout;
    let private = made.lines().last().unwrap();

    for given in [private, "age1short", "no-such-file", ""] {
        let output = cluster.kubectl("tfclean --yes --backup-recipient").arg(given).run();
        output.exits(2).stderr_has("expected a public key").never_prints(private);
    }
    cluster.home().write(OWN_KEY, &private[..40]);
    cluster
        .kubectl("tfclean --yes")
        .run()
        .exits(2)
        .stderr_has("backup.key is not a private key")
        .never_prints(&private[..40]);
    assert!(cluster.writes().is_empty());
}

#[test]
fn what_cannot_be_saved_is_named_before_the_question_and_by_the_restore() {
    let in_pod = prepared();
    let unreadable = prepared();
    let user = unreadable.tenant();
    let groups = ["", "apps", "batch"].map(|group| rule("list watch delete", group, "*"));
    unreadable.grant(&user, groups.into_iter().chain([rule("get", "", "services")]));
    let runs = [
        (
            &in_pod,
            in_pod.kubectl("tfclean").env("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            "would be lost with the pod",
        ),
        (&unreadable, unreadable.kubectl("tfclean").user(&user), "you may not get secrets"),
    ];
    for (cluster, removal, why) in runs {
        let removal = removal.args(["--backup-dir", "kept"]);
        removal
            .clone()
            .run()
            .exits(3)
            .stderr_has("login cannot be saved and will be unrecoverable")
            .stderr_has(why);
        removal.arg("--yes").succeeds();

        let restored = cluster.kubectl("tfclean restore --yes --backup-dir kept").succeeds();
        restored.stderr_has("what could not be saved does not come back: Secret");
    }
    assert!(!in_pod.home().path().join(OWN_KEY).exists());
}

#[test]
fn backup_secrets_saves_them_in_the_clear() {
    let cluster = prepared();
    let folder = folder_of(cluster.kubectl("tfclean --yes --backup-secrets"));

    let revealing = cluster.home().files_revealing(PASSWORD);
    assert!(
        matches!(&revealing[..], [only] if folder.join("objects.yaml").ends_with(Path::new(only)))
    );
    assert_eq!(
        cluster.kubectl("tfclean restore --yes -o json").succeeds().json()["warnings"],
        json!([])
    );
    assert_restored(&cluster);
}
