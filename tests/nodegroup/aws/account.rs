//! An AWS account with the EKS cluster `prod`, as the plugin sees it: moto behind our [`Layer`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::layer::{CLUSTER, Group, Layer, boot};
use super::moto::{Call, Moto, REGION, Reply};
use crate::faults::Cloud;
use crate::nodegroup::providers::Size;
use crate::support::Cluster;
use crate::support::command::Command;
use crate::support::net::{self, Listener};
use crate::support::relay::{Fault, Request};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// eksctl's unmanaged group.
    Stack,
    /// The same, as eksctl tagged it in 2018.
    OldStack,
    ManagedStack,
    Managed,
    /// Its nodes have no label.
    Plain,
}

/// Stands between a call and its answer, which the second argument gets.
type Meddler = dyn Fn(&Call, &dyn Fn(&Call) -> Reply) -> Reply + Send + Sync;

struct Shared {
    layer: Mutex<Layer>,
    meddler: Mutex<Arc<Meddler>>,
    /// Each with its Authorization header.
    calls: Mutex<Vec<(Call, String)>>,
    panicked: AtomicBool,
}

pub struct Account {
    shared: Arc<Shared>,
    listener: Listener,
}

pub fn role(name: &str) -> String {
    format!("arn:aws:iam::111122223333:role/{name}")
}

impl Account {
    pub fn new(cluster: &Cluster) -> Self {
        let moto = Moto::new_account();
        moto.must(Call::eks(
            "POST",
            "/clusters",
            json!({"name": CLUSTER, "roleArn": role("eks"), "resourcesVpcConfig": {}}),
        ));
        let launch = [
            ("LaunchConfigurationName", "nodes"),
            ("ImageId", "ami-12c6146b"),
            ("InstanceType", "m5.large"),
        ];
        moto.must(Call::query("autoscaling", "CreateLaunchConfiguration", &launch));
        let layer = Layer {
            moto,
            api: cluster.api(),
            groups: Default::default(),
            cluster: json!({"endpoint": cluster.url()}),
            boots_held: false,
            departures_held: false,
        };
        let shared = Arc::new(Shared {
            layer: layer.into(),
            meddler: Mutex::new(Arc::new(|call, answer| answer(call))),
            calls: Mutex::default(),
            panicked: AtomicBool::new(false),
        });
        let served = shared.clone();
        let listener = Listener::start(move |stream| {
            let shared = served.clone();
            net::serve_http(stream, move |request| shared.clone().serve(request))
        });
        Self { shared, listener }
    }

    pub fn layer(&self) -> MutexGuard<'_, Layer> {
        self.shared.layer.lock()
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.listener.port)
    }

    pub fn aim(&self, command: Command) -> Command {
        aim(command, &self.url())
    }

    pub fn cloud(&self) -> Cloud {
        Cloud { url: self.url(), aim, is_write: |request| relayed(request).is_write(), refusal }
    }

    pub fn meddle(
        &self,
        meddler: impl Fn(&Call, &dyn Fn(&Call) -> Reply) -> Reply + Send + Sync + 'static,
    ) {
        *self.shared.meddler.lock() = Arc::new(meddler);
    }

    /// Has AWS answer `action` with `new` in the place of `old`, for what moto cannot hold.
    pub fn rewrite(&self, action: &'static str, old: &'static str, new: &str) {
        let new = new.to_owned();
        self.meddle(move |call, answer| {
            let reply = answer(call);
            if call.action() != action {
                return reply;
            }
            assert!(reply.body.contains(old), "{reply:?}");
            Reply { body: reply.body.replace(old, &new), ..reply }
        });
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.lock().iter().map(|(call, _)| call.clone()).collect()
    }

    pub fn last_authorization(&self) -> String {
        self.shared.calls.lock().last().map(|(_, header)| header.clone()).unwrap_or_default()
    }

    /// The actions that changed something.
    pub fn writes(&self) -> Vec<String> {
        self.calls().iter().filter(|call| call.is_write()).map(Call::action).collect()
    }

    pub fn add(&self, kind: Kind, name: &str, size: Size) {
        self.add_with_role(kind, name, size, json!(role(name)));
    }

    /// For a stack, `role` may refer to its resource `Role`.
    pub fn add_with_role(&self, kind: Kind, name: &str, size: Size, role: Value) {
        let Layer { moto, api, groups, .. } = &mut *self.layer();
        let managed = matches!(kind, Kind::Managed | Kind::ManagedStack);
        let mut group = Group { scaling: name.into(), managed, ..Group::default() };
        match kind {
            Kind::Plain => {
                create_scaling(moto, name, size, &format!("kubernetes.io/cluster/{CLUSTER}"))
            }
            Kind::Stack | Kind::OldStack => group.label = Some("alpha.eksctl.io/nodegroup-name"),
            Kind::Managed | Kind::ManagedStack => {
                group.label = Some("eks.amazonaws.com/nodegroup");
                group.scaling = create_managed(moto, name, size, &role);
                create_scaling(moto, &group.scaling, size, "eks:cluster-name");
            }
        }
        if !matches!(kind, Kind::Plain | Kind::Managed) {
            (group.stack, group.protected) =
                (Some(create_stack(moto, kind, name, size, &role)), true);
            if !managed {
                group.scaling = scaling_name(name);
            }
        }
        boot(moto, api, name, &mut group);
        groups.insert(name.into(), group);
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || !self.shared.panicked.load(SeqCst),
            "AWS's stand-in objected to a call"
        );
    }
}

