//! Whether a pod may run on a node at all, by kube-scheduler's filters NodeName, NodeAffinity,
//! TaintToleration and VolumeBinding.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Taint};

use crate::model::cluster::{ClusterIndex, Node, Placement, Pod, Volumes};

const CORDON: &str = "node.kubernetes.io/unschedulable";

/// A node that exists, or one that an autoscaler could make.
pub trait CandidateNode {
    fn name(&self) -> Option<&str>;
    fn taints(&self) -> &[Taint];
    /// Whether the label `key` has, or could have, a value that passes `test`.
    fn label_passes(&self, key: &str, test: &dyn Fn(Option<&str>) -> bool) -> bool;
}

impl CandidateNode for Node {
    fn name(&self) -> Option<&str> {
        Some(self.name())
    }

    fn taints(&self) -> &[Taint] {
        &self.taints
    }

    fn label_passes(&self, key: &str, test: &dyn Fn(Option<&str>) -> bool) -> bool {
        test(self.object.meta.label(key))
    }
}

/// Why a node will not do, in the order in which the rules are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnfitReason {
    NoNode,
    Pinned,
    Selector,
    Affinity,
    Taint,
    Volume,
    Capacity,
    HostPort,
    VolumeLimit,
    Devices,
    PodAffinity,
    PodAntiAffinity,
    Spread,
}

impl UnfitReason {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoNode => "no other node is ready and schedulable",
            Self::Pinned => "its template names the node",
            Self::Selector => "none matches its nodeSelector",
            Self::Affinity => "none matches its required node affinity",
            Self::Taint => "those that match have a taint that it does not tolerate",
            Self::Volume => "its volume's node affinity rules the others out",
            Self::Capacity => "those that match lack room for its requests",
            Self::HostPort => "its host port is taken on those that have room",
            Self::VolumeLimit => "those that have room can attach no more volumes",
            Self::Devices => "those that have room lack a free device for its claim",
            Self::PodAffinity => "its pod affinity rules out those that have room",
            Self::PodAntiAffinity => "a pod anti-affinity rules out those that have room",
            Self::Spread => "its topology spread constraints rule out those that have room",
        }
    }
}

/// What a pod's replacement will ask of a node.
#[derive(PartialEq)]
pub struct NodeRequirements<'a> {
    placement: &'a Placement,
    pinned_to: Option<&'a str>,
    volumes: Vec<&'a NodeSelector>,
}

impl<'a> NodeRequirements<'a> {
    pub fn of(pod: &'a Pod, index: &'a ClusterIndex, volumes: &'a Volumes) -> Self {
        let bound = pod.claims.iter().filter_map(|claim| volumes.of_claim(pod, claim));
        Self {
            placement: &pod.placement,
            pinned_to: index.pinned_node_of(pod),
            volumes: bound.filter_map(|volume| volume.affinity.as_ref()).collect(),
        }
    }

    /// Of pods that have yet to be made.
    pub fn of_template(placement: &'a Placement) -> Self {
        Self { placement, pinned_to: None, volumes: Vec::new() }
    }

    /// Its own node affinity and that of its volumes, as one.
    pub fn affinity(&self) -> Option<NodeSelector> {
        let all = self.placement.affinity.iter().chain(self.volumes.iter().copied());
        all.cloned().reduce(|one, other| {
            let pairs =
                one.node_selector_terms.iter().cartesian_product(&other.node_selector_terms);
            let both = |one: &Option<Vec<NodeSelectorRequirement>>, other: &Option<Vec<_>>| {
                Some(one.iter().chain(other).flatten().cloned().collect())
            };
            let terms = pairs.map(|(one, other)| NodeSelectorTerm {
                match_expressions: both(&one.match_expressions, &other.match_expressions),
                match_fields: both(&one.match_fields, &other.match_fields),
            });
            NodeSelector { node_selector_terms: terms.collect() }
        })
    }

    pub fn check(&self, node: &dyn CandidateNode) -> Result<(), UnfitReason> {
        let require = |holds: bool, unfit| if holds { Ok(()) } else { Err(unfit) };
        require(self.pinned_to.is_none_or(|name| node.name() == Some(name)), UnfitReason::Pinned)?;
        require(self.has_labels(node), UnfitReason::Selector)?;
        require(self.has_affinity_to(node), UnfitReason::Affinity)?;
        require(self.tolerates(node, false), UnfitReason::Taint)?;
        require(self.volumes.iter().all(|affinity| selects(affinity, node)), UnfitReason::Volume)
    }

    /// By its node selector and its node affinity.
    pub fn selects(&self, node: &dyn CandidateNode) -> bool {
        self.has_labels(node) && self.has_affinity_to(node)
    }

    pub fn tolerates(&self, node: &dyn CandidateNode, once_cordoned: bool) -> bool {
        let bars =
            |taint: &Taint| taint.effect != "PreferNoSchedule" && !tolerates(self.placement, taint);
        !node.taints().iter().any(bars) && (!once_cordoned || tolerates_cordon(self.placement))
    }

    fn has_labels(&self, node: &dyn CandidateNode) -> bool {
        let mut wanted = self.placement.selector.iter();
        wanted.all(|(key, wanted)| node.label_passes(key, &|value| value == Some(wanted)))
    }

    fn has_affinity_to(&self, node: &dyn CandidateNode) -> bool {
        self.placement.affinity.iter().all(|affinity| selects(affinity, node))
    }
}

/// Whether its replacement may land on a cordoned node.
pub fn ignores_cordon(index: &ClusterIndex, pod: &Pod) -> bool {
    tolerates_cordon(&pod.placement) || index.pinned_node_of(pod).is_some()
}

fn tolerates_cordon(placement: &Placement) -> bool {
    let cordon = Taint { key: CORDON.into(), effect: "NoSchedule".into(), ..Taint::default() };
    tolerates(placement, &cordon)
}

/// As `Toleration.ToleratesTaint` in k8s.io/api.
pub fn tolerates(placement: &Placement, taint: &Taint) -> bool {
    let any_or = |field: &Option<String>, value: &str| {
        field.as_deref().is_none_or(|field| field.is_empty() || field == value)
    };
    placement.tolerations.iter().any(|toleration| {
        let same_value = toleration.value.as_deref().unwrap_or_default()
            == taint.value.as_deref().unwrap_or_default();
        any_or(&toleration.effect, &taint.effect)
            && any_or(&toleration.key, &taint.key)
            && (toleration.operator.as_deref() == Some("Exists") || same_value)
    })
}

/// As component-helpers' `nodeaffinity`: terms are alternatives, and an empty one matches nothing.
fn selects(selector: &NodeSelector, node: &dyn CandidateNode) -> bool {
    selector.node_selector_terms.iter().any(|term| {
        let labels = term.match_expressions.as_deref().unwrap_or_default();
        let fields = term.match_fields.as_deref().unwrap_or_default();
        !(labels.is_empty() && fields.is_empty())
            && labels.iter().all(|rule| node.label_passes(&rule.key, &|value| meets(rule, value)))
            && fields.iter().all(|rule| meets(rule, node.name()))
    })
}

pub fn meets(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let listed = value.is_some_and(|value| values.iter().any(|listed| listed == value));
    let numbers = || value?.parse::<i64>().ok().zip(values.first()?.parse::<i64>().ok());
    match requirement.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}
