//! What AWS does and moto does not: bounds, termination protection, slow and failed deletions, the link
//! between a managed group and its Auto Scaling group, and instances that become nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::moto::{Call, Moto, REGION, Reply};
use crate::nodegroup::providers::Size;
use crate::support::api::Api;
use crate::support::objects::node;

pub const CLUSTER: &str = "prod";

#[derive(Default)]
pub struct Group {
    pub scaling: String,
    pub stack: Option<String>,
    pub managed: bool,
    pub label: Option<&'static str>,
    pub protected: bool,
    /// The resource at which its next deletion fails.
    pub obstacle: Option<&'static str>,
    pub failed: bool,
    /// A stack that imports one of its stack's exports, and so cancels a deletion.
    pub importer: Option<&'static str>,
    /// The status of its latest instance refresh.
    pub refresh: Option<&'static str>,
    /// Why EKS's next update fails, after it was accepted.
    pub update_error: Option<&'static str>,
    pub deleting: bool,
    /// Every instance that has become a node, in order.
    pub booted: Vec<String>,
    /// Terminated in moto, but still shown.
    pub terminating: BTreeSet<String>,
}

pub struct Layer {
    pub moto: Moto,
    pub api: Api,
    pub groups: BTreeMap<String, Group>,
    /// Fields that replace moto's in DescribeCluster.
    pub cluster: Value,
    pub boots_held: bool,
    pub departures_held: bool,
}

impl Layer {
    pub fn answer(&mut self, call: &Call) -> Reply {
        let name = self.group_in(call).unwrap_or_default();
        let reply = match &*call.action() {
            "UpdateTerminationProtection" => {
                self.group(&name).protected =
                    call.parameter("EnableTerminationProtection").is_some_and(|it| it == "true");
                accepted(call)
            }
            "DeleteNodegroup" | "DeleteAutoScalingGroup" if self.size(&name).is_none() => {
                let eks = (404, "ResourceNotFoundException");
                let (status, code) =
                    if call.service == "eks" { eks } else { (400, "ValidationError") };
                Reply::error(call, status, code, "not found")
            }
            "DeleteStack" if self.size(&name).is_none() => accepted(call),
            "DeleteStack" if self.group(&name).protected => Reply::error(
                call,
                400,
                "ValidationError",
                "Stack cannot be deleted while TerminationProtection is enabled",
            ),
            "DeleteAutoScalingGroup"
                if call.parameter("ForceDelete").is_none_or(|it| it != "true") =>
            {
                Reply::error(call, 400, "ResourceInUse", "The group still has instances")
            }
            "DeleteStack" if self.group(&name).importer.is_some() => accepted(call),
            "DeleteStack" | "DeleteNodegroup" if self.has_protected_instances(&name) => {
                panic!("the deletion would hang on instances that are protected from scale-in")
            }
            "ListImports" => match self.groups.values().find_map(|group| group.importer) {
                Some(stack) => {
                    result(call, &format!("<Imports><member>{stack}</member></Imports>"))
                }
                None => Reply::error(
                    call,
                    400,
                    "ValidationError",
                    "Export 'x' is not imported by any stack.",
                ),
            },
            "DescribeInstanceRefreshes" => {
                let status = self.group(&name).refresh.unwrap_or("Successful");
                result(
                    call,
                    &format!(
                        "<InstanceRefreshes><member><Status>{status}</Status></member></InstanceRefreshes>"
                    ),
                )
            }
            "DescribeUpdate" => Reply::ok(
                match self.groups.values().find_map(|it| it.update_error) {
                    Some(why) => {
                        json!({"update": {"status": "Failed", "errors": [{"errorMessage": why}]}})
                    }
                    None => json!({"update": {"status": "Successful"}}),
                }
                .to_string(),
            ),
            "UpdateNodegroupConfig" if self.group(&name).update_error.is_some() => {
                Reply::ok(json!({"update": {"id": "doomed", "status": "InProgress"}}).to_string())
            }
            "DeleteStack" | "DeleteNodegroup" | "DeleteAutoScalingGroup" => {
                let group = self.group(&name);
                (group.failed, group.deleting) =
                    (group.obstacle.is_some(), group.obstacle.is_none());
                accepted(call)
            }
            "TerminateInstanceInAutoScalingGroup" => self.terminate(&name, call),
            "UpdateAutoScalingGroup" | "UpdateNodegroupConfig" => self.resize(&name, call),
            "ListStackResources" if self.groups.get(&name).is_some_and(|it| it.failed) => {
                let resource = self.group(&name).obstacle.unwrap_or("Earlier");
                Reply::ok(format!(
                    "<ListStackResourcesResponse><ListStackResourcesResult><StackResourceSummaries><member><LogicalResourceId>{resource}</LogicalResourceId>\
                     <ResourceStatus>DELETE_FAILED</ResourceStatus><ResourceStatusReason>has a dependent object</ResourceStatusReason>\
                     </member></StackResourceSummaries></ListStackResourcesResult></ListStackResourcesResponse>"
                ))
            }
            _ => return self.amend(call, &name, self.moto.send(call)),
        };
        self.settle();
        reply
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups
            .get_mut(name)
            .unwrap_or_else(|| panic!("the call is about no known group ({name:?})"))
    }

