//! How the fake answers each of Google's methods.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::project::{CLUSTER, Mig, PROJECT, Project};
use crate::support::rest::{elements, text};

#[derive(Clone, Debug)]
pub struct Call {
    /// See [`super::contract::Method::name`].
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub body: Value,
}

impl Call {
    /// The name that follows `collection` in its path.
    fn named(&self, collection: &str) -> &str {
        self.path.split(['/', ':']).skip_while(|it| *it != collection).nth(1).unwrap_or_default()
    }
}

/// The HTTP code and the message.
pub type Refusal = (u16, &'static str);
type Answer = Result<Value, Refusal>;

const NOT_FOUND: Refusal = (404, "The resource was not found");

pub struct Service {
    pub project: Project,
    pub page_size: usize,
    /// The next write is accepted and has no effect, and its operation ends with this error.
    pub next_failure: Option<&'static str>,
    /// How each will have ended when it is next looked at.
    operations: Vec<Option<&'static str>>,
    by_request_id: BTreeMap<String, Value>,
    /// GKE's operation that nobody has seen end.
    running: Option<usize>,
}

impl Service {
    pub fn new(project: Project) -> Self {
        let (operations, by_request_id) = Default::default();
        Self { project, page_size: 2, next_failure: None, operations, by_request_id, running: None }
    }

    pub fn answer(&mut self, call: &Call) -> Answer {
        assert!(call.path.contains("/projects/shop/"), "another project: {}", call.path);
        match call.method.as_str() {
            "operations.get" => Ok(self.operation(call)),
            "instances.get" => self.instance(call.named("instances")),
            "autoscalers.get" => {
                self.mig(call, call.named("autoscalers"))?.autoscaler.clone().ok_or(NOT_FOUND)
            }
            "backendServices.aggregatedList" => Ok(self.backend_services()),
            "instanceGroupManagers.get" => self.manager(call),
            "instanceGroupManagers.listManagedInstances" => self.page(call),
            "nodePools.get" => self.pool(call.named("nodePools")),
            "nodePools.list" if call.path.starts_with(CLUSTER) => {
                let names = self.project.pools.keys().cloned().collect_vec();
                Ok(
                    json!({"nodePools": names.iter().flat_map(|name| self.pool(name)).collect_vec()}),
                )
            }
            "nodePools.list" => Err(NOT_FOUND),
            _ => self.write(call),
        }
    }

    fn mig(&mut self, call: &Call, name: &str) -> Result<&mut Mig, Refusal> {
        let mig = self.project.migs.get_mut(name);
        mig.filter(|mig| call.path.contains(&format!("/{}/", mig.location))).ok_or(NOT_FOUND)
    }

    fn manager(&mut self, call: &Call) -> Answer {
        let name = call.named("instanceGroupManagers");
        let mig = self.mig(call, name)?;
        let mut status = json!({"isStable": mig.instances.len() == mig.target});
        if mig.autoscaler.is_some() {
            status["autoscaler"] = format!("{PROJECT}/{}/autoscalers/{name}", mig.location).into();
        }
        let created = "2026-01-01T00:00:00.000-08:00";
        let updates = if mig.updates_proactively { "PROACTIVE" } else { "OPPORTUNISTIC" };
        Ok(json!({
            "name": name,
            "id": "7",
            "creationTimestamp": created,
            "targetSize": mig.target,
            "status": status,
            "versions": [version(mig.template)],
            "updatePolicy": {"type": updates},
        }))
    }

    fn backend_services(&self) -> Value {
        let services = self.project.migs.iter().filter_map(|(name, mig)| {
            let group = format!("{PROJECT}/{}/instanceGroups/{name}", mig.location);
            Some(json!({"name": mig.backend_of?, "backends": [{"group": group}]}))
        });
        json!({"items": {"global": {"backendServices": services.collect_vec()}}})
    }

    fn page(&mut self, call: &Call) -> Answer {
        let from = call.query.get("pageToken").and_then(|token| token.parse().ok()).unwrap_or(0);
        let to = from + self.page_size;
        let all = &self.mig(call, call.named("instanceGroupManagers"))?.instances;
        let listed = all.iter().take(to).skip(from).map(|it| {
            let (action, status) = if it.deleting { ("DELETING", "STOPPING") } else { ("NONE", "RUNNING") };
            json!({"instance": it.url(), "name": it.name, "currentAction": action, "instanceStatus": status, "version": version(it.template)})
        });
        let mut page = json!({"managedInstances": listed.collect_vec()});
        if to < all.len() {
            page["nextPageToken"] = to.to_string().into();
        }
        Ok(page)
    }

    fn instance(&self, name: &str) -> Answer {
        let has_it = |(_, mig): &(_, &Mig)| mig.instances.iter().any(|it| it.name == name);
        let (creator, mig) = self.project.migs.iter().find(has_it).ok_or(NOT_FOUND)?;
        let creator = format!("projects/1234/{}/instanceGroupManagers/{creator}", mig.location);
        let mut items = vec![("created-by", creator.as_str()), ("kube-env", "KEY: hunter2")];
        if self.project.pools.contains_key(&mig.group) {
            items.extend([("cluster-name", "prod"), ("cluster-location", "eu")]);
        }
        let items = items.iter().map(|(key, value)| json!({"key": key, "value": value}));
        Ok(json!({"name": name, "metadata": {"items": items.collect_vec()}}))
    }

    fn pool(&mut self, name: &str) -> Answer {
        let place = |(name, mig): (&String, &mut Mig)| {
            let url = format!("{PROJECT}/{}/instanceGroupManagers/{name}", mig.location);
            (url, mig.location.replace("zones/", ""))
        };
        let (urls, zones): (Vec<_>, Vec<_>) = self.project.migs_of(name).map(place).unzip();
        let pool = self.project.pools.get(name).ok_or(NOT_FOUND)?;
        Ok(json!({
            "name": name,
            "status": if pool.deleting { "STOPPING" } else if pool.reconciling { "RECONCILING" } else { "RUNNING" },
            "config": {"machineType": "e2-standard-4"},
            "locations": zones,
            "instanceGroupUrls": urls,
            "autoscaling": pool.autoscaling,
        }))
    }

    fn operation(&mut self, call: &Call) -> Value {
        let name = call.named("operations");
        let index: usize =
            name.trim_start_matches("operation-").parse().expect("an operation of ours");
        self.running.take_if(|running| *running == index);
        let mut operation = json!({"name": name, "status": "DONE"});
        if let Some(message) = self.operations[index] {
            operation["error"] = match call.path.starts_with("/compute/") {
                true => json!({"errors": [{"code": "FAILED", "message": message}]}),
                false => json!({"code": 9, "message": message}),
            };
        }
        operation
    }

    fn write(&mut self, call: &Call) -> Answer {
        let id = call.path.starts_with("/compute/").then(|| &call.query["requestId"]);
        if let Some(earlier) = id.and_then(|id| self.by_request_id.get(id)) {
            return Ok(earlier.clone());
        }
        // It runs for long enough to turn one other away.
        if id.is_none() && self.running.take().is_some() {
            return Err((400, "Cluster is running incompatible operation"));
        }
        let failure = self.next_failure.take();
        match failure {
            Some(_) => {}
            None if id.is_some() => self.change_mig(call)?,
            None => self.change_pool(call)?,
        }
        self.project.settle();
        let index = self.operations.len();
        self.operations.push(failure);
        let operation = json!({"name": format!("operation-{index}"), "status": "RUNNING"});
        match id {
            Some(id) => _ = self.by_request_id.insert(id.clone(), operation.clone()),
            None => self.running = Some(index),
        }
        Ok(operation)
    }

    fn change_mig(&mut self, call: &Call) -> Result<(), Refusal> {
        let names = match call.method.as_str() {
            "autoscalers.insert" => text(&call.body["target"]).rsplit('/').take(1).collect(),
            _ => [call.named("instanceGroupManagers"), call.named("autoscalers")].concat(),
        };
        let mig = self.mig(call, call.query.get("autoscaler").unwrap_or(&names))?;
        match call.method.as_str() {
            _ if mig.deleting => return Err((400, "The resource is not ready")),
            "instanceGroupManagers.resize"
                if mig.location.starts_with("regions/") && mig.enforced_minimum().is_some() =>
            {
                return Err((
                    412,
                    "Resizing of autoscaled regional managed instance groups is not allowed",
                ));
            }
            "autoscalers.patch" => merge(mig.autoscaler.as_mut().ok_or(NOT_FOUND)?, &call.body),
            "autoscalers.insert" if mig.autoscaler.is_some() => return Err((409, "It exists")),
            "autoscalers.insert" => mig.autoscaler = Some(call.body.clone()),
            "autoscalers.delete" => mig.autoscaler = None,
            "instanceGroupManagers.resize" => {
                mig.target = call.query["size"].parse().expect("a size")
            }
            "instanceGroupManagers.delete" if mig.autoscaler.is_some() => {
                return Err((400, "The resource is already being used by an autoscaler"));
            }
            "instanceGroupManagers.delete" if mig.backend_of.is_some() => {
                return Err((400, "The resource is already being used by a backend service"));
            }
            "instanceGroupManagers.delete" => {
                assert!(!names.starts_with("gke-"), "a pool's instance group was deleted");
                (mig.deleting, mig.target) = (true, 0);
            }
            "instanceGroupManagers.deleteInstances" => {
                let urls = elements(&call.body["instances"]).iter().map(text).collect_vec();
                assert!(urls.len() <= 1000, "too many instances in one call");
                for instance in mig.instances.iter_mut().filter(|it| !it.deleting) {
                    instance.deleting = urls.contains(&instance.url().as_str());
                    mig.target -= usize::from(instance.deleting);
                }
            }
            other => panic!("the fake has no {other}"),
        }
        Ok(())
    }

    fn change_pool(&mut self, call: &Call) -> Result<(), Refusal> {
        let name = call.named("nodePools");
        let pool = self.project.pools.get_mut(name).ok_or(NOT_FOUND)?;
        match call.method.as_str() {
            "nodePools.setAutoscaling" => {
                pool.autoscaling = call.body["autoscaling"].clone();
                assert_eq!(
                    pool.autoscaling["enabled"], true,
                    "this could restart the control plane"
                );
            }
            "nodePools.setSize" => {
                let each = call.body["nodeCount"].as_u64().unwrap_or_default() as usize;
                self.project.migs_of(name).for_each(|(_, mig)| mig.target = each);
            }
            "nodePools.delete" => {
                pool.deleting = true;
                self.project
                    .migs_of(name)
                    .for_each(|(_, mig)| (mig.deleting, mig.target) = (true, 0));
            }
            other => panic!("the fake has no {other}"),
        }
        Ok(())
    }
}

fn version(template: usize) -> Value {
    json!({"instanceTemplate": format!("{PROJECT}/global/instanceTemplates/nodes-{template}")})
}

fn merge(target: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut target[key], value)),
        None => *target = patch.clone(),
    }
}
