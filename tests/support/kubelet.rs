//! Stands in for the kubelet on simulated nodes: it reports status and serves logs, and runs nothing.
//! Annotations steer it. Pods get no address, so nothing ever dials one.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use itertools::Itertools;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::net::{self, Listener, Spawner, Tasks};
use super::objects::{Object, name_of, uid_of};
use super::rest::{Rest, elements, text};

/// On a pod: how long it takes to start, such as `500ms`.
pub const READY_AFTER: &str = "kubelet.test/ready-after";
/// On a pod: how long it takes to stop once deleted.
pub const STOP_AFTER: &str = "kubelet.test/stop-after";
/// On a pod: it runs but is never ready.
pub const NEVER_READY: &str = "kubelet.test/never-ready";
/// On a Job's pod: it does not complete.
pub const KEEP_RUNNING: &str = "kubelet.test/keep-running";
/// On a pod: it completes, as a Job's would.
pub const COMPLETE: &str = "kubelet.test/complete";
/// On a pod: its containers exit 1.
pub const FAIL: &str = "kubelet.test/fail";
/// On a pod: the log of each container. `kubelet.test/log.<container>` sets that of one.
pub const LOG: &str = "kubelet.test/log";
/// On a pod: the test sets its status.
pub const OWN_STATUS: &str = "kubelet.test/own-status";
/// On a node: this kubelet runs it.
pub const SIMULATED: &str = "kubelet.test/simulated";
/// On a node: its pods neither start nor stop until this is removed.
pub const DEAD: &str = "kubelet.test/dead";
/// On a node: init containers exit 1.
pub const FAIL_INIT: &str = "kubelet.test/fail-init";

const BOUND_PODS: &str = "/api/v1/pods?fieldSelector=spec.nodeName!%3D";
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Kubelet {
    logs: Listener,
    _pods: Tasks,
}

impl Kubelet {
    pub fn start(rest: Rest) -> Self {
        let pods = Tasks::spawn(|tasks| {
            PodWatcher { rest: rest.clone(), tasks, begun: HashSet::new() }.run()
        });
        let logs = Listener::start(move |stream| {
            let rest = rest.clone();
            net::serve_https(stream, move |request| serve_log(rest.clone(), request))
        });
        Self { logs, _pods: pods }
    }

    pub fn port(&self) -> u16 {
        self.logs.port
    }
}

/// Adds what the kubelet needs to an object that is about to be created.
pub(super) fn prepare(object: Object, port: u16) -> Object {
    match text(&object["kind"]) {
        "Pod" if !object["status"].is_null() => object.annotation(OWN_STATUS, "true"),
        "Node" if has(&object, SIMULATED) && object["status"]["addresses"].is_null() => object
            .set("/status/addresses/-", json!({"type": "InternalIP", "address": "127.0.0.1"}))
            .set("/status/daemonEndpoints/kubeletEndpoint/Port", port),
        _ => object,
    }
}

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Transition {
    Start,
    Stop,
}

struct PodWatcher {
    rest: Rest,
    tasks: Spawner,
    begun: HashSet<(String, Transition)>,
}

