//! What shows that a workload or a Service is part of a classic TensorFlow cluster.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use teardown::object::{Labels, Meta};

const ROLES: [&str; 6] = ["worker", "ps", "chief", "master", "evaluator", "tensorboard"];

/// Things that are named after TensorFlow or Terraform, and may carry the same variables, but do not train.
const LOOKALIKES: [(&str, &str); 7] = [
    ("tf-serving", "TensorFlow Serving"),
    ("tf-job-operator", "the TFJob operator"),
    ("tf-job-dashboard", "the TFJob dashboard"),
    ("tf-notebook", "a notebook"),
    ("tf-hub", "JupyterHub"),
    ("tf-controller", "Terraform's controller"),
    ("tf-runner", "a Terraform runner"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub cluster: String,
    /// Completes "it …".
    pub sign: &'static str,
    /// Made by TensorFlow's own test generator, or named as it names tasks.
    pub is_stock: bool,
}

pub fn of_task(meta: &Meta, pod_labels: &Labels, spec: &PodSpec) -> Option<Evidence> {
    let name = task_name(meta);
    if lookalike(name).is_some() {
        return None;
    }
    of_labels(name, pod_labels).or_else(|| {
        let sign = spec.containers.iter().find_map(container_sign).or_else(|| name_sign(name))?;
        Some(Evidence { cluster: cluster_name(name), sign, is_stock: has_stock_name(name) })
    })
}

/// For a Service that selects nothing any more.
pub fn of_service(name: &str, selector: &Labels) -> Option<Evidence> {
    let by_name = || {
        Some(Evidence {
            cluster: cluster_name(name),
            sign: name_sign(name)?,
            is_stock: has_stock_name(name),
        })
    };
    let by_selector = of_labels(name, selector)
        .map(|found| Evidence { sign: "selects a generator's labels", ..found });
    if lookalike(name).is_some() { None } else { by_name().or(by_selector) }
}

/// What an object with this name really is, if it is a known lookalike.
pub fn lookalike(name: &str) -> Option<&'static str> {
    let is = |known: &str| match name.strip_prefix(known) {
        Some(rest) => rest.is_empty() || rest.starts_with('-'),
        None => known == "tf-runner" && name.ends_with("-tf-runner"),
    };
    LOOKALIKES.into_iter().find(|(known, _)| is(known)).map(|(_, what)| what)
}

/// A pod that outlived its controller goes by that controller's name.
fn task_name(meta: &Meta) -> &str {
    let Some(owner) = meta.controller() else { return &meta.name };
    let deployment = meta
        .label("pod-template-hash")
        .and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    deployment.unwrap_or(&owner.name)
}

fn of_labels(name: &str, labels: &Labels) -> Option<Evidence> {
    let sign = "has a generator's labels";
    if ["tf-worker", "tf-ps"]
        .iter()
        .any(|key| labels.get(*key).is_some_and(|index| is_number(index)))
    {
        let cluster = labels.get("name-prefix").cloned().unwrap_or_else(|| cluster_name(name));
        return Some(Evidence { cluster, sign, is_stock: true });
    }
    // These three keys are common elsewhere, so the name must be the generator's too.
    let (cluster, role, index) = (labels.get("name")?, labels.get("job")?, labels.get("task")?);
    let generated = ROLES.contains(&role.as_str())
        && is_number(index)
        && name == format!("{cluster}-{role}-{index}");
    generated.then(|| Evidence { cluster: cluster.clone(), sign, is_stock: has_stock_name(name) })
}

fn container_sign(container: &Container) -> Option<&'static str> {
    // Terraform users have a TF_CONFIG too, but theirs describes no cluster.
    let describes_cluster =
        |text: &str| text.contains('{') && (text.contains("cluster") || text.contains("task"));
    let mut variables =
        container.env.iter().flatten().filter(|variable| variable.name == "TF_CONFIG");
    let words = || container.command.iter().chain(&container.args).flatten();
    let has_word = |part: &str| words().any(|word| word.contains(part));
    if variables.any(|variable| {
        variable.value_from.is_some() || variable.value.as_deref().is_some_and(describes_cluster)
    }) || words().any(|word| {
        word.split_once("TF_CONFIG=").is_some_and(|(_, value)| describes_cluster(value))
    }) {
        Some("sets TF_CONFIG")
    } else {
        let indexed = has_word("--task_index") || has_word("--task_id");
        (indexed && has_word("--job_name")).then_some("has --job_name and a task index")
    }
}

/// `tf-worker0`, `tf-ps-1`.
fn name_sign(name: &str) -> Option<&'static str> {
    let rest = name.strip_prefix("tf-")?;
    let index = ROLES
        .iter()
        .filter(|role| **role != "tensorboard")
        .find_map(|role| rest.strip_prefix(role))?;
    is_number(index.strip_prefix('-').unwrap_or(index)).then_some("is named like a task")
}

fn has_stock_name(name: &str) -> bool {
    let rests = ["tf-worker", "tf-ps"].into_iter().filter_map(|start| name.strip_prefix(start));
    rests.into_iter().any(|rest| !rest.starts_with(char::is_alphabetic))
}