    fn group_in(&self, call: &Call) -> Option<String> {
        let named = ["StackName", "AutoScalingGroupName", "InstanceId"]
            .into_iter()
            .find_map(|it| call.parameter(it));
        let Some(named) = named else { return call.segments().get(2).map(ToString::to_string) };
        let is_it = |it: &Group| {
            let is_unbooted = || {
                named.starts_with("i-")
                    && self.moto.describe(&it.scaling).values("InstanceId").contains(&named)
            };
            it.scaling == named
                || it.booted.contains(&named)
                || it.stack.as_ref() == Some(&named)
                || is_unbooted()
        };
        self.groups.iter().find(|(_, group)| is_it(group)).map(|(name, _)| name.clone())
    }

    pub fn size(&self, name: &str) -> Option<Size> {
        let described = self.moto.describe(&self.groups[name].scaling);
        let [target, min, max] = ["DesiredCapacity", "MinSize", "MaxSize"]
            .map(|it| described.values(it).pop()?.parse().ok());
        Some([target?, min?, max?])
    }

    fn has_protected_instances(&self, name: &str) -> bool {
        self.moto
            .describe(&self.groups[name].scaling)
            .values("ProtectedFromScaleIn")
            .contains(&"true".into())
    }

    fn terminate(&mut self, name: &str, call: &Call) -> Reply {
        let id = call.parameter("InstanceId").expect("an instance");
        // AWS would lower the size again, where moto only fails.
        let members = self.moto.describe(&self.groups[name].scaling).values("InstanceId");
        assert!(members.contains(&id), "an instance was terminated twice");
        self.group(name).terminating.insert(id);
        let [target, min, _] = self.size(name).expect("the group exists");
        let shrinks =
            call.parameter("ShouldDecrementDesiredCapacity").is_some_and(|it| it == "true");
        assert!(!shrinks || target > min, "AWS would refuse to go below the minimum");
        self.moto.send(call)
    }

    fn resize(&mut self, name: &str, call: &Call) -> Reply {
        let before = self.size(name).expect("the group exists");
        let config =
            serde_json::from_str::<Value>(&call.body).unwrap_or_default()["scalingConfig"].take();
        let fields =
            [("DesiredCapacity", "desiredSize"), ("MinSize", "minSize"), ("MaxSize", "maxSize")];
        let [target, min, max] = [0, 1, 2].map(|index| {
            let asked =
                call.parameter(fields[index].0).unwrap_or(config[fields[index].1].to_string());
            asked.parse().unwrap_or(before[index])
        });
        assert!((min..=max).contains(&target), "AWS would refuse, or move the size: {call:?}");
        assert!(target >= before[0], "AWS would pick the victims: {call:?}");
        let is_cap = call.service != "eks" && [target, min] == before[..2];
        let is_rightly_sent = is_cap || self.group(name).managed == (call.service == "eks");
        assert!(is_rightly_sent, "a managed group is resized through EKS");
        let reply = self.moto.send(call);
        if call.service == "eks" {
            let [target, min, max] = [target, min, max].map(|number| number.to_string());
            let sizes = [("DesiredCapacity", &*target), ("MinSize", &min), ("MaxSize", &max)];
            self.moto.scaling("UpdateAutoScalingGroup", &self.groups[name].scaling, &sizes);
        }
        reply
    }

