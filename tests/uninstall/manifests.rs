//! `-f`, `-k` and `-l`.

use std::io::{Read, Write};
use std::net::TcpListener;

use itertools::Itertools;
use serde_json::json;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::objects::*;

const TWO_MAPS: &str = "# Größe\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: &named\n  name: a\n---\n---\n\
    kind: List\napiVersion: v1\nitems:\n- &map {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}\n\
    - {<<: *map, metadata: {name: never-made}}\n";

fn planned(report: &serde_json::Value) -> Vec<&str> {
    let steps = report["steps"]
        .as_array()
        .expect("a list")
        .iter()
        .filter(|step| step["action"] == "delete");
    steps.map(|step| step["name"].as_str().expect("a name")).sorted().collect()
}

#[test]
fn every_way_to_save_and_pass_manifests_gives_the_same_plan() {
    let cluster = Cluster::shared();
    cluster.create_all(["a", "b", "c"].map(config_map));
    let windows = format!("\u{feff}{}", TWO_MAPS.replace('\n', "\r\n"));
    let home = cluster.home();
    home.write("plain.yaml", TWO_MAPS);
    home.write("notepad.yaml", &windows);
    home.write("powershell.yaml", windows.encode_utf16().flat_map(u16::to_le_bytes).collect_vec());
    home.write("stream.json", format!("{:#}{}", *config_map("a"), *config_map("b")));
    home.write("tree/a.yml", config_map("a").to_string());
    home.write("tree/notes.txt", "not a manifest");
    home.write("tree/deeper/b.json", config_map("b").to_string());
    home.write("overlay/kustomization.yaml", "resources: [maps.yaml]");
    home.write("overlay/maps.yaml", yaml(&["a", "b"].map(config_map)));
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("-f http://{}/maps.yaml?token=hunter2", server.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{TWO_MAPS}", TWO_MAPS.len())
    });

    for source in [
        "-f plain.yaml",
        "-f notepad.yaml",
        "-f powershell.yaml",
        "-f stream.json",
        "-R -f tree",
        "-f tree -f tree/deeper -f plain.yaml",
        "-k overlay",
        "-f -",
        &url,
    ] {
        let command = uninstall(&cluster, &format!("{source} --dry-run -o json")).stdin(TWO_MAPS);
        assert_eq!(
            planned(&command.succeeds().never_prints("hunter2").json()),
            ["a", "b"],
            "{source}"
        );
    }
    for _ in 0..2 {
        uninstall(&cluster, "-f plain.yaml --yes").succeeds();
        assert_eq!(cluster.names("ConfigMap"), ["c", "kube-root-ca.crt"]);
    }
}