impl Shared {
    async fn serve(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> anyhow::Result<http::Response<net::Body>> {
        let (head, body) = request.into_parts();
        let authorization = head.headers["authorization"].to_str()?.to_owned();
        let body = body.collect().await?.to_bytes();
        let call =
            Call::received(&head.headers, head.method.as_str(), &head.uri.to_string(), &body);
        self.calls.lock().push((call.clone(), authorization));
        let (shared, meddler) = (self.clone(), self.meddler.lock().clone());
        let reply = tokio::task::spawn_blocking(move || {
            meddler(&call, &|call| shared.layer.lock().answer(call))
        });
        let reply = reply.await.inspect_err(|_| self.panicked.store(true, SeqCst))?;
        let response = http::Response::builder().status(reply.status);
        let response = reply
            .error_type
            .into_iter()
            .fold(response, |it, kind| it.header("x-amzn-errortype", kind));
        Ok(response.body(net::body(reply.body))?)
    }
}

/// Sets the endpoint and the keys. The plugin finds the cluster and the region by itself.
fn aim(command: Command, url: &str) -> Command {
    let command = command.env("AWS_ENDPOINT_URL", url);
    command.env("AWS_ACCESS_KEY_ID", "environment").env("AWS_SECRET_ACCESS_KEY", "hunter2")
}

fn relayed(request: &Request) -> Call {
    Call::received(&request.headers, &request.method, &request.path, &request.body)
}

fn refusal(request: &Request, status: u16) -> Fault {
    let call = relayed(request);
    let (code, name) = match (status, &*call.service) {
        (429, "eks") => (429, "TooManyRequestsException"),
        (429, _) => (400, "Throttling"),
        (500, _) => (500, "InternalFailure"),
        _ => (status, "ServiceUnavailable"),
    };
    let body = Reply::error(&call, code, name, "injected").body;
    Fault::Answer { code, headers: vec![("x-amzn-errortype", name.into())], body }
}

fn scaling_name(group: &str) -> String {
    format!("eksctl-{CLUSTER}-nodegroup-{group}-NodeGroup")
}

pub fn create_scaling(moto: &Moto, name: &str, size: Size, tag: &str) {
    let ([target, min, max], zone) = (size.map(|number| number.to_string()), format!("{REGION}a"));
    let parameters = [
        ("LaunchConfigurationName", "nodes"),
        ("AvailabilityZones.member.1", &zone),
        ("DesiredCapacity", &target),
        ("MinSize", &min),
        ("MaxSize", &max),
        ("Tags.member.1.Key", tag),
        ("Tags.member.1.Value", if tag == "eks:cluster-name" { CLUSTER } else { "owned" }),
    ];
    moto.scaling("CreateAutoScalingGroup", name, &parameters);
}

/// Returns the name that moto gives its Auto Scaling group, without making one.
fn create_managed(moto: &Moto, name: &str, [target, min, max]: Size, role: &Value) -> String {
    let config = json!({"desiredSize": target, "minSize": min, "maxSize": max});
    let group = json!({"nodegroupName": name, "nodeRole": role, "subnets": ["subnet-1"], "scalingConfig": config});
    let created =
        moto.must(Call::eks("POST", &format!("/clusters/{CLUSTER}/node-groups"), group)).json();
    created["nodegroup"]["resources"]["autoScalingGroups"][0]["name"]
        .as_str()
        .expect("a name")
        .into()
}

/// Returns the stack's id.
fn create_stack(moto: &Moto, kind: Kind, name: &str, size: Size, role: &Value) -> String {
    let [target, min, max] = size.map(|number| number.to_string());
    let mut template = json!({"Resources": {}});
    if kind != Kind::ManagedStack {
        let tag = json!({"Key": "alpha.eksctl.io/cluster-name", "Value": CLUSTER, "PropagateAtLaunch": true});
        let properties = json!({"AutoScalingGroupName": scaling_name(name), "LaunchConfigurationName": "nodes", "Tags": [tag],
            "AvailabilityZones": [format!("{REGION}a")], "DesiredCapacity": target, "MinSize": min, "MaxSize": max});
        template["Resources"]["NodeGroup"] =
            json!({"Type": "AWS::AutoScaling::AutoScalingGroup", "Properties": properties});
        let export = json!({"Name": format!("{name}::InstanceRoleARN")});
        template["Outputs"]["InstanceRoleARN"] = json!({"Value": role, "Export": export});
    }
    if role.is_object() {
        let properties = json!({"RoleName": name, "AssumeRolePolicyDocument": {}});
        template["Resources"]["Role"] = json!({"Type": "AWS::IAM::Role", "Properties": properties});
    }
    let keys = match kind {
        Kind::OldStack => [
            "eksctl.cluster.k8s.io/v1alpha1/cluster-name",
            "eksctl.cluster.k8s.io/v1alpha1/nodegroup-id",
            "unrelated",
        ],
        _ => [
            "alpha.eksctl.io/cluster-name",
            "alpha.eksctl.io/nodegroup-name",
            "alpha.eksctl.io/nodegroup-type",
        ],
    };
    let parameters = [
        ("StackName", &*format!("eksctl-{CLUSTER}-nodegroup-{name}")),
        ("TemplateBody", &template.to_string()),
        ("Tags.member.1.Key", keys[0]),
        ("Tags.member.1.Value", CLUSTER),
        ("Tags.member.2.Key", keys[1]),
        ("Tags.member.2.Value", name),
        ("Tags.member.3.Key", keys[2]),
        ("Tags.member.3.Value", if kind == Kind::ManagedStack { "managed" } else { "unmanaged" }),
    ];
    moto.must(Call::query("cloudformation", "CreateStack", &parameters)).values("StackId").remove(0)
}