/// What stands before the role: `mnist` for `mnist-worker-0`. With no role, the name less its index.
fn cluster_name(name: &str) -> String {
    let words: Vec<_> = name.split('-').collect();
    let role = words
        .iter()
        .rposition(|word| ROLES.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit())));
    match role.or_else(|| words.last().is_some_and(|word| is_number(word)).then(|| words.len() - 1))
    {
        Some(0) => "unnamed".into(),
        Some(end) => words[..end].join("-"),
        None => name.into(),
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, from_value, json};

    use super::*;

    fn found(name: &str, labels: Value, mut container: Value) -> Option<(String, bool)> {
        container["name"] = "main".into();
        let spec = from_value(json!({"containers": [container]})).expect("a pod spec");
        let meta = Meta { name: name.into(), ..Meta::default() };
        of_task(&meta, &from_value(labels).expect("labels"), &spec)
            .map(|found| (found.cluster, found.is_stock))
    }

    fn tf_config(value: &str) -> Value {
        json!({"env": [{"name": "TF_CONFIG", "value": value}]})
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn a_task_of_any_name_has_a_cluster_that_can_be_named(
            name in "(tf|worker|ps|master|é|0|12|a)(-?(tf|worker|ps|runner|serving|é|0|12|a)){0,4}",
        ) {
            let task = found(&name, json!({}), tf_config(r#"{"task": {}}"#));
            prop_assert_eq!(task.is_none(), lookalike(&name).is_some());
            for (cluster, _) in task.iter() {
                prop_assert!(cluster == "unnamed" || name.starts_with(cluster));
                prop_assert!(crate::model::target::Target::parse(cluster).is_ok());
            }
        }

        #[test]
        fn only_text_that_describes_a_cluster_is_evidence(
            text in r#"(TF_CONFIG=|\{|\}|"|cluster|task|é|=| |\x00){0,8}"#,
        ) {
            let describes = text.contains('{') && ["cluster", "task"].iter().any(|word| text.contains(word));
            prop_assert_eq!(found("a", json!({}), tf_config(&text)).is_some(), describes);
            let is_exported = found("a", json!({}), json!({"args": [text]})).is_some();
            prop_assert!(!is_exported || (describes && text.contains("TF_CONFIG=")));
        }
    }

    #[test]
    fn only_an_exact_name_is_evidence() {
        for name in ["tf-worker0", "tf-worker-0", "tf-ps12"] {
            assert_eq!(found(name, json!({}), json!({})), Some(("tf".into(), true)), "{name}");
        }
        for name in [
            "tf-worker",
            "tf-worker-",
            "tf-worker0-cache",
            "tf-psql1",
            "ctf-worker0",
            "tf-tensorboard-0",
        ] {
            assert_eq!(found(name, json!({}), json!({})), None, "{name}");
        }
    }

    #[test]
    fn generators_are_known_by_their_labels() {
        let stock = json!({"tf-ps": "0", "name-prefix": "exp"});
        assert_eq!(found("exp-ps0", stock, json!({})), Some(("exp".into(), true)));
        let ecosystem = || json!({"name": "mnist", "job": "worker", "task": "1"});
        assert_eq!(found("mnist-worker-1", ecosystem(), json!({})), Some(("mnist".into(), false)));
        assert_eq!(found("mail-queue", ecosystem(), json!({})), None);
        assert_eq!(found("plan", json!({"tf-worker": "true"}), json!({})), None);
    }

    #[test]
    fn containers_give_a_task_away() {
        let signs = [
            tf_config(r#"{"cluster": {"ps": ["a:1"]}, "task": {"index": $(INDEX)}}"#),
            json!({"args": ["--job_name", "ps", "--task_index", "0"]}),
            json!({"command": ["sh", "-c", "export TF_CONFIG='{\"cluster\": {}}'; train"]}),
        ];
        for container in signs {
            assert_eq!(
                found("bert-large-ps-0", json!({}), container),
                Some(("bert-large".into(), false))
            );
        }
        for container in [
            tf_config("/etc/terraform.rc"),
            tf_config("{}"),
            json!({"args": ["--job_name=export"]}),
        ] {
            assert_eq!(found("bert-large-ps-0", json!({}), container), None);
        }
    }

    #[test]
    fn lookalikes_are_not_tasks_whatever_they_carry() {
        for name in
            ["tf-serving", "tf-serving-v2", "tf-notebook-0", "tf-controller", "vpc-tf-runner"]
        {
            assert_eq!(found(name, json!({}), tf_config(r#"{"task": {}}"#)), None, "{name}");
        }
    }

    #[test]
    fn a_cluster_is_named_after_what_its_tasks_share() {
        let names =
            ["a-master-thesis-worker-0", "resnet50-ps", "trainer-3", "resnet50", "worker-0"]
                .map(cluster_name);
        assert_eq!(names, ["a-master-thesis", "resnet50", "trainer", "resnet50", "unnamed"]);
    }
}
