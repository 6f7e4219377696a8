//! One moto server for all tests, each of which gets an account of its own.

use std::fs::{self, File};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use http_body_util::{BodyExt, Full};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::process::{self, Process};
use crate::support::{net, tools, wait};

pub const REGION: &str = "eu-west-1";

struct Server {
    url: String,
    _process: Process,
    _folder: TempDir,
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let folder = process::temp_dir();
    let path = folder.path().join("log");
    let log = || File::options().create(true).append(true).open(&path).expect("open moto's log");
    let mut command = Command::new(tools::installed("moto", "moto_server"));
    command.args(["--host", "127.0.0.1", "--port", "0"]).stdout(log()).stderr(log());
    command
        .env_clear()
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
    let process = Process::spawn(&mut command);
    let url = wait::until_ok("moto to listen", || {
        let log = fs::read_to_string(&path).unwrap_or_default();
        let url = log
            .split_once("Running on ")
            .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
        url.ok_or(log)
    });
    Server { url, _process: process, _folder: folder }
});

/// A request in any of the three services' protocols.
#[derive(Clone, Debug)]
pub struct Call {
    pub service: String,
    pub method: String,
    /// With the query.
    pub path: String,
    pub body: String,
}

impl Call {
    /// For Auto Scaling, CloudFormation and EC2.
    pub fn query(service: &str, action: &str, parameters: &[(&str, &str)]) -> Self {
        let mut body = form_urlencoded::Serializer::new(String::new());
        let body = body.append_pair("Action", action).extend_pairs(parameters).finish();
        Self { service: service.into(), method: "POST".into(), path: "/".into(), body }
    }

    pub fn eks(method: &str, path: &str, body: Value) -> Self {
        Self {
            service: "eks".into(),
            method: method.into(),
            path: path.into(),
            body: body.to_string(),
        }
    }

    pub fn received(headers: &http::HeaderMap, method: &str, path: &str, body: &[u8]) -> Self {
        let scope = headers["authorization"].to_str().unwrap_or_default();
        Self {
            service: scope.split('/').nth(3).unwrap_or_default().into(),
            method: method.into(),
            path: path.into(),
            body: String::from_utf8_lossy(body).into(),
        }
    }

    pub fn is_write(&self) -> bool {
        !["Describe", "List"].iter().any(|verb| self.action().starts_with(verb))
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        form_urlencoded::parse(self.body.as_bytes())
            .find(|(key, _)| key == name)
            .map(|it| it.1.into())
    }

    /// What follows `/clusters/` in a call to EKS.
    pub fn segments(&self) -> Vec<&str> {
        self.path.split('?').next().unwrap_or_default().split('/').skip(2).collect()
    }

    /// As IAM names it, without the service.
    pub fn action(&self) -> String {
        let eks = match (&*self.method, &self.segments()[..]) {
            _ if self.service != "eks" => return self.parameter("Action").unwrap_or_default(),
            (_, [_]) => "DescribeCluster",
            (_, [_, _]) => "ListNodegroups",
            (_, [_, "updates", _]) => "DescribeUpdate",
            ("DELETE", _) => "DeleteNodegroup",
            ("POST", _) => "UpdateNodegroupConfig",
            _ => "DescribeNodegroup",
        };
        eks.into()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub error_type: Option<String>,
    pub body: String,
}

impl Reply {
    pub fn ok(body: String) -> Self {
        Self { status: 200, error_type: None, body }
    }

    /// An error as the service of `call` would word it.
    pub fn error(call: &Call, status: u16, code: &str, message: &str) -> Self {
        let body = match &*call.service {
            "eks" => serde_json::json!({"message": message}).to_string(),
            _ => format!(
                "<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"
            ),
        };
        Self { status, error_type: Some(code.into()), body }
    }

    /// The text of each element of this name.
    pub fn values(&self, element: &str) -> Vec<String> {
        let opening = format!("<{element}>");
        let texts = self.body.split(&opening).skip(1).filter_map(|rest| rest.split('<').next());
        texts.map(Into::into).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("a JSON answer")
    }
}

pub struct Moto {
    account: u64,
    client: net::Client,
}

impl Moto {
    pub fn new_account() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(100_000_000_000);
        Self { account: NEXT.fetch_add(1, Ordering::Relaxed), client: net::client() }
    }

    pub fn send(&self, call: &Call) -> Reply {
        // moto routes by this header, and checks no signature.
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=test/20300101/{REGION}/{}/aws4_request, Signature=0",
            call.service
        );
        let kind = if call.service == "eks" {
            "application/json"
        } else {
            "application/x-www-form-urlencoded"
        };
        let request = http::Request::builder()
            .method(&*call.method)
            .uri(format!("{}{}", SERVER.url, call.path))
            .header("authorization", scope)
            .header("content-type", kind)
            .header("x-moto-account-id", self.account)
            .body(Full::from(call.body.clone()));
        net::block_on(async {
            let response =
                self.client.request(request.expect("a request")).await.expect("moto answers");
            let (head, body) = response.into_parts();
            let body = body.collect().await.expect("moto's answer").to_bytes();
            let error_type = head.headers.get("x-amzn-errortype").and_then(|it| it.to_str().ok());
            Reply {
                status: head.status.as_u16(),
                error_type: error_type.map(Into::into),
                body: String::from_utf8_lossy(&body).into(),
            }
        })
    }

    #[track_caller]
    pub fn must(&self, call: Call) -> Reply {
        let reply = self.send(&call);
        assert_eq!(reply.status, 200, "{call:?}: {reply:?}");
        reply
    }

    #[track_caller]
    pub fn scaling(&self, action: &str, group: &str, parameters: &[(&str, &str)]) -> Reply {
        self.must(Call::query(
            "autoscaling",
            action,
            &[&[("AutoScalingGroupName", group)], parameters].concat(),
        ))
    }

    pub fn describe(&self, group: &str) -> Reply {
        self.must(Call::query(
            "autoscaling",
            "DescribeAutoScalingGroups",
            &[("AutoScalingGroupNames.member.1", group)],
        ))
    }
}