impl PodWatcher {
    async fn run(mut self) {
        loop {
            // The API server may not be up yet, or be restarting.
            let _ = self.list_and_watch().await;
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn list_and_watch(&mut self) -> Result<()> {
        let list = self.rest.get(BOUND_PODS).await?;
        elements(&list["items"]).iter().for_each(|pod| self.observe(pod));
        let path = format!(
            "{BOUND_PODS}&watch=true&resourceVersion={}",
            text(&list["metadata"]["resourceVersion"])
        );
        let body = self.rest.open("GET", &path, &Value::Null).await?.into_data_stream();
        let mut lines = FramedRead::new(
            StreamReader::new(body.map_err(std::io::Error::other)),
            LinesCodec::new(),
        );
        while let Some(line) = lines.next().await {
            let event: Value = serde_json::from_str(&line?)?;
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" => self.observe(&event["object"]),
                "DELETED" => {}
                _ => bail!("the watch failed: {event}"),
            }
        }
        Ok(())
    }

    fn observe(&mut self, pod: &Value) {
        let (transition, delay) = if !pod["metadata"]["deletionTimestamp"].is_null() {
            (Transition::Stop, STOP_AFTER)
        } else if pod["status"]["phase"] == "Pending" && !has(pod, OWN_STATUS) {
            (Transition::Start, READY_AFTER)
        } else {
            return;
        };
        if self.begun.insert((uid_of(pod).to_owned(), transition)) {
            let (rest, pod) = (self.rest.clone(), pod.clone());
            self.tasks.spawn(async move {
                if let Some(delay) = annotation(&pod, delay) {
                    sleep(humantime::parse_duration(delay).expect("a duration such as 2s")).await;
                }
                while carry_out(&rest, &pod, transition).await.is_err() {
                    sleep(RETRY_PAUSE).await;
                }
            });
        }
    }
}

/// An error means: try again.
async fn carry_out(rest: &Rest, pod: &Value, transition: Transition) -> Result<()> {
    // Read afresh: in a watch of its own, a node's death could arrive after a later deletion of its pod.
    let node = rest
        .send("GET", &format!("/api/v1/nodes/{}", text(&pod["spec"]["nodeName"])), &Value::Null)
        .await?;
    if node.code == 404 {
        return Ok(());
    }
    let node = node.success()?;
    if !has(&node, SIMULATED) {
        return Ok(());
    }
    ensure!(!has(&node, DEAD), "the node is dead");
    let (path, same_pod) =
        (pod_path(text(&pod["metadata"]["namespace"]), name_of(pod)), json!({"uid": uid_of(pod)}));
    let (method, path, body) = match transition {
        Transition::Start => {
            ("PATCH", path + "/status", json!({"metadata": same_pod, "status": status(pod, &node)}))
        }
        Transition::Stop => {
            ("DELETE", path, json!({"gracePeriodSeconds": 0, "preconditions": same_pod}))
        }
    };
    match rest.send(method, &path, &body).await?.code {
        // Done, or the pod has gone or been replaced.
        200..300 | 404 | 409 | 422 => Ok(()),
        code => bail!("{method} {path}: {code}"),
    }
}

fn status(pod: &Value, node: &Value) -> Value {
    let now = now();
    let exited = |code: u8| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}})
    };
    let (init_containers, containers) =
        (elements(&pod["spec"]["initContainers"]), elements(&pod["spec"]["containers"]));
    let of_job =
        elements(&pod["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "Job");
    let initialized = init_containers.is_empty() || !has(node, FAIL_INIT);
    let (phase, state) = if !initialized {
        ("Pending", json!({"waiting": {"reason": "PodInitializing"}}))
    } else if has(pod, FAIL) {
        ("Failed", exited(1))
    } else if has(pod, COMPLETE) || (of_job && !has(pod, KEEP_RUNNING)) {
        ("Succeeded", exited(0))
    } else {
        ("Running", json!({"running": {"startedAt": now}}))
    };
    let ready = phase == "Running" && !has(pod, NEVER_READY);
    let conditions = [
        ("PodScheduled", true),
        ("Initialized", initialized),
        ("ContainersReady", ready),
        ("Ready", ready),
    ];
    json!({
        "phase": phase,
        "startTime": now,
        "conditions": conditions.map(|(condition, holds)| {
            json!({"type": condition, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now})
        }),
        "initContainerStatuses": container_statuses(init_containers, &exited(u8::from(!initialized)), initialized),
        "containerStatuses": container_statuses(containers, &state, ready),
    })
}

fn container_statuses(containers: &[Value], state: &Value, ready: bool) -> Value {
    let status = |it: &Value| json!({"name": it["name"], "image": it["image"], "ready": ready, "state": state});
    containers.iter().map(status).collect()
}

async fn serve_log(rest: Rest, request: Request<Incoming>) -> Result<Response<net::Body>> {
    let path =
        request.uri().path().strip_prefix("/containerLogs/").context("only logs are served")?;
    let (namespace, name, container) =
        path.split('/').collect_tuple().context("a path to a container")?;
    let pod = rest.get(&pod_path(namespace, name)).await?;
    let log = annotation(&pod, &format!("{LOG}.{container}"))
        .or(annotation(&pod, LOG))
        .unwrap_or_default();
    let mut query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let lines = log.split_inclusive('\n');
    let log = match query.find(|(key, _)| key == "tailLines") {
        Some((_, count)) => lines.tail(count.parse()?).collect(),
        None => lines.collect(),
    };
    Ok(Response::new(net::body(log)))
}

fn pod_path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

fn has(object: &Value, key: &str) -> bool {
    annotation(object, key).is_some()
}
