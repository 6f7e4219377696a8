//! The bare client: it knows the objects in advance and sends only the writes, with no check or backup.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::net::block_on;
use crate::support::objects::{daemon_set, name_of};
use crate::support::rest::{Rest, text};

/// As many as the plugins' default.
const IN_FLIGHT: usize = 64;

/// Enough for the kinds that the races use.
fn path_of(object: &Value) -> String {
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"));
    let root = if version == "v1" { "api" } else { "apis" };
    format!("/{root}/{version}{}/{kind}s/{}", scope.unwrap_or_default(), name_of(object))
}

async fn send(rest: &Rest, method: &str, path: &str, body: Value) {
    loop {
        let reply = rest.send(method, path, &body).await.expect("an answer");
        if reply.code != 429 {
            reply.success().expect("the write is accepted");
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

fn for_all<T>(items: &[T], write: impl AsyncFn(&T)) {
    block_on(stream::iter(items).for_each_concurrent(IN_FLIGHT, |item| write(item)));
}

pub fn delete(rest: &Rest, objects: &[Value]) {
    for_all(objects, async |object| {
        send(rest, "DELETE", &path_of(object), json!({"propagationPolicy": "Background"})).await
    });
}

pub fn create(rest: &Rest, objects: &[Value]) {
    for_all(objects, async |object| {
        let path = path_of(object);
        let (collection, _name) = path.rsplit_once('/').expect("a path");
        send(rest, "POST", collection, object.clone()).await
    });
}

/// The pods of a lane are evicted in turn, each as soon as the server allows.
pub fn drain(rest: &Rest, nodes: &[Value], lanes: &[Vec<Value>]) {
    for_all(nodes, async |node| {
        send(rest, "PATCH", &path_of(node), json!({"spec": {"unschedulable": true}})).await
    });
    for_all(lanes, async |pods| {
        for pod in pods {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}});
            send(rest, "POST", &format!("{}/eviction", path_of(pod)), eviction).await;
        }
    });
}

/// For each DaemonSet: deletes it, and once its pods are gone runs a helper on every node and deletes that.
pub fn clean_nodes(rest: &Rest, agents: &[Value], nodes: usize) {
    let background = || json!({"propagationPolicy": "Background"});
    let until = async |path: String, holds: &dyn Fn(&Value) -> bool| {
        while !holds(&rest.get(&path).await.expect("an answer")) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    for_all(agents, async |agent| {
        let (name, namespace) = (name_of(agent), text(&agent["metadata"]["namespace"]));
        send(rest, "DELETE", &path_of(agent), background()).await;
        let pods = format!("/api/v1/namespaces/{namespace}/pods?labelSelector=app={name}&limit=1");
        until(pods, &|list| list["items"][0].is_null()).await;

        let cleanup = json!({"name": "cleanup", "image": "localhost/app:1"});
        let helper = daemon_set(&format!("{name}-uninstall"))
            .namespace(namespace)
            .pod_set("/spec/initContainers/0", cleanup);
        let (path, collection) =
            (path_of(&helper), format!("/apis/apps/v1/namespaces/{namespace}/daemonsets"));
        send(rest, "POST", &collection, helper.into()).await;
        until(path.clone(), &|helper| helper["status"]["numberReady"] == nodes).await;
        send(rest, "DELETE", &path, background()).await;
    });
}
