//! eksctl's config files and filters.

use super::Stacks;
use super::account::Kind;
use crate::nodegroup::providers::{Platform, Scene};
use crate::nodegroup::scene::cordoned;
use crate::support::command::Command;
use crate::support::objects::node;

const HEAD: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: prod, region: eu-west-1}\n";
const GROUPS: &str = "nodeGroups: [{name: old, desiredCapacity: 2, maxSize: 3}, {name: planned}]\nmanagedNodeGroups: [{name: web-a}]\n";

fn scene() -> Scene<Stacks> {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    for (kind, name) in [
        (Kind::Managed, "web-a"),
        (Kind::Managed, "web-b"),
        (Kind::Stack, "stray"),
        (Kind::Plain, "plain"),
    ] {
        scene.platform.add(kind, name, [1, 0, 1]);
    }
    scene.cluster.create(node("spot-1").label("karpenter.sh/nodepool", "spot"));
    scene.cluster.home().write("cluster.yaml", format!("{HEAD}{GROUPS}"));
    scene
}

fn deleted(command: Command) -> Vec<String> {
    let plan = command.args(["--dry-run", "-o", "json"]).succeeds().json();
    let steps = plan["steps"].as_array().into_iter().flatten();
    let deletes = steps.filter(|step| step["action"] == "delete" && step["kind"] == "NodeGroup");
    deletes.filter_map(|step| step["name"].as_str().map(Into::into)).collect()
}

#[test]
fn the_file_and_the_globs_select() {
    let scene = scene();
    let selected =
        |flags: &str| deleted(scene.nodegroup(&format!("delete -f cluster.yaml {flags}")));

    assert_eq!(selected(""), ["old", "web-a"]);
    assert_eq!(selected("--include web-*"), ["web-a"]);
    assert_eq!(selected("--include web-*,old --exclude *-a,none"), ["old"]);
    assert_eq!(selected("--only-missing"), ["stray", "web-b"]);
    assert_eq!(selected("--only-missing --include str*"), ["stray"]);
    scene
        .nodegroup("delete -f cluster.yaml --include old,wbe-* --approve")
        .run()
        .exits(2)
        .stderr_has("wbe-* matches no group");
    scene
        .nodegroup("delete -f - --only-missing --approve")
        .stdin(HEAD)
        .run()
        .exits(3)
        .stderr_has("defines no group");
    scene
        .nodegroup("delete -f cluster.yaml")
        .run()
        .exits(3)
        .stderr_has("planned, which the cluster does not have");
    scene.nodegroup("delete -f cluster.yaml --cluster other").run().exits(2);
    scene.nodegroup("delete -f absent.yaml").run().exits(2).stderr_has("absent.yaml");
    assert!(scene.platform.writes().is_empty() && scene.cluster.writes().is_empty());
}

#[test]
fn each_command_takes_the_file() {
    let scene = scene();

    scene.nodegroup("scale -f cluster.yaml --name old --approve").succeeds();
    assert_eq!(scene.platform.size("old"), Some([2, 1, 3]));

    scene
        .nodegroup(
            "drain -f cluster.yaml --only-missing --parallel 2 --max-grace-period 10m --approve",
        )
        .succeeds();
    assert_eq!(cordoned(&scene.cluster), ["stray-1", "web-b-1"]);

    scene
        .nodegroup("delete -f - --only-missing --approve")
        .stdin(format!("{HEAD}{GROUPS}"))
        .succeeds();
    let exists =
        ["old", "web-a", "plain", "web-b", "stray"].map(|name| scene.platform.size(name).is_some());
    assert_eq!(exists, [true, true, true, false, false]);
}

#[test]
fn a_group_that_appears_after_the_question_is_left_alone() {
    let scene = scene();
    let mut drain = scene.nodegroup("drain -f cluster.yaml --only-missing").spawn_on_terminal();
    drain.expect("[y/N]");

    scene.platform.add(Kind::Managed, "newest", [1, 1, 1]);
    drain.type_line("y").wait().success();

    assert_eq!(cordoned(&scene.cluster), ["stray-1", "web-b-1"]);
}