#[test]
fn a_bad_input_changes_nothing() {
    let cluster = Cluster::shared();
    cluster.create(config_map("a"));
    let bomb = format!(
        "a: &a {}\nb: &b [{}]\nc: [{}]",
        "x".repeat(100_000),
        "*a,".repeat(90),
        "*b,".repeat(90)
    );
    for (tail, message) in [
        ("kind: [Secret\npassword: hunter2", "line 5"),
        ("apiVersion: v1\nkind: Secret", "line 4: metadata.name is missing"),
        (
            &config_map("b").namespace("elsewhere").to_string(),
            "line 4: ConfigMap elsewhere/b is not in namespace",
        ),
        (&config_map("b").set("/kind", "Configmap").to_string(), "line 4: there is no kind"),
        (&bomb, "aliases expand past 64 MB"),
    ] {
        cluster.home().write("bad.yaml", format!("{}---\n{tail}\n", yaml([&config_map("a")])));
        let output = uninstall(&cluster, "-f bad.yaml --yes -n").arg(cluster.namespace()).run();
        output.exits(2).stderr_has("bad.yaml: ").stderr_has(message).never_prints("hunter2");
    }
    let huge = std::fs::File::create(cluster.home().path().join("huge.yaml")).unwrap();
    huge.set_len(300 << 20).unwrap();
    uninstall(&cluster, "-f huge.yaml --yes").run().exits(2).stderr_has("larger than 64 MB");
    for arguments in [
        "-f absent.yaml",
        "-f -",
        "-k absent",
        "--selector=",
        "-l !app",
        "--dry-run doctor --fix",
        "-f bad.yaml -A",
    ] {
        uninstall(&cluster, &format!("{arguments} --yes")).run().exits(2);
    }
    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn an_old_api_version_finds_the_object_and_a_dead_api_blocks() {
    let cluster = Cluster::exclusive();
    cluster.create_all([
        deployment("web", 0),
        pdb("web", "minAvailable", 1),
        api_service("apps", "absent"),
    ]);
    let old = [
        object("extensions/v1beta1", "Deployment", "web"),
        object("policy/v1beta1", "PodDisruptionBudget", "web"),
    ];
    cluster.home().write("old.yaml", yaml(&old));
    cluster.home().write("meter.yaml", yaml([&object("meters.test/v1", "Meter", "one")]));
    cluster.wait_for("APIService", "v1.meters.test", |it| {
        it["status"]["conditions"][0]["status"] == "False"
    });

    crate::support::wait::until("discovery to show the dead API", || {
        uninstall(&cluster, "-f meter.yaml -f old.yaml --dry-run").run().code == 3
    });
    cluster.home().write("home.yaml", yaml([&namespace("apps")]));
    let output = uninstall(&cluster, "-f old.yaml -f home.yaml --yes").succeeds();
    output.stdout_has("the API meters.test/v1 does not answer, so it could not be emptied");

    assert!(
        cluster.list("Deployment").is_empty() && cluster.list("PodDisruptionBudget").is_empty()
    );
}

#[test]
fn a_selector_spares_a_second_install_and_what_the_two_share() {
    let cluster = Cluster::exclusive();
    cluster.create(node("labelled").label("app", "agent"));
    let other = cluster.create_namespace("other");
    let before = cluster.inventory();
    cluster.create(role("ClusterRole", "agent", vec![]).label("app", "agent"));
    for home in [&*cluster, &other] {
        home.create_all([deployment("agent", 2), service("agent").label("app", "agent")]);
        home.wait_for_ready_pods(2);
    }

    let report = uninstall(&cluster, "-l app=agent --yes -o json").succeeds().json();

    assert_eq!(planned(&report), ["agent", "agent"]);
    assert_eq!(kept(&report), ["ClusterRole agent", "Node labelled"]);
    assert_eq!((cluster.list("Pod").len(), other.list("Pod").len()), (0, 2));
    uninstall(&cluster, "-l app=agent -A --yes").succeeds();
    assert_inventory(&cluster, &before, &[]);
}

#[test]
fn a_forgotten_namespace_does_not_cost_a_working_install_its_cluster_wide_half() {
    let cluster = Cluster::exclusive();
    let objects = [role("ClusterRole", "agent", vec![]), deployment("agent", 0)];
    cluster.create_namespace("tools").create_all(objects.clone());
    let built_in = object("rbac.authorization.k8s.io/v1", "ClusterRole", "view");
    cluster.home().write("addon.yaml", yaml(objects.iter().chain([&built_in])));

    uninstall(&cluster, "-f addon.yaml --yes").run().exits(1).stderr_has("pass -n tools");
    assert_eq!(writes(&cluster), [""; 0]);

    let report = uninstall(&cluster, "-f addon.yaml --yes -n tools -o json").succeeds().json();
    assert_eq!(
        (planned(&report), kept(&report)),
        (vec!["agent"; 2], vec!["ClusterRole view".into()])
    );
}

#[test]
fn manifests_do_not_take_what_a_release_owns() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("settings")]);
    let orphan = config_map("orphan").annotation("meta.helm.sh/release-name", "long-gone");
    cluster.create(orphan.clone());
    cluster.home().write("both.yaml", yaml(&[config_map("settings"), orphan]));

    uninstall(&cluster, "-f both.yaml --yes").succeeds().stdout_has("it belongs to Helm release");

    assert_eq!(cluster.names("ConfigMap"), ["kube-root-ca.crt", "settings"]);
}

#[test]
fn kubectl_alone_restores_the_add_on_from_a_backup_in_the_clear() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    let mut objects = vec![namespace("gizmo"), widget_crd(), secret("token").namespace("gizmo")];
    objects.extend(operator("gizmo"));
    let refusing = Object::from(webhook("gizmo", "operator"))
        .set("/rules/0", json!({"operations": ["CREATE"], "apiGroups": ["apps"], "apiVersions": ["*"], "resources": ["deployments"]}));
    objects.push(webhooks("refusing", [refusing.into()]));
    install(&cluster, &objects);
    cluster.create(widget("users").set("/spec/note", "yes\n\t"));
    let gizmo = cluster.within("gizmo");
    gizmo.wait_for_ready_pods(1);

    let output = uninstall(
        &cluster,
        "-f addon.yaml --yes --delete-custom-resources --backup-secrets -o json",
    )
    .succeeds();

    assert!(!cluster.exists("Namespace", "gizmo") && !cluster.exists(CRD, "widgets.gizmo.test"));
    let folder = output.json()["backup"].as_str().unwrap().to_owned();
    let apply =
        |file| cluster.kubectl("apply --server-side -f").arg(format!("{folder}/{file}")).succeeds();
    apply("prerequisites.yaml");
    cluster.kubectl("wait --for=condition=Established crd/widgets.gizmo.test").succeeds();
    apply("objects.yaml");
    gizmo.wait_for_ready_pods(1);
    assert!(gizmo.exists("Secret", "token"));
    assert_eq!(cluster.get("Widget", "users")["spec"], json!({"size": 1, "note": "yes\n\t"}));
}
