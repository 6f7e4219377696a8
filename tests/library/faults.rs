//! A server that fails, throttles, resets or goes silent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::classic::{assert_empty, stock_cluster};
use crate::support::objects::*;
use crate::support::relay::{Fault, Request, first};
use crate::support::{Cluster, kubelet};

fn is_delete(request: &Request) -> bool {
    request.method == "DELETE"
}

#[test]
fn passing_faults_are_ridden_out() {
    let cluster = Cluster::shared();
    let is_list: fn(&Request) -> bool = |request| request.method == "GET";
    let cases = [
        (is_list, Fault::status(503)),
        (is_list, Fault::ResetBefore),
        (is_delete, Fault::status(500)),
        (is_delete, Fault::throttle(1)),
        (is_delete, Fault::ResetAfter),
        (is_delete, Fault::Silence),
        (Request::is_watch, Fault::expired_watch()),
        (Request::is_watch, Fault::Silence),
    ];
    for (matches, fault) in cases {
        stock_cluster(&cluster, 2);
        let relay = cluster.relay(first(2, matches, fault));
        cluster.kubectl("tfclean --yes --request-timeout 3s").via(&relay).succeeds();
        assert_empty(&cluster);
    }
}

#[test]
fn an_error_is_never_read_as_empty() {
    let cluster = Cluster::shared();
    let cases = [
        (Fault::status(500), "injected fault 500"),
        (Fault::body(404, "404 page not found"), "404 Not Found"),
        (Fault::body(403, r#"{"error": "ask the gateway"}"#), "403 Forbidden"),
        (Fault::body(200, "<html>Sign in</html>"), "cannot read the list of pods"),
        (Fault::body(200, r#"{"metadata": {}}"#), "cannot read the list of pods"),
    ];
    for (fault, cause) in cases {
        let relay = cluster.relay(first(usize::MAX, |request| request.is("GET", "/pods"), fault));
        let output =
            cluster.kubectl("tfclean --yes -o json").via(&relay).run().exits(1).stderr_has(cause);
        assert!(output.json()["error"]["message"].as_str().unwrap().contains(cause));
    }
}

#[test]
fn a_404_that_names_no_object_does_not_mean_deleted() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0"));
    let relay = cluster.relay(first(usize::MAX, is_delete, Fault::body(404, "no such route")));
    cluster.kubectl("tfclean --yes").via(&relay).run().exits(1).stderr_has("404 Not Found");
}

#[test]
fn a_silent_server_hits_a_deadline() {
    let cluster = Cluster::shared();
    let relay = cluster.relay(|_| Fault::Silence);
    cluster
        .kubectl("tfclean list --request-timeout 1")
        .via(&relay)
        .run()
        .exits(1)
        .stderr_has("no answer within 1s");
    cluster
        .kubectl("tfclean --yes --timeout 1s")
        .via(&relay)
        .run()
        .exits(1)
        .stderr_has("timed out after 1s; nothing was changed");
}

#[test]
fn a_failed_step_holds_back_only_what_waits_for_it() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 2);
    let relay = cluster.relay(first(
        usize::MAX,
        |request| request.is("DELETE", "services/tf-worker0"),
        Fault::status(422),
    ));

    let report = cluster.kubectl("tfclean --yes -o json").via(&relay).run().exits(1).json();

    let results: Vec<_> =
        report["steps"].as_array().unwrap().iter().map(|step| &step["result"]).collect();
    assert_eq!(results, ["failed", "done", "skipped", "done"]);
    assert_eq!(cluster.names("ReplicationController"), ["tf-worker0"]);
}

#[test]
fn requests_are_few_bounded_and_signed_and_warnings_print_once() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 10);
    let relay = cluster.relay(|request| match is_delete(request) {
        true => Fault::Delay(Duration::from_millis(30)),
        false => Fault::Warn("this API is old".into()),
    });

    let output = cluster.kubectl("tfclean --yes --concurrency 3").via(&relay).succeeds();

    assert_eq!(output.stderr.matches("Warning: this API is old").count(), 1);
    assert!(relay.peak_in_flight() <= 4, "three requests and a watch");
    let requests = cluster.requests();
    assert!(requests.iter().all(|request| request.user_agent.starts_with("kubectl-tfclean/")));
    assert_eq!(
        requests.iter().filter(|request| request.verb == "create").count(),
        3,
        "one review for each right"
    );
}

#[test]
fn a_429_holds_back_every_request() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 10);
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let seen = arrivals.clone();
    let relay = cluster.relay(move |request| {
        let mut deletes = seen.lock();
        deletes.extend(is_delete(request).then(Instant::now));
        match deletes.len() {
            _ if !is_delete(request) => Fault::Pass,
            1 => Fault::throttle(2),
            // Its slot comes free once the 429 has arrived.
            2 => Fault::Delay(Duration::from_secs(1)),
            _ => Fault::Pass,
        }
    });

    cluster.kubectl("tfclean --yes --concurrency 2").via(&relay).succeeds();

    let arrivals = arrivals.lock();
    assert!(arrivals[2] - arrivals[0] >= Duration::from_secs(2), "another slot did not wait");
}

#[test]
fn a_whole_run_shares_one_connection() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 30);
    let relay = cluster.relay(|_| Fault::Pass);

    cluster.kubectl("tfclean --yes").via(&relay).succeeds();

    assert_eq!(relay.connections(), 1);
}

#[test]
fn a_long_list_is_paged_and_starts_again_when_it_expires() {
    let cluster = Cluster::shared();
    cluster.create_all((0..1010).map(|index| {
        service(&format!("tf-ps{index}"))
            .set("/spec/clusterIP", "None")
            .set("/spec/selector", json!(null))
    }));
    let relay =
        cluster.relay(first(1, |request| request.is("GET", "continue="), Fault::status(410)));
    let listed = cluster.kubectl("tfclean list -o json").via(&relay).succeeds().json();
    assert_eq!(listed["items"][0]["services"], 1010);
}

#[test]
fn a_run_outlasts_a_restart_of_the_api_server() {
    let cluster = Cluster::fresh();
    cluster.create_all([
        node("only"),
        pod("tf-ps0").finalizer("example.test/hold").annotation(kubelet::COMPLETE, ""),
    ]);
    let mut run = cluster.kubectl("tfclean --yes").spawn();
    run.expect("finalizer example.test/hold");

    cluster.restart_api_server();
    cluster.patch("Pod", "tf-ps0", json!({"metadata": {"finalizers": null}}));

    run.wait().success();
}
