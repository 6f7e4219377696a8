//! Finding a backup, and refusing one that is damaged or of another cluster.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::Cluster;
use crate::support::objects::*;
use crate::support::rest::elements;

/// Removes a Service of this name, which takes a Secret along, and returns the backup.
fn remove(cluster: &Cluster, name: &str) -> PathBuf {
    let owner = cluster.create(service(name).annotation("note", "é # not a comment\n---\n"));
    cluster.create(secret(name).set("/stringData/key", "value").owned_by(&owner));
    let report = cluster
        .kubectl("tfclean --yes -o json --token")
        .arg(&cluster.admin().token)
        .succeeds()
        .json();
    cluster.forget_requests();
    report["backup"].as_str().expect("a folder").into()
}

fn rewrite(path: &Path, change: impl Fn(Vec<u8>) -> Vec<u8>) {
    fs::write(path, change(fs::read(path).expect("a file"))).expect("a writable file");
}

#[test]
fn the_latest_is_restored_unless_another_is_named_and_list_shows_them_all() {
    let cluster = Cluster::shared();
    cluster.kubectl("tfclean restore --yes").run().exits(1).stderr_has("has no backup of test");
    let (first, _) = (remove(&cluster, "tf-ps0"), remove(&cluster, "tf-ps1"));
    let name = first.file_name().unwrap().to_str().unwrap();

    let listed = cluster
        .home()
        .kubectl("tfclean restore --list -o json")
        .env("KUBECONFIG", "none")
        .succeeds()
        .json();
    let item = elements(&listed["items"]).iter().find(|item| item["name"] == name).unwrap();
    let fields = ["context", "command", "objects", "secrets", "edits"].map(|field| &item[field]);
    assert_eq!(json!(fields), json!(["test", "kubectl tfclean --yes -o json --token …", 2, 1, 0]));
    assert_eq!(elements(&listed["items"]).len(), 2);
    assert_eq!(
        cluster.kubectl("uninstall restore --list -o json").succeeds().json()["items"],
        json!([])
    );
    cluster.command("kubectl-tfclean", "__complete restore 2").succeeds().stdout_has(name);

    cluster.kubectl("tfclean restore --yes").succeeds();
    assert_eq!(cluster.names("Service"), ["tf-ps1"]);
    cluster.kubectl("tfclean restore --yes").arg(name).succeeds();
    assert_eq!(cluster.names("Service"), ["tf-ps0", "tf-ps1"]);
    cluster
        .kubectl("tfclean restore --yes nothing")
        .run()
        .exits(1)
        .stderr_has("there is no backup nothing");
}

#[test]
fn a_backup_of_another_cluster_needs_a_flag() {
    let (there, here) = (Cluster::shared(), Cluster::exclusive());
    let folder = remove(&there, "tf-ps0");
    let key = there.home().path().join(".config/kubectl-teardown/backup.key");
    let restore = || here.kubectl("tfclean restore --yes --identity").arg(&key);

    restore()
        .arg("--backup-dir")
        .arg(folder.parent().unwrap())
        .run()
        .exits(1)
        .stderr_has("has no backup of");
    restore().arg(&folder).run().exits(3).stderr_has("the backup is of another cluster");
    assert!(here.writes().is_empty());

    restore().arg(&folder).arg("--other-cluster").succeeds();
    assert!(here.within(there.namespace()).exists("Secret", "tf-ps0"));
}

