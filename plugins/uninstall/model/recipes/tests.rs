//! Recipes, sound and damaged.

use itertools::Itertools;
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::fixtures::object;

fn error_in(tail: &str) -> String {
    format!("{:#}", Recipe::parse(&format!("version: 1\nname: agent\n{tail}")).err().unwrap())
}

#[test]
fn a_fault_is_given_with_its_line() {
    for (tail, cause, line) in [
        ("cleanup:\n  env: {A: b}\n  pause: x", "unknown field `pause`", 5),
        ("cleanup:\n  components:\n  - workload: job/x", "daemonset/NAME or deployment/NAME", 5),
        ("selectors:\n- a=b\n- ''", "an empty selector", 5),
        ("cleanup:\n  minimumVersion: soon", "a version such as", 4),
        ("cleanup:\n  installedVersion: '{spec'", "such as {/spec/version}", 4),
        ("cleanup: {components: [{workload: ds/x}]}", "no cleanup env or command", 1),
    ] {
        let error = error_in(tail);
        assert!(error.contains(cause) && error.contains(&format!("line {line}")), "{error}");
    }
    assert!(
        Recipe::parse("version: 2\nlater: key").err().unwrap().to_string().contains("version: 1")
    );
}

#[test]
fn submariner_cleans_from_0_12_and_whatever_is_not_semver() {
    let cleanup = Recipe::built_in().unwrap().remove(0).cleanup;
    assert!(["0.11.2", "v0.11.2", "0.12.0-rc1"].iter().all(|version| cleanup.is_too_old(version)));
    assert!(
        !["0.12.0", "v0.18.1", "devel", "release-0.11", ""]
            .iter()
            .any(|version| cleanup.is_too_old(version))
    );
}

proptest! {
    #![proptest_config(crate::fixtures::seeded(256))]

    #[test]
    fn a_damaged_recipe_is_read_or_refused_with_a_line(at in 0..BUILT_IN[0].len(), cut in 0..30usize, junk in r#"[\[\]{}:*&"\n -z]{0,4}"#) {
        let (head, tail) = BUILT_IN[0].split_at(at);
        if let Err(error) = Recipe::parse(&format!("{head}{junk}{}", tail.get(cut..).unwrap_or_default())) {
            prop_assert!(format!("{error:#}").contains("line "), "{error:#}");
        }
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    let examples = include_str!("../../../../docs/recipes.md").split("```yaml\n").skip(1);
    let parsed = examples.map(|rest| Recipe::parse(rest.split("```").next().unwrap()).unwrap());
    assert!(parsed.count() > 0);
}

#[test]
fn a_recipe_of_0_1_0_opens_with_every_value() {
    let recipe =
        Recipe::parse(include_str!("../../../../tests/fixtures/0.1.0/recipe.yaml")).unwrap();
    let settings =
        Settings(vec![json!({"spec": {"version": "2", "egress": true, "cluster": "east"}})]);
    let kinds = |names: &[KindName]| {
        names.iter().map(|name| format!("{}/{}", name.group, name.kind)).join(" ")
    };
    let matches =
        |patterns: &[Pattern], kind, name| patterns[0].matches(&object(kind, name, json!({})));

    assert_eq!((&*recipe.name, recipe.charts.join(" ")), ("mesh", "mesh-chart".into()));
    assert_eq!((recipe.namespace.as_deref(), recipe.owns_namespace), (Some("apps"), true));
    assert_eq!(recipe.release.as_deref(), Some("mesh-release"));
    assert_eq!(recipe.manifests, ["deploy/", "https://mesh.test/all.yaml"].map(PathBuf::from));
    assert_eq!(recipe.selectors[0].0.to_string(), "app.kubernetes.io/part-of=mesh");
    assert_eq!(kinds(&recipe.objects[0].kinds), "/Secret apps/Deployment");
    assert!(
        matches(&recipe.objects, "Secret", "mesh-a") && !matches(&recipe.objects, "Secret", "a")
    );
    let Named { kind, name } = recipe.settings[0].clone();
    assert_eq!((kinds(&[kind]), name), ("mesh.test/Mesh".into(), "main".into()));
    assert_eq!(recipe.node_labels[0].0, "mesh.test/edge");

    let operator = recipe.operator.unwrap();
    assert!(
        operator.deployment.matches("a-mesh-operator") && operator.finalizer == "mesh.test/cleanup"
    );

    let cleanup = recipe.cleanup;
    assert!(cleanup.is_too_old("1.3.9") && !cleanup.is_too_old("1.4.0"));
    assert_eq!(settings.fill(cleanup.installed_version.as_ref().unwrap()).unwrap(), "2");
    assert_eq!(settings.first_of(&cleanup.pause_image).unwrap(), "r.test/pause:2");
    assert_eq!(cleanup.pause_command, ["sleep", "infinity"]);
    let components =
        cleanup.components().map(|Component { workload, when, containers, env, command }| {
            let when = when.and_then(|condition| settings.fill(&condition));
            json!([workload.resource.kind, workload.name, when, containers, env, command])
        });
    assert_eq!(
        components.collect_vec(),
        [
            json!(["DaemonSet", "mesh-agent", null, [], {"MESH_UNINSTALL": "true"}, ["mesh", "clean"]]),
            json!(["Deployment", "mesh-egress", "true", ["proxy", "routes"],
            {"MESH_UNINSTALL": "true", "SCOPE": "egress"}, ["egress", "clean"]]),
        ]
    );

    let edit = &recipe.config_edits[0];
    assert_eq!(edit.config_map(&settings).unwrap().to_string(), "ConfigMap kube-system/coredns");
    assert_eq!(json!([edit.key, edit.between]), json!(["Corefile", ["mesh-start", "mesh-end"]]));

    let Shared { name, namespaces_of, users, objects, needs } = recipe.shared.unwrap();
    assert_eq!((&*name, &*kinds(&[namespaces_of])), ("the hub", "mesh.test/Hub"));
    assert_eq!((&*kinds(&users.kinds), &*users.field), ("mesh.test/Member", "/spec/cluster"));
    assert_eq!(settings.fill(&users.own).unwrap(), "east");
    assert!(matches(&objects, "ConfigMap", "hub-a"));
    assert!(matches(&needs, "CustomResourceDefinition", "hubs.mesh.test"));
}
