//! The bare client: it knows the objects in advance and sends only the writes, with no check or backup.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::net::block_on;
use crate::support::objects::name_of;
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
