//! What the watches show of one component: its nodes, its agents and its helper's pods.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::object::{Object, Uid};
use teardown::run::stuck;

use super::helper::{self, Ending};
use crate::actions::pods;
use crate::model::{Key, node_is_down, node_of};

#[derive(Default)]
pub struct Fleet {
    /// Whether each node is down.
    nodes: HashMap<String, bool>,
    agents: HashMap<Uid, Agent>,
    runs: HashMap<Uid, Run>,
}

/// One of the component's own pods.
pub struct Agent {
    pub pod: Arc<Object>,
    pub node: String,
}

impl Agent {
    /// Its kubelet has let the grace period pass. One that has stopped it sets that period to zero.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        let meta = &self.pod.meta;
        let late = meta.deletion_timestamp.map(|due| now.duration_since(due).as_secs());
        meta.deletion_grace_period_seconds != Some(0) && late.is_some_and(|seconds| seconds > 10)
    }
}

/// One of the helper's pods.
pub struct Run {
    pub pod: Arc<Object>,
    pub node: Option<String>,
    /// The node or the replica that it stands for.
    pub place: Option<String>,
    pub ending: Option<Ending>,
}

impl Run {
    pub fn new(pod: &Arc<Object>) -> Result<Self> {
        // A pod on its way out that has not succeeded was stopped by us.
        let counts = |ending: &Ending| *ending == Ending::Cleaned || !pod.meta.is_terminating();
        let (node, ending) = (node_of(pod), helper::ending(pod)?.filter(counts));
        Ok(Self { pod: pod.clone(), place: node.clone(), node, ending })
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.ending, Some(Ending::Failed(_)))
    }
}

impl Fleet {
    pub fn see_node(&mut self, node: &Object, exists: bool) {
        self.nodes.remove(node.name());
        self.nodes.extend(exists.then(|| (node.name().into(), node_is_down(node))));
    }

    pub fn see_agent(&mut self, agent: Agent, exists: bool) {
        self.agents.remove(agent.pod.uid());
        self.agents.extend(exists.then(|| (agent.pod.uid().clone(), agent)));
    }

    pub fn see_run(&mut self, run: Run, exists: bool) {
        self.runs.remove(run.pod.uid());
        self.runs.extend(exists.then(|| (run.pod.uid().clone(), run)));
    }

    pub fn has_node(&self, node: &str) -> bool {
        self.nodes.contains_key(node)
    }

    pub fn is_down(&self, node: &str) -> bool {
        self.nodes.get(node) == Some(&true)
    }

    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.agents.values()
    }

    pub fn place_of(&self, pod: &Object) -> Option<String> {
        self.runs.get(pod.uid())?.place.clone()
    }

    /// The helper's pods that are not on their way out, by their places.
    pub fn runs(&self) -> HashMap<&str, &Run> {
        let staying = self.runs.values().filter(|run| !run.pod.meta.is_terminating());
        staying.filter_map(|run| Some((run.place.as_deref()?, run))).collect()
    }

    /// The nodes that a helper must keep off: an agent may still run there, or nothing can.
    pub fn barred(&self) -> impl Iterator<Item = &String> {
        let down = self.nodes.keys().filter(|node| self.is_down(node));
        self.agents().map(|agent| &agent.node).chain(down)
    }

    /// The pods on nodes that are down, which no kubelet will ever stop.
    pub fn stranded(&self) -> Vec<Arc<Object>> {
        let agents = self.agents().map(|agent| (&agent.pod, Some(&agent.node)));
        let all = agents.chain(self.runs.values().map(|run| (&run.pod, run.node.as_ref())));
        let stranded = all.filter(|(_, node)| node.is_some_and(|node| self.is_down(node)));
        stranded.map(|(pod, _)| pod.clone()).collect()
    }

    pub fn explain(&self, agent: &Agent, now: Timestamp) -> Notice {
        stuck::explain(&agent.pod, |node| self.is_down(node), now)
    }

    /// Why `place`, where `run` is the helper's pod, is not clean yet.
    pub fn obstacle(&self, place: &str, run: Option<&Run>, helper: &Key, now: Timestamp) -> Notice {
        if let Some(Ending::Failed(cause)) = run.and_then(|run| run.ending.as_ref()) {
            return Notice::new(cause);
        }
        if self.is_down(place) {
            let hint = "bring it back, or pass --skip-unreachable-nodes";
            return Notice::new("the node is not ready").hint(hint);
        }
        let is_in_the_way = |agent: &&Agent| agent.node == place || !self.has_node(place);
        if let Some(agent) = self.agents().find(is_in_the_way).filter(|_| run.is_none()) {
            return self.explain(agent, now);
        }
        let likeliest = run.or_else(|| self.runs.values().find(|run| run.node.is_none()));
        match likeliest.and_then(|run| pods::why_pending(&run.pod.status().ok()?)) {
            Some(cause) => Notice::new(format!("its pod {cause}")),
            None if run.is_some() => Notice::new("it has not ended").hint(
                "an image that does not know the cleanup env just starts its agent again; \
                 a slow one needs --cleanup-timeout",
            ),
            None => Notice::new("the component ran there, and the helper has no pod there")
                .hint(format!("check the node's labels and taints, and the events of {helper}")),
        }
    }
}