    fn amend(&self, call: &Call, name: &str, mut reply: Reply) -> Reply {
        match &*call.action() {
            _ if reply.status != 200 => {}
            "DescribeCluster" => {
                let mut answer = reply.json();
                for (key, value) in self.cluster.as_object().into_iter().flatten() {
                    answer["cluster"][key] = value.clone();
                }
                reply.body = answer.to_string();
            }
            "DescribeNodegroup" if self.groups.get(name).is_some_and(|it| it.deleting) => {
                reply.body = reply.body.replace("\"ACTIVE\"", "\"DELETING\"");
            }
            "DescribeNodegroup" if self.groups.get(name).is_some_and(|it| it.failed) => {
                let mut answer = reply.json();
                let issue = json!({"message": self.groups[name].obstacle.unwrap_or("Earlier")});
                answer["nodegroup"]["status"] = "DELETE_FAILED".into();
                answer["nodegroup"]["health"] = json!({"issues": [issue]});
                reply.body = answer.to_string();
            }
            "DescribeStacks" => {
                // AWS reports the protection only for a stack that is asked for by name.
                let protection =
                    |on| format!("<EnableTerminationProtection>{on}</EnableTerminationProtection>");
                let shown = self.groups.get(name).map(|group| protection(group.protected));
                reply.body = reply.body.replace(&protection(false), &shown.unwrap_or_default());
                for group in self.groups.values().filter(|it| it.failed || it.deleting) {
                    let status = if group.failed { "DELETE_FAILED" } else { "DELETE_IN_PROGRESS" };
                    replace_after(
                        &mut reply.body,
                        group.stack.as_deref().unwrap_or("\0"),
                        "CREATE_COMPLETE",
                        status,
                    );
                }
            }
            "DescribeAutoScalingGroups" => {
                reply.body = reply.body.replace("<Instances/>", "<Instances></Instances>");
                for group in self.groups.values() {
                    let instance = |id| {
                        format!(
                            "<member><InstanceId>{id}</InstanceId><LifecycleState>Terminating</LifecycleState></member>"
                        )
                    };
                    let status =
                        if group.deleting { "<Status>Delete in progress</Status>" } else { "" };
                    let start = format!(
                        "{status}<Instances>{}",
                        group.terminating.iter().map(instance).collect::<String>()
                    );
                    replace_after(
                        &mut reply.body,
                        &format!("<AutoScalingGroupName>{}<", group.scaling),
                        "<Instances>",
                        &start,
                    );
                }
            }
            _ => {}
        }
        reply
    }

    /// Lets whatever is not held happen.
    pub fn settle(&mut self) {
        let Self { moto, api, groups, .. } = self;
        for (name, group) in groups {
            if !self.departures_held {
                group.terminating.clear();
                if std::mem::take(&mut group.deleting) {
                    delete(moto, api, name, group);
                }
            }
            if !self.boots_held {
                boot(moto, api, name, group);
            }
        }
    }
}

fn delete(moto: &Moto, api: &Api, name: &str, group: &Group) {
    if group.managed {
        let deleted = moto.must(Call::eks(
            "DELETE",
            &format!("/clusters/{CLUSTER}/node-groups/{name}"),
            json!({}),
        ));
        drop_role(
            &api.within("kube-system"),
            deleted.json()["nodegroup"]["nodeRole"].as_str().unwrap_or_default(),
        );
    }
    if let Some(stack) = &group.stack {
        moto.must(Call::query("cloudformation", "DeleteStack", &[("StackName", stack)]));
    }
    if group.managed || group.stack.is_none() {
        moto.scaling("DeleteAutoScalingGroup", &group.scaling, &[("ForceDelete", "true")]);
    }
}

/// EKS does not ask whether self-managed nodes share the role. The tests write one entry to a line.
fn drop_role(system: &Api, role: &str) {
    let Some(map) = system.find("ConfigMap", "aws-auth") else { return };
    let lines = map["data"]["mapRoles"].as_str().unwrap_or_default().split_inclusive('\n');
    let kept: String = lines.filter(|line| !line.contains(role)).collect();
    system.patch("ConfigMap", "aws-auth", json!({"data": {"mapRoles": kept}}));
}

pub fn boot(moto: &Moto, api: &Api, name: &str, group: &mut Group) {
    for id in moto.describe(&group.scaling).values("InstanceId") {
        if !group.booted.contains(&id) {
            let node = node(&format!("{name}-{}", group.booted.len() + 1))
                .provider_id(&format!("aws:///{REGION}a/{id}"));
            api.create(group.label.into_iter().fold(node, |node, key| node.label(key, name)));
            group.booted.push(id);
        }
    }
}

fn accepted(call: &Call) -> Reply {
    if call.service == "eks" { Reply::ok("{}".into()) } else { result(call, "") }
}

fn result(call: &Call, content: &str) -> Reply {
    let action = call.action();
    Reply::ok(format!(
        "<{action}Response><{action}Result>{content}</{action}Result></{action}Response>"
    ))
}

fn replace_after(text: &mut String, mark: &str, old: &str, new: &str) {
    if let Some(start) = text.find(mark).and_then(|from| Some(from + text[from..].find(old)?)) {
        text.replace_range(start..start + old.len(), new);
    }
}
