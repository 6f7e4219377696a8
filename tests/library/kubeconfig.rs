//! A kubeconfig resolves as it does for kubectl, or to an error.

use base64::prelude::*;
use itertools::Itertools;
use serde_json::json;
use tokio_rustls::TlsAcceptor;

use super::{as_kubectl, edit_kubeconfig, usual};
use crate::support::command::Command;
use crate::support::net::{self, Listener};
use crate::support::objects::*;
use crate::support::proxy::Proxy;
use crate::support::{Cluster, pki};

#[test]
fn a_list_of_files_is_merged() {
    let cluster = Cluster::shared();
    let blank = json!({"kind": "Config", "apiVersion": "v1", "current-context": "", "clusters": null,
        "contexts": [{"name": "unfinished", "context": {"namespace": "x"}}]});
    cluster.home().write("first", blank.to_string());
    cluster.home().write("empty", "");
    let loser = Object::from(cluster.kubeconfig()).set("/contexts/0/context/namespace", "default");
    cluster.home().write("last", loser.to_string());

    let seen =
        as_kubectl(&cluster, |run| run.env("KUBECONFIG", "missing::first:empty:kubeconfig:last"));

    assert_eq!(seen, usual(&cluster));
}

#[test]
fn the_home_folder_has_the_default_kubeconfig() {
    let cluster = Cluster::shared();
    cluster.home().write(".kube/config", cluster.kubeconfig().to_string());
    assert_eq!(as_kubectl(&cluster, |run| run.env("KUBECONFIG", "")), usual(&cluster));
}

#[test]
fn a_blank_namespace_is_the_default_one() {
    let cluster = Cluster::shared();
    edit_kubeconfig(&cluster, |config| config.set("/contexts/0/context/namespace", ""));
    assert_eq!(as_kubectl(&cluster, |run| run).unwrap().1, "default");
}

#[test]
fn flags_override_the_context() {
    let cluster = Cluster::shared();
    let tenant = cluster.tenant();
    cluster.grant(&tenant, [rule("list", "*", "*")]);
    edit_kubeconfig(&cluster, |config| {
        let other = json!({"cluster": "test", "user": "test", "namespace": "kube-public"});
        config
            .set("/users/-", json!({"name": "tenant", "user": {"token": tenant.token}}))
            .set("/contexts/-", json!({"name": "other", "context": other}))
    });
    let with = |flags: &[&str]| as_kubectl(&cluster, |run| run.args(flags)).unwrap();

    assert_eq!(with(&["--context", "other"]).1, "kube-public");
    assert_eq!(with(&["--context", "other", "-n", "default"]).1, "default");
    assert_eq!(with(&["--user", "tenant"]).0, tenant.name);
    assert_eq!(with(&["--token", &tenant.token]).0, tenant.name);
    let impersonated = with(&["--as", &tenant.name, "--as-group", "a", "--as-uid", "7"]).0;
    assert_eq!(impersonated, format!("{} as {}", cluster.admin().name, tenant.name));
}

#[test]
fn flags_alone_need_no_kubeconfig() {
    let cluster = Cluster::shared();
    cluster.home().write("kubeconfig", "");
    cluster.home().write("ca.crt", pki::ca_pem());
    let identity = cluster.admin().client_certificate();
    cluster.home().write("me.crt", identity.certificate);
    cluster.home().write("me.key", identity.key);
    let with = |flags: String| {
        let place = ["--server", cluster.url(), "-n", cluster.namespace()];
        as_kubectl(&cluster, |run| run.args(place).args(flags.split(' ')))
    };
    let token = format!("--token={}", cluster.admin().token);

    assert_eq!(with(format!("{token} --certificate-authority=ca.crt")), usual(&cluster));
    assert_eq!(with(format!("{token} --insecure-skip-tls-verify")), usual(&cluster));
    let certificate =
        "--client-certificate=me.crt --client-key=me.key --certificate-authority=ca.crt";
    assert_eq!(with(certificate.into()), usual(&cluster));
    assert_eq!(with(format!("{certificate} --tls-server-name=localhost")), usual(&cluster));
    assert_eq!(with(format!("{certificate} --tls-server-name=another.invalid")), None);
    assert_eq!(with(token), None, "nobody vouches for the server");
}

