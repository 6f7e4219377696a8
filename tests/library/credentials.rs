//! Credential plugins and auth-providers.

use std::fs;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{as_kubectl, edit_kubeconfig, usual};
use crate::support::Cluster;
use crate::support::relay::Fault;

const API: &str = "client.authentication.k8s.io/v1";

/// Installs a plugin whose runs print `statuses` in turn, the last one for ever.
fn use_plugin(cluster: &Cluster, statuses: &[Value]) {
    let replies = statuses.iter().map(|status| {
        format!("{}\n", json!({"apiVersion": API, "kind": "ExecCredential", "status": status}))
    });
    cluster.home().write("replies", replies.collect::<String>());
    let script = "#!/bin/sh\necho \"$1 $GREETING stdin=$(cat)\" >>runs\nhead -n $(wc -l <runs) replies | tail -n 1\n";
    cluster.home().write_executable("plugin", script);
    let exec = json!({"apiVersion": API, "command": "./plugin", "args": ["get-token"], "interactiveMode": "IfAvailable",
        "env": [{"name": "GREETING", "value": "hello"}]});
    edit_kubeconfig(cluster, |config| {
        config.set("/users/0/user", json!({"token": "", "exec": exec}))
    });
}

fn runs(cluster: &Cluster) -> Vec<String> {
    fs::read_to_string(cluster.home().path().join("runs"))
        .unwrap_or_default()
        .lines()
        .map(Into::into)
        .collect()
}

#[test]
fn the_plugin_runs_once_and_never_sees_piped_input() {
    let cluster = Cluster::shared();
    use_plugin(&cluster, &[json!({"token": cluster.admin().token})]);

    assert_eq!(as_kubectl(&cluster, |run| run.stdin("a manifest")), usual(&cluster));

    assert_eq!(runs(&cluster), ["get-token hello stdin="; 2], "once for kubectl, once for us");
}

#[test]
fn the_plugin_runs_again_after_a_401() {
    let cluster = Cluster::shared();
    use_plugin(&cluster, &[json!({"token": "revoked"}), json!({"token": cluster.admin().token})]);
    cluster.kubectl("tfclean list").succeeds();
    assert_eq!(runs(&cluster).len(), 2);
}

#[test]
fn an_expired_credential_is_never_sent() {
    let cluster = Cluster::shared();
    let expired = json!({"token": "expired", "expirationTimestamp": "2020-01-01T00:00:00Z"});
    use_plugin(&cluster, &[expired, json!({"token": cluster.admin().token})]);
    cluster
        .kubectl("tfclean list -v")
        .succeeds()
        .stderr_has("200 OK")
        .never_prints("401 Un")
        .never_prints(&cluster.admin().token);
    assert_eq!(runs(&cluster).len(), 2);
}

#[test]
fn the_plugin_may_issue_a_client_certificate() {
    let cluster = Cluster::shared();
    let identity = cluster.admin().client_certificate();
    use_plugin(
        &cluster,
        &[json!({"clientCertificateData": identity.certificate, "clientKeyData": identity.key})],
    );
    assert_eq!(as_kubectl(&cluster, |run| run), usual(&cluster));
}

#[test]
fn a_token_flag_wins_over_the_plugin() {
    let cluster = Cluster::shared();
    use_plugin(&cluster, &[json!({"token": "unused"})]);
    assert_eq!(
        as_kubectl(&cluster, |run| run.args(["--token", &cluster.admin().token])),
        usual(&cluster)
    );
    assert!(runs(&cluster).is_empty());
}

#[test]
fn a_plugin_that_does_not_work_is_explained() {
    let cluster = Cluster::shared();
    use_plugin(&cluster, &[json!("hunter2")]);
    cluster
        .kubectl("tfclean list")
        .run()
        .exits(1)
        .stderr_has("printed no ExecCredential")
        .never_prints("hunter2");

    let exec = json!({"apiVersion": API, "command": "absent-plugin", "installHint": "install it from your cloud's SDK"});
    edit_kubeconfig(&cluster, |config| config.set("/users/0/user", json!({"exec": exec})));
    cluster
        .kubectl("tfclean list")
        .run()
        .exits(1)
        .stderr_has("Hint: install it from your cloud's SDK");
}

#[test]
fn a_plain_http_server_gets_no_credential() {
    let cluster = Cluster::shared();
    use_plugin(&cluster, &[json!({"token": cluster.admin().token})]);
    cluster
        .kubectl("tfclean list --server")
        .arg(cluster.url().replace("https", "http"))
        .run()
        .exits(1);
    assert!(runs(&cluster).is_empty());
}

#[test]
fn an_oidc_token_is_used_and_its_refresh_token_never_spent() {
    let cluster = Cluster::shared();
    let issuer = cluster.relay(|_| Fault::status(500));
    let use_token = |token: &str| {
        let config = json!({"id-token": token, "refresh-token": "once-only", "client-id": "kubectl", "client-secret": "s", "idp-issuer-url": issuer.url()});
        let user = json!({"auth-provider": {"name": "oidc", "config": config}});
        edit_kubeconfig(&cluster, |config| config.set("/users/0/user", user));
    };
    use_token(&cluster.admin().token);
    cluster.kubectl("tfclean list").succeeds();

    use_token(&format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1000}"#)));
    let expired = cluster.kubectl("tfclean list").run().exits(1).never_prints("once-only");
    expired.stderr_has("run again: kubectl get --raw /version --context=test");
    assert_eq!(issuer.connections(), 0);
}
