//! What the API server says that it was asked.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};

use super::rest::text;
use super::users::User;
use super::wait;

#[derive(Clone, Debug)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    pub uri: String,
    /// This and the next four are empty where they do not apply.
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub code: u16,
    pub user: String,
    pub user_agent: String,
    /// `{"username": …, "groups": […], "uid": …}`, or null.
    pub impersonated: Value,
    pub body: Value,
}

impl Request {
    /// Whether it changed something.
    pub fn is_write(&self) -> bool {
        matches!(&*self.verb, "create" | "update" | "patch" | "delete" | "deletecollection")
            && self.code < 300
            && !matches!(&*self.group, "authorization.k8s.io" | "authentication.k8s.io")
            && !self.is_dry_run()
    }

    pub fn is_dry_run(&self) -> bool {
        let options = self.body.get("deleteOptions").unwrap_or(&self.body);
        self.uri.contains("dryRun=") || options["dryRun"][0].is_string()
    }

    fn from_event(event: &Value) -> Self {
        let string = |pointer| event.pointer(pointer).map(text).unwrap_or_default().to_owned();
        Self {
            verb: string("/verb"),
            uri: string("/requestURI"),
            group: string("/objectRef/apiGroup"),
            resource: string("/objectRef/resource"),
            subresource: string("/objectRef/subresource"),
            namespace: string("/objectRef/namespace"),
            name: string("/objectRef/name"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default() as u16,
            user: string("/user/username"),
            user_agent: string("/userAgent"),
            impersonated: event["impersonatedUser"].clone(),
            body: event["requestObject"].clone(),
        }
    }
}

/// `delete services/web`, `create pods/web-0/eviction`, `get /version`.
impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = [&self.resource, &self.name, &self.subresource]
            .iter()
            .filter(|part| !part.is_empty())
            .join("/");
        write!(out, "{} {}", self.verb, if target.is_empty() { &self.uri } else { &target })
    }
}

pub(super) fn policy() -> Value {
    let unaudited = json!({"level": "None", "users": [User::harness().name, "system:apiserver"]});
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [unaudited, {"level": "Request"}]})
}

/// The log from some moment on.
pub(super) struct AuditLog {
    path: PathBuf,
    start: u64,
    /// Requests that a killed server will never answer.
    abandoned: HashSet<String>,
}

impl AuditLog {
    pub fn from_now(path: PathBuf) -> Self {
        Self {
            start: fs::metadata(&path).map_or(0, |file| file.len()),
            path,
            abandoned: HashSet::new(),
        }
    }

    /// Call it while the server is down.
    pub fn abandon_unanswered(&mut self, users: &[String]) {
        for event in self.events_of(users) {
            let id = text(&event["auditID"]).to_owned();
            if is_arrival(&event) {
                self.abandoned.insert(id)
            } else {
                self.abandoned.remove(&id)
            };
        }
    }

    /// In order of arrival. An arrival is logged before it is handled but its outcome only afterwards,
    /// so this waits until each has one.
    pub fn requests_of(&self, users: &[String]) -> Vec<Request> {
        wait::until_ok("the audit log", || {
            let events = self.events_of(users);
            let latest = events.iter().map(|event| (text(&event["auditID"]), event));
            let latest: HashMap<_, _> = latest.collect();
            let awaited = |event: &&Value| !self.abandoned.contains(text(&event["auditID"]));
            let arrivals = events.iter().filter(|event| is_arrival(event)).filter(awaited);
            let answered = arrivals.map(|arrival| match latest[text(&arrival["auditID"])] {
                event if is_arrival(event) => Err(format!("{} has no answer", event["requestURI"])),
                event => Ok(Request::from_event(event)),
            });
            answered.collect()
        })
    }

    fn events_of(&self, users: &[String]) -> Vec<Value> {
        let mut log = Vec::new();
        let mut file = File::open(&self.path).expect("open the audit log");
        file.seek(SeekFrom::Start(self.start))
            .and_then(|_| file.read_to_end(&mut log))
            .expect("read the audit log");
        let marks =
            users.iter().map(|name| format!(r#""user":{{"username":"{name}""#)).collect_vec();
        let log = String::from_utf8_lossy(&log);
        let ours = log.lines().filter(|line| marks.iter().any(|mark| line.contains(mark)));
        // The first and the last line may be partial.
        ours.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

fn is_arrival(event: &Value) -> bool {
    event["stage"] == "RequestReceived"
}
