//! The scheduler's hard rules: whether a pod may run on a node at all.

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, Taint};

use crate::survey::Volumes;
use crate::world::{Node, Placement, Pod, World};

const CORDON: &str = "node.kubernetes.io/unschedulable";

/// A node that exists, or one that an autoscaler could make.
pub trait Site {
    fn name(&self) -> Option<&str>;
    fn taints(&self) -> &[Taint];
    /// Whether the label `key` has, or could have, a value that passes `test`.
    fn label_passes(&self, key: &str, test: &dyn Fn(Option<&str>) -> bool) -> bool;
}

impl Site for Node {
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

/// Why a site will not do, in the order in which the rules are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    NoNode,
    Pinned,
    Selector,
    Affinity,
    Taint,
    Volume,
    Room,
}

impl Misfit {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoNode => "no other node is ready and schedulable",
            Self::Pinned => "its template names the node",
            Self::Selector => "none matches its nodeSelector",
            Self::Affinity => "none matches its required node affinity",
            Self::Taint => "those that match have a taint that it does not tolerate",
            Self::Volume => "its volume's node affinity rules the others out",
            Self::Room => "those that match lack room for its requests",
        }
    }
}

/// What a pod's replacement will ask of a node.
#[derive(PartialEq)]
pub struct Demands<'a> {
    placement: &'a Placement,
    pinned_to: Option<&'a str>,
    volumes: Vec<&'a NodeSelector>,
}

impl<'a> Demands<'a> {
    pub fn of(pod: &'a Pod, world: &'a World, volumes: &'a Volumes) -> Self {
        let claims = pod.claims.iter().map(|claim| (pod.namespace().to_owned(), claim.clone()));
        Self {
            placement: &pod.placement,
            pinned_to: world.controller_of(pod).and_then(|it| it.pinned_to.as_deref()),
            volumes: claims.filter_map(|claim| volumes.get(&claim)?.affinity.as_ref()).collect(),
        }
    }

    pub fn check(&self, site: &dyn Site) -> Result<(), Misfit> {
        let Placement { selector, affinity, .. } = self.placement;
        let require = |holds: bool, misfit| if holds { Ok(()) } else { Err(misfit) };
        let has =
            |(key, wanted): (&String, &String)| site.label_passes(key, &|it| it == Some(wanted));
        let bars =
            |taint: &Taint| taint.effect != "PreferNoSchedule" && !tolerates(self.placement, taint);
        require(self.pinned_to.is_none_or(|name| site.name() == Some(name)), Misfit::Pinned)?;
        require(selector.iter().all(has), Misfit::Selector)?;
        require(affinity.iter().all(|affinity| selects(affinity, site)), Misfit::Affinity)?;
        require(!site.taints().iter().any(bars), Misfit::Taint)?;
        require(self.volumes.iter().all(|affinity| selects(affinity, site)), Misfit::Volume)
    }
}

/// Whether its replacement may land on a cordoned node.
pub fn ignores_cordon(world: &World, pod: &Pod) -> bool {
    let cordon = Taint { key: CORDON.into(), effect: "NoSchedule".into(), ..Taint::default() };
    tolerates(&pod.placement, &cordon)
        || world.controller_of(pod).is_some_and(|it| it.pinned_to.is_some())
}

fn tolerates(placement: &Placement, taint: &Taint) -> bool {
    let any_or = |field: &Option<String>, value: &str| {
        field.as_deref().is_none_or(|field| field.is_empty() || field == value)
    };
    placement.tolerations.iter().any(|it| {
        let same_value =
            it.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
        any_or(&it.effect, &taint.effect)
            && any_or(&it.key, &taint.key)
            && (it.operator.as_deref() == Some("Exists") || same_value)
    })
}

fn selects(selector: &NodeSelector, site: &dyn Site) -> bool {
    selector.node_selector_terms.iter().any(|term| {
        let labels = term.match_expressions.as_deref().unwrap_or_default();
        let fields = term.match_fields.as_deref().unwrap_or_default();
        !(labels.is_empty() && fields.is_empty())
            && labels.iter().all(|it| site.label_passes(&it.key, &|value| meets(it, value)))
            && fields.iter().all(|it| meets(it, site.name()))
    })
}

pub fn meets(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let listed = value.is_some_and(|value| values.iter().any(|it| it == value));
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
