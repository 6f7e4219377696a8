//! Others act while a run is under way.

use std::sync::mpsc;

use parking_lot::Mutex;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::{Fault, Request};
use crate::support::{Cluster, wait};

#[test]
fn what_is_made_while_the_question_is_open_stops_its_namespace() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("settings")]);
    let mut asking = uninstall(&cluster, "addon --delete-namespace").spawn_on_terminal();
    asking.expect("Type \"addon\" to go on");

    cluster.create(deployment("newcomer", 0));

    asking.type_line("addon").wait().exits(3).prints("newcomer");
    assert!(cluster.exists("Deployment", "newcomer") && cluster.exists("ConfigMap", "settings"));
}

#[test]
fn a_second_run_waits_for_the_first_and_no_hook_runs_twice() {
    type Moment = fn(&Request) -> bool;
    let moments: [(Moment, &str); 4] = [
        (|request| request.is("POST", "/jobs"), ""),
        (|request| request.is("PATCH", "/secrets/"), "--no-hooks"),
        (|request| request.is("DELETE", "/configmaps/settings"), ""),
        (|request| request.is("DELETE", "/secrets/"), ""),
    ];
    for (has_come, flags) in moments {
        let cluster = Cluster::shared();
        let hooks = [hook(job("before"), "pre-delete"), hook(job("after"), "post-delete")];
        release(&cluster, &[&hooks[..], &[config_map("settings")]].concat());
        let (go_on, held) = mpsc::channel::<()>();
        let held = Mutex::new(held);
        let relay = cluster.relay(move |request| {
            if has_come(request) {
                held.lock().recv().ok();
            }
            Fault::Pass
        });
        let command = uninstall(&cluster, "addon --yes --ignore-not-found");
        let mut first = command.clone().via(&relay).spawn();
        wait::until("the moment", || relay.requests().iter().any(has_come));

        let mut second = command.args(flags.split_whitespace()).spawn();
        second.expect("another run is at work");
        drop(go_on);

        first.wait().success();
        second.wait().success();
        let jobs = cluster.writes().into_iter().filter(|write| write.resource == "jobs");
        let created = jobs.filter(|write| write.verb == "create").map(|write| write.name);
        assert_eq!(created.collect::<Vec<_>>(), ["before", "after"]);
        assert!(releases(&cluster).is_empty() && cluster.list("Lease").is_empty());
    }
}
