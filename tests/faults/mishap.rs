//! What goes wrong, and at which request.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use crate::support::Cluster;
use crate::support::command::Command;
use crate::support::objects::Object;
use crate::support::output::Output;
use crate::support::relay::{Fault, Relay, Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Status(u16),
    ResetAfterTheWrite,
    Silence,
    ExpiredWatch,
    ExpiredToken,
    ServerRestart,
    Interrupt,
    Kill,
}

/// The first seven can befall a cloud too.
const MISHAPS: [Mishap; 10] = [
    Mishap::Status(429),
    Mishap::Kill,
    Mishap::Status(500),
    Mishap::ResetAfterTheWrite,
    Mishap::Status(503),
    Mishap::Interrupt,
    Mishap::Silence,
    Mishap::ExpiredWatch,
    Mishap::ExpiredToken,
    Mishap::ServerRestart,
];

/// A cloud's stand-in, for a trial whose mishaps strike its requests and not the API server's.
#[derive(Clone)]
pub struct Cloud {
    pub url: String,
    /// Points a command at another address for it.
    pub aim: fn(Command, &str) -> Command,
    pub is_write: fn(&Request) -> bool,
    /// An HTTP status as this cloud would word it.
    pub refusal: fn(&Request, u16) -> Fault,
}

pub fn is_write(request: &Request, cloud: Option<&Cloud>) -> bool {
    match cloud {
        Some(cloud) => (cloud.is_write)(request),
        None => request.method != "GET" && !request.path.contains("reviews"),
    }
}