#[test]
fn a_damaged_backup_is_refused_and_not_passed_over() {
    let cluster = Cluster::shared();
    remove(&cluster, "tf-ps0");
    // So that the next one's name sorts after it.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let folder = remove(&cluster, "tf-ps1");
    let damages: [fn(&Path); 5] = [
        |file| fs::remove_file(file).unwrap(),
        |file| rewrite(file, |_| Vec::new()),
        |file| rewrite(file, |bytes| bytes[..bytes.len() / 2].into()),
        |file| rewrite(file, |bytes| bytes[..bytes.len() - 3].into()),
        |file| {
            rewrite(file, |bytes| {
                bytes.iter().map(|&byte| if byte == b'1' { b'7' } else { byte }).collect()
            })
        },
    ];
    for (name, damage) in
        ["objects.yaml", "secrets.yaml.age", "backup.json"].into_iter().cartesian_product(damages)
    {
        let (file, whole) = (folder.join(name), fs::read(folder.join(name)).unwrap());
        damage(&file);

        let output = cluster.kubectl("tfclean restore --yes").arg(&folder).run();
        output.exits(2).stderr_has("cannot restore");
        cluster.kubectl("tfclean restore --yes").run().exits(2);

        fs::write(file, whole).unwrap();
    }
    rewrite(&folder.join("backup.json"), |_| br#"{"version": 3}"#.into());
    cluster.kubectl("tfclean restore --yes").arg(&folder).run().exits(2).stderr_has("upgrade");
    assert!(cluster.writes().is_empty());
}

#[test]
fn a_backup_that_windows_has_saved_again_is_the_same() {
    let cluster = Cluster::shared();
    let folder = remove(&cluster, "tf-ps0");
    let text = |bytes| String::from_utf8(bytes).unwrap().replace('\n', " \r\n");
    rewrite(&folder.join("objects.yaml"), |bytes| {
        format!("\u{feff}{}# read", text(bytes)).encode_utf16().flat_map(u16::to_le_bytes).collect()
    });
    rewrite(&folder.join("backup.json"), |bytes| {
        format!("\u{feff}{:#}", serde_json::from_slice::<Value>(&bytes).unwrap()).into()
    });

    cluster.kubectl("tfclean restore --yes").succeeds();

    assert_eq!(
        cluster.get("Service", "tf-ps0")["metadata"]["annotations"]["note"],
        "é # not a comment\n---\n"
    );
}

#[test]
fn a_flag_that_seems_to_narrow_a_restore_is_refused() {
    let cluster = Cluster::shared();
    remove(&cluster, "tf-ps0");
    for command in [
        "tfclean restore -n other",
        "tfclean restore -l a=b",
        "tfclean --backup-dir x restore",
        "uninstall restore -A",
        "uninstall --dry-run restore",
    ] {
        cluster.kubectl(command).arg("--yes").run().exits(2);
    }
    cluster.kubectl("tfclean --dry-run restore --yes").succeeds();
    assert!(cluster.writes().is_empty());
}

#[test]
fn a_backup_of_the_first_release_is_restored_when_it_is_named() {
    let cluster = Cluster::exclusive();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/0.1.0/backup");
    let name = "20300101-000000-uninstall-abcdef";
    let copy = |file: &str| {
        cluster.home().write(&format!("old/{name}/{file}"), fs::read(fixture.join(file)).unwrap())
    };
    let [_, objects, _] = ["prerequisites.yaml", "objects.yaml", "finished.yaml"].map(copy);
    let restore = || cluster.kubectl("uninstall restore --yes --backup-dir old");
    restore().run().exits(2).stderr_has("cannot tell which cluster");
    rewrite(&objects, |bytes| bytes[..bytes.len() - 4].into());
    restore().arg(name).run().exits(2).stderr_has("objects.yaml is cut short");
    copy("objects.yaml");

    restore().arg(name).succeeds().stderr_has("release 0.1.0 wrote this backup");

    let restored = cluster.within("widgets");
    assert_eq!(restored.get("ConfigMap", "settings")["data"], json!({"mode": "0644", "on": "yes"}));
    assert_eq!(restored.get("Widget", "first")["spec"]["size"], 3);
    assert_eq!(restored.list("Pod"), [Value::Null; 0]);
    restore().arg(name).succeeds().stderr_has("Nothing to restore");
    cluster.kubectl("diff --server-side -f").arg(objects).succeeds();
}

#[test]
fn what_had_two_owners_gets_both_back_whether_it_went_or_stayed() {
    let cluster = Cluster::shared();
    let owners = cluster.create_all(["tf-ps0", "tf-ps1", "shop"].map(service));
    let shared = |name, second: &Value| {
        let second = Object::from(owner_reference(second)).set("/controller", false);
        secret(name)
            .set("/stringData/key", "value")
            .owned_by(&owners[0])
            .set("/metadata/ownerReferences/-", second)
    };
    cluster.create_all([shared("goes", &owners[1]), shared("stays", &owners[2])]);
    let owners_of = |secret: &Value| {
        elements(&secret["metadata"]["ownerReferences"])
            .iter()
            .map(|it| it["uid"].clone())
            .collect_vec()
    };
    cluster.kubectl("tfclean --yes").succeeds();
    cluster.wait_until_gone("Secret", "goes");
    cluster.wait_for("Secret", "stays", |it| owners_of(it).len() == 1);

    cluster.kubectl("tfclean restore --yes").succeeds();

    for (name, owners) in [("goes", ["tf-ps0", "tf-ps1"]), ("stays", ["tf-ps0", "shop"])] {
        let uids = owners.map(|owner| cluster.get("Service", owner)["metadata"]["uid"].take());
        assert_eq!(owners_of(&cluster.get("Secret", name)), uids, "{name}");
    }
}
