//! Input that is large, deep or oddly encoded.

use std::io::Write;

use base64::prelude::*;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::command::Command;
use crate::support::objects::*;

/// `limit` is an option of the shell's `ulimit`.
fn limited(cluster: &Cluster, limit: &str, arguments: &str) -> Command {
    cluster.command("sh", "-c").arg(format!("ulimit {limit} && exec kubectl-uninstall {arguments}"))
}

#[test]
fn a_helm_record_past_the_limit_fails_in_little_memory() {
    let cluster = Cluster::shared();
    let mut packed = GzEncoder::new(Vec::new(), Compression::new(2));
    packed.write_all(br##"{"manifest": "#"##).unwrap();
    packed.write_all(&vec![b' '; 70 << 20]).unwrap();
    packed.write_all(br#""}"#).unwrap();
    let record = secret("sh.helm.release.v1.big.v1")
        .set("/stringData/release", BASE64_STANDARD.encode(packed.finish().unwrap()));
    let labels = [("owner", "helm"), ("name", "big"), ("status", "deployed"), ("version", "1")];
    cluster.create(labels.iter().fold(record, |record, (key, value)| record.label(key, value)));

    let output = limited(&cluster, "-d 300000", "helm/big --yes").run();

    cluster.delete("Secret", "sh.helm.release.v1.big.v1");
    output.exits(1).stderr_has("unpacks to more than the limit of 64 MB");
    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn a_large_manifest_is_planned_in_little_memory() {
    let cluster = Cluster::shared();
    cluster.create(config_map("map-0"));
    let fields: String = (0..5000).map(|index| format!("  f{index}:\n    a: {{b: c}}\n")).collect();
    let document = |index| {
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: map-{index}}}\nx:\n{fields}"
        )
    };
    cluster.home().write("large.yaml", (0..50).map(document).collect::<String>());

    limited(&cluster, "-d 150000", "-f large.yaml --dry-run").succeeds().stdout_has("map-0");
}

#[test]
fn a_deeply_nested_manifest_is_refused_at_once() {
    let cluster = Cluster::shared();
    cluster.create(config_map("settings"));
    let nested = |depth| {
        let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\nnested: ";
        cluster
            .home()
            .write("nested.yaml", [head, &"[".repeat(depth), &"]".repeat(depth)].concat());
        limited(&cluster, "-t 3", "-f nested.yaml --dry-run").run()
    };

    nested(10).success().stdout_has("settings");
    nested(100_000).exits(2).stderr_has("nested.yaml: ");
}

#[test]
fn a_latin1_byte_in_a_comment_is_read_as_kubectl_reads_it() {
    let cluster = Cluster::shared();
    let manifest = b"# caf\xe9\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n";
    cluster.home().write("addon.yaml", manifest);
    cluster.kubectl("apply -f addon.yaml").succeeds();

    uninstall(&cluster, "-f addon.yaml --yes").succeeds();

    assert!(!cluster.exists("ConfigMap", "settings"));
}
