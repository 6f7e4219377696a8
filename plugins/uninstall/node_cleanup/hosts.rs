//! What the watches show of one component: its nodes, its agents and its helper's pods.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::object::status::{node_is_down, node_of, why_pending};
use teardown::object::{Key, Object, Uid};
use teardown::run::stuck;

use super::helper::{self, Ending};

#[derive(Default)]
pub struct Hosts {
    nodes: HashSet<String>,
    down: BTreeSet<String>,
    agents: HashMap<Uid, Agent>,
    runs: HashMap<Uid, HelperPod>,
    /// The runs that are not on their way out, by their places.
    staying: HashMap<String, Uid>,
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
pub struct HelperPod {
    pub pod: Arc<Object>,
    pub node: Option<String>,
    /// The node or the replica that it stands for.
    pub place: Option<String>,
    pub ending: Option<Ending>,
}

impl HelperPod {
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

impl Hosts {
    pub fn see_node(&mut self, node: &Object, exists: bool) {
        self.nodes.remove(node.name());
        self.down.remove(node.name());
        if exists {
            self.nodes.insert(node.name().into());
            if node_is_down(node) {
                self.down.insert(node.name().into());
            }
        }
    }

    pub fn see_agent(&mut self, agent: Agent, exists: bool) {
        if exists {
            self.agents.insert(agent.pod.uid().clone(), agent);
        } else {
            self.agents.remove(agent.pod.uid());
        }
    }

    pub fn see_run(&mut self, run: HelperPod, exists: bool) {
        match &run.place {
            Some(place) if exists && !run.pod.meta.is_terminating() => {
                self.staying.insert(place.clone(), run.pod.uid().clone());
            }
            Some(place) if self.staying.get(place) == Some(run.pod.uid()) => {
                self.staying.remove(place);
            }
            _ => {}
        }
        if exists {
            self.runs.insert(run.pod.uid().clone(), run);
        } else {
            self.runs.remove(run.pod.uid());
        }
    }

    pub fn has_node(&self, node: &str) -> bool {
        self.nodes.contains(node)
    }

    pub fn is_down(&self, node: &str) -> bool {
        self.down.contains(node)
    }

    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.agents.values()
    }

    pub fn place_of(&self, pod: &Object) -> Option<String> {
        self.runs.get(pod.uid())?.place.clone()
    }

    /// The helper's pod at `place`, unless that is on its way out.
    pub fn run_at(&self, place: &str) -> Option<&HelperPod> {
        self.runs.get(self.staying.get(place)?)
    }

    pub fn places_with_runs(&self) -> usize {
        self.staying.len()
    }

    /// The nodes that a helper must keep off: an agent may still run there, or nothing can.
    pub fn barred(&self) -> impl Iterator<Item = &String> {
        self.agents().map(|agent| &agent.node).chain(&self.down)
    }

    /// The pods on nodes that are down, which no kubelet will ever stop.
    pub fn stranded(&self) -> Vec<Arc<Object>> {
        if self.down.is_empty() {
            return Vec::new();
        }
        let agents = self.agents().map(|agent| (&agent.pod, Some(&agent.node)));
        let all = agents.chain(self.runs.values().map(|run| (&run.pod, run.node.as_ref())));
        let stranded = all.filter(|(_, node)| node.is_some_and(|node| self.is_down(node)));
        stranded.map(|(pod, _)| pod.clone()).collect()
    }

    pub fn explain(&self, agent: &Agent, now: Timestamp) -> Notice {
        stuck::explain(&agent.pod, |node| self.is_down(node), now)
    }

    /// Why `place` is not clean yet.
    pub fn obstacle(&self, place: &str, helper: &Key, now: Timestamp) -> Notice {
        let run = self.run_at(place);
        if let Some(Ending::Failed(cause)) = run.and_then(|run| run.ending.as_ref()) {
            return Notice::new(cause);
        }
        if self.is_down(place) {
            let hint = "bring it back, or pass --skip-unreachable-nodes";
            return Notice::new("the node is not ready").hint(hint);
        }
        let is_in_the_way = |agent: &&Agent| agent.node == place || !self.has_node(place);
        if run.is_none()
            && let Some(agent) = self.agents().find(is_in_the_way)
        {
            return self.explain(agent, now);
        }
        let likeliest = run.or_else(|| self.runs.values().find(|run| run.node.is_none()));
        match likeliest.and_then(|run| why_pending(&run.pod.status().ok()?)) {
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