#[test]
fn paths_are_relative_to_the_kubeconfig_and_a_token_file_may_end_in_a_newline() {
    let cluster = Cluster::shared();
    let config = Object::from(cluster.kubeconfig())
        .set(
            "/clusters/0/cluster",
            json!({"server": cluster.url(), "certificate-authority": "ca.crt"}),
        )
        .set("/users/0/user", json!({"token": "", "tokenFile": "token"}));
    cluster.home().write("elsewhere/config", config.to_string());
    cluster.home().write("elsewhere/ca.crt", pki::ca_pem());
    cluster.home().write("elsewhere/token", format!("{}\n", cluster.admin().token));

    assert_eq!(
        as_kubectl(&cluster, |run| run.arg("--kubeconfig=elsewhere/config")),
        usual(&cluster)
    );
}

#[test]
fn a_kubeconfig_saved_on_windows_works() {
    let cluster = Cluster::shared();
    let text = format!(
        "\u{feff}{}",
        serde_yaml::to_string(&cluster.kubeconfig()).unwrap().replace('\n', "\r\n")
    );
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        cluster.home().write("kubeconfig", bytes);
        assert_eq!(as_kubectl(&cluster, |run| run), usual(&cluster));
    }
}

#[test]
fn what_kubectl_refuses_is_a_usage_error() {
    let cluster = Cluster::shared();
    cluster
        .home()
        .write("broken", format!("users:\n- user:\n    token: \"{}\n", cluster.admin().token));
    let cases = [
        ("--context=tset", "did you mean \"test\"?"),
        ("--user=nobody", "no user \"nobody\""),
        ("--cluster=none", "no cluster \"none\""),
        ("--kubeconfig=missing", "cannot read the kubeconfig missing"),
        ("--kubeconfig=broken", "line 3"),
        ("--as-group=admins", "need --as"),
    ];
    for (flag, cause) in cases {
        assert_eq!(as_kubectl(&cluster, |run| run.arg(flag)), None, "{flag}");
        cluster
            .kubectl("tfclean list")
            .arg(flag)
            .run()
            .exits(2)
            .stderr_has(cause)
            .never_prints(&cluster.admin().token);
    }
}

#[test]
fn an_unset_variable_does_not_fall_back_to_the_current_context() {
    let cluster = Cluster::shared();
    for flag in ["--context", "--namespace", "--kubeconfig", "--selector", "--prefix"] {
        cluster.kubectl("tfclean --yes").args([flag, ""]).run().exits(2);
    }
    assert!(cluster.requests().is_empty());
}

/// Runs kubectl in a private mount namespace that has a service account where a pod has it.
fn in_pod(cluster: &Cluster, arguments: &str) -> Command {
    cluster.home().write("account/token", &cluster.admin().token);
    cluster.home().write("account/ca.crt", pki::ca_pem());
    cluster.home().write("account/namespace", cluster.namespace());
    let script = "mount -t tmpfs tmpfs /var/run && mkdir -p /var/run/secrets/kubernetes.io \
        && cp -r account /var/run/secrets/kubernetes.io/serviceaccount && exec kubectl \"$@\"";
    cluster
        .command("unshare", "--map-root-user --mount sh -c")
        .args([script, "sh"])
        .args(arguments.split_whitespace())
        .env("KUBECONFIG", "")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", cluster.port().to_string())
}

#[test]
fn a_pod_uses_its_service_account_only_when_it_has_no_kubeconfig_at_all() {
    let cluster = Cluster::shared();
    cluster.create(pod("tf-ps0"));
    cluster.home().write("broken", "clusters: [");
    let no_context = Object::from(cluster.kubeconfig()).set("/current-context", "");
    cluster.home().write("undecided", no_context.to_string());

    for file in ["broken", "undecided", "mistyped"] {
        in_pod(&cluster, "tfclean list").env("KUBECONFIG", file).run().exits(2);
    }
    in_pod(&cluster, "tfclean list --context prod").run().exits(2);
    assert!(cluster.requests().is_empty());

    in_pod(&cluster, "get pods").succeeds().stdout_has("tf-ps0");
    in_pod(&cluster, "tfclean --yes").run().exits(2).stderr_has("--backup-dir");
    assert!(cluster.writes().is_empty());
    in_pod(&cluster, "tfclean --yes --backup-dir backups").succeeds();
    assert!(cluster.names("Pod").is_empty());
}