impl Mishap {
    fn can_strike(self, request: &Request, cloud: Option<&Cloud>) -> bool {
        match self {
            Self::ExpiredWatch => request.is_watch(),
            // A server that has never answered is taken for a wrong address, so these two come later.
            Self::ServerRestart => is_write(request, cloud),
            Self::Silence => request.ordinal > 0 || cloud.is_some(),
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Ambush {
    pub mishap: Option<Mishap>,
    /// It strikes the first request that it can, from this ordinal on.
    at: usize,
    /// How many requests in a row.
    length: usize,
}

pub struct Ambushed {
    pub output: Output,
    pub requests: Vec<Request>,
    /// Whether the mishap really happened to the run.
    pub struck: bool,
}

impl Ambush {
    pub fn none() -> Self {
        Self { mishap: None, at: 0, length: 0 }
    }

    /// `requests` are those of an undisturbed run. Writes are few, so they get better odds.
    pub fn seeded(seed: u64, requests: &[Request], cloud: Option<&Cloud>) -> Self {
        let mut mishaps = if cloud.is_some() { &MISHAPS[..7] } else { &MISHAPS }.to_vec();
        mishaps.retain(|mishap| requests.iter().any(|request| mishap.can_strike(request, cloud)));
        let (mishap, mut random) =
            (mishaps[seed as usize % mishaps.len()], fastrand::Rng::with_seed(seed));
        let writes_only = random.u8(..4) > 0;
        let candidates: Vec<_> =
            requests.iter().filter(|request| mishap.can_strike(request, cloud)).collect();
        let writes: Vec<_> =
            candidates.iter().copied().filter(|request| is_write(request, cloud)).collect();
        let targets = if writes_only && !writes.is_empty() { &writes } else { &candidates };
        let at = random.choice(targets).expect("a request to strike").ordinal;
        Self { mishap: Some(mishap), at, length: random.usize(1..=4) }
    }

    /// The next try, after a run with these `requests` was not struck. None if it should have been.
    pub fn after_a_miss(
        self,
        seed: u64,
        requests: &[Request],
        cloud: Option<&Cloud>,
    ) -> Option<Self> {
        let mishap = self.mishap?;
        if requests.iter().any(|request| mishap.can_strike(request, cloud)) {
            (self.at > 0).then_some(Self { at: self.at / 2, ..self })
        } else {
            // A run whose wait is over with the first list may end before it has opened the watch.
            Some(Self::seeded(seed, requests, cloud))
        }
    }

    /// All but a signal must be ridden out. An interrupt may find the last write in flight.
    pub fn allows(&self, exit: i32) -> bool {
        match self.mishap {
            Some(Mishap::Kill) => [0, -9].contains(&exit),
            Some(Mishap::Interrupt) => [0, 130].contains(&exit),
            _ => exit == 0,
        }
    }

    pub fn run(self, cluster: &Cluster, command: Command, cloud: Option<&Cloud>) -> Ambushed {
        let logins = cluster.home().write("logins", "");
        let logins_so_far = move || fs::metadata(&logins).map_or(0, |file| file.len() as usize);
        let (struck, expired_login) = (AtomicUsize::new(0), AtomicUsize::new(0));
        // With no buffer, the request waits for the blow to begin, so the run cannot end before it.
        let (strike, strikes) = mpsc::sync_channel(0);
        let strike = Mutex::new(Some(strike));
        let (refusal, target) = (cloud.map(|cloud| cloud.refusal), cloud.cloned());
        let decide = move |request: &Request| {
            let Some(mishap) = self.mishap.filter(|_| request.ordinal >= self.at) else {
                return Fault::Pass;
            };
            if mishap == Mishap::ExpiredToken {
                expired_login.compare_exchange(0, logins_so_far(), SeqCst, SeqCst).ok();
                return if logins_so_far() == expired_login.load(SeqCst) {
                    Fault::status(401)
                } else {
                    Fault::Pass
                };
            }
            if !mishap.can_strike(request, target.as_ref())
                || struck.fetch_add(1, SeqCst) >= self.length
            {
                return Fault::Pass;
            }
            match mishap {
                Mishap::Status(code) if let Some(refusal) = refusal => refusal(request, code),
                Mishap::Status(429) => Fault::throttle(1),
                Mishap::Status(code) => Fault::status(code),
                Mishap::ResetAfterTheWrite => Fault::ResetAfter,
                Mishap::Silence => Fault::Silence,
                Mishap::ExpiredWatch => Fault::expired_watch(),
                _ => {
                    let first = strike.lock().take();
                    first.inspect(|strike| _ = strike.send(()));
                    Fault::Pass
                }
            }
        };
        let injected = Arc::new(AtomicBool::new(false));
        let decide = {
            let injected = injected.clone();
            move |request: &Request| {
                let fault = decide(request);
                injected.fetch_or(!matches!(fault, Fault::Pass), SeqCst);
                fault
            }
        };
        let relay = match cloud {
            Some(cloud) => Relay::start(&cloud.url, decide),
            None => cluster.relay(decide),
        };
        let command = match cloud {
            Some(cloud) => (cloud.aim)(command, &relay.url()),
            None => command.env("KUBECONFIG", kubeconfig_with_login(cluster, &relay.url())),
        };
        let patience = if self.mishap == Some(Mishap::Silence) { "3s" } else { "35s" };
        let mut running = command
            .args(["--request-timeout", patience])
            .deadline(Duration::from_secs(300))
            .spawn();
        let mut disturbed = false;
        while !disturbed && running.is_running() {
            if strikes.recv_timeout(Duration::from_millis(20)).is_ok() && running.is_running() {
                match self.mishap {
                    Some(Mishap::Kill) => _ = running.kill(),
                    Some(Mishap::Interrupt) => _ = running.interrupt(),
                    _ => cluster.restart_api_server(),
                }
                disturbed = true;
            }
        }
        drop(strikes);
        let output = running.wait();
        let struck = match self.mishap {
            Some(Mishap::Kill) => output.code == -9,
            _ => disturbed || injected.load(SeqCst),
        };
        Ambushed { output, requests: relay.requests(), struck }
    }
}

/// Its credential plugin adds a byte to `logins` for each run.
fn kubeconfig_with_login(cluster: &Cluster, server: &str) -> std::path::PathBuf {
    let version = "client.authentication.k8s.io/v1";
    let reply = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": cluster.admin().token}});
    let login = cluster.home().write_executable(
        "login",
        &format!("#!/bin/sh\necho >>\"$HOME/logins\"\necho '{reply}'\n"),
    );
    let config = Object::from(cluster.kubeconfig()).set("/clusters/0/cluster/server", server).set(
        "/users/0/user",
        json!({"exec": {"apiVersion": version, "command": login, "interactiveMode": "Never"}}),
    );
    cluster.home().write("kubeconfig-with-login", config.to_string())
}