#[test]
fn proxies_are_chosen_as_kubectl_chooses_them() {
    let cluster = Cluster::shared();
    let (stated, inherited) = (Proxy::to(cluster.port()), Proxy::to(cluster.port()));
    let address = inherited.url().replace("http://", "");
    let behind = |config: Object| {
        config.set("/clusters/0/cluster/server", format!("https://{}", pki::UNRESOLVABLE_HOST))
    };

    assert_eq!(as_kubectl(&cluster, |run| run.env("HTTPS_PROXY", &address)), usual(&cluster));
    edit_kubeconfig(&cluster, |config| {
        behind(config)
            .set("/clusters/0/cluster/proxy-url", stated.url().replace("//", "//me:p%40ss@"))
    });
    assert_eq!(
        as_kubectl(&cluster, |run| run.env("HTTPS_PROXY", &address).env("NO_PROXY", "*")),
        usual(&cluster)
    );
    let logins = stated.tunnels().into_iter().map(|tunnel| tunnel.authorization);
    assert_eq!(logins.dedup().collect_vec(), [Some("Basic bWU6cEBzcw==".into())], "me:p@ss");
    assert!(inherited.targets().is_empty(), "loopback and proxy-url both bypass HTTPS_PROXY");

    edit_kubeconfig(&cluster, behind);
    assert_eq!(
        as_kubectl(&cluster, |run| run.env("HTTPS_PROXY", &address).env("NO_PROXY", "other,")),
        usual(&cluster)
    );
    assert_eq!(inherited.targets()[0], "cluster.invalid:443");
}

#[test]
fn a_server_may_be_trusted_by_its_own_certificate() {
    let cluster = Cluster::shared();
    let connect = format!("openssl s_client -connect 127.0.0.1:{} | openssl x509", cluster.port());
    let own = cluster.command("sh", "-c").arg(connect).succeeds().stdout;
    let trust = |pem: &str| {
        let data = BASE64_STANDARD.encode(pem);
        edit_kubeconfig(&cluster, |config| {
            config.set("/clusters/0/cluster/certificate-authority-data", data)
        });
        as_kubectl(&cluster, |run| run)
    };

    assert_eq!(trust(&own), usual(&cluster));
    assert_eq!(trust(&pki::server_identity().certificate), None);
}

#[test]
fn a_pinned_certificate_must_not_have_expired() {
    let cluster = Cluster::shared();
    let connect = |identity: pki::Identity| {
        let tls = TlsAcceptor::from(pki::server_config(&identity));
        let server = Listener::start(move |stream| {
            let handshake = tls.accept(stream);
            async move {
                let teapot = async |_| {
                    Ok(http::Response::builder().status(418).body(net::body("".into()))?)
                };
                if let Ok(stream) = handshake.await {
                    net::serve_http(stream, teapot).await;
                }
            }
        });
        let authority = cluster.home().write("pinned.pem", identity.certificate);
        let list = cluster.kubectl("tfclean list --certificate-authority").arg(authority);
        list.server(&format!("https://127.0.0.1:{}", server.port)).run().exits(1)
    };

    connect(pki::self_signed(2200)).stderr_has("418");
    connect(pki::self_signed(2020)).stderr_has("expired").never_prints("418 I");
}

#[test]
fn a_binary_tag_and_a_latin1_comment_are_read_as_kubectl_reads_them() {
    let cluster = Cluster::shared();
    let authority = BASE64_STANDARD.encode(BASE64_STANDARD.encode(pki::ca_pem()));
    let lines = authority.as_bytes().chunks(76).map(String::from_utf8_lossy).join("\n      ");
    let (server, token, namespace) = (cluster.url(), &cluster.admin().token, cluster.namespace());
    let config = format!(
        "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a, namespace: {namespace}}}}}]\n\
         users: [{{name: a, user: {{token: '{token}'}}}}]\nclusters:\n- name: a\n  cluster:\n    server: {server}\n    \
         certificate-authority-data: !!binary |\n      {lines}\n"
    );
    cluster.home().write("kubeconfig", &config);
    assert_eq!(as_kubectl(&cluster, |run| run), usual(&cluster));
    cluster.home().write("kubeconfig", [b"# caf\xe9\n", config.as_bytes()].concat());
    cluster.kubectl("tfclean list").succeeds();
}

#[test]
fn a_file_that_never_ends_is_refused() {
    let cluster = Cluster::shared();
    for flag in ["--kubeconfig", "--certificate-authority"] {
        let output = cluster.kubectl("tfclean list").args([flag, "/dev/zero"]).run();
        output.exits(2).stderr_has("/dev/zero: it is larger than 64 MB");
    }
}
