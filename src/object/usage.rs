//! Amounts of CPU, memory and accelerators.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use itertools::Itertools;
use k8s_openapi::api::core::v1::{PodSpec, PodStatus, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::{Serialize, Serializer};

type Quantities = BTreeMap<String, Quantity>;

/// Thousandths of each resource, by its name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage(Vec<(String, i128)>);

impl Usage {
    /// What a pod holds on its node: nothing before it is scheduled or after it has finished.
    pub fn held_by(spec: &PodSpec, status: &PodStatus) -> Self {
        let holds = spec.node_name.is_some() && !super::status::pod_is_finished(status);
        if holds { Self::requested_by(spec) } else { Self::default() }
    }

    /// What the scheduler reserves for a pod, by the rules of Kubernetes' `resource.PodRequests`.
    pub fn requested_by(spec: &PodSpec) -> Self {
        let (mut running, mut peak) = (Self::default(), Self::default());
        for container in spec.init_containers.iter().flatten() {
            let mut during = Self::required(&container.resources);
            during += &running;
            peak.combine(&during, i128::max);
            if container.restart_policy.as_deref() == Some("Always") {
                running = during;
            }
        }
        for container in &spec.containers {
            running += &Self::required(&container.resources);
        }
        running.combine(&peak, i128::max);
        let whole_pod = spec.resources.as_ref().and_then(|resources| resources.requests.as_ref());
        running.combine(&Self::of(whole_pod), |_, stated| stated);
        running += &Self::of(spec.overhead.as_ref());
        running
    }

    pub fn of(quantities: Option<&Quantities>) -> Self {
        let amounts = quantities.into_iter().flatten();
        Self(
            amounts
                .filter_map(|(name, quantity)| Some((name.clone(), thousandths(&quantity.0)?)))
                .collect(),
        )
    }

    /// A limit stands in for a missing request.
    fn required(resources: &Option<ResourceRequirements>) -> Self {
        let Some(resources) = resources else { return Self::default() };
        let mut usage = Self::of(resources.limits.as_ref());
        usage.combine(&Self::of(resources.requests.as_ref()), |_, request| request);
        usage
    }

    /// Thousandths of one resource.
    pub fn get(&self, resource: &str) -> i128 {
        self.iter().find(|(name, _)| *name == resource).map_or(0, |(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i128)> {
        self.0
            .iter()
            .filter(|(_, amount)| *amount != 0)
            .map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn cpu(&self) -> String {
        show("cpu", self.get("cpu"))
    }

    pub fn memory(&self) -> String {
        show("memory", self.get("memory"))
    }

    /// `8 nvidia.com/gpu`, or `0`.
    pub fn accelerators(&self) -> String {
        let listed = self
            .extended()
            .map(|(name, amount)| format!("{} {name}", show(name, amount)))
            .join(", ");
        if listed.is_empty() { "0".into() } else { listed }
    }

    /// Sorts the costliest last: accelerators, then CPU, then memory.
    pub fn cost(&self) -> (i128, i128, i128) {
        (self.extended().map(|(_, amount)| amount).sum(), self.get("cpu"), self.get("memory"))
    }

    fn extended(&self) -> impl Iterator<Item = (&str, i128)> {
        self.iter().filter(|(name, _)| name.contains('/') && !name.contains("kubernetes.io/"))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i128, i128) -> i128) {
        for (name, amount) in &other.0 {
            match self.0.binary_search_by(|(known, _)| known.cmp(name)) {
                Ok(index) => self.0[index].1 = operation(self.0[index].1, *amount),
                Err(index) => {
                    self.0.reserve_exact(1);
                    self.0.insert(index, (name.clone(), operation(0, *amount)));
                }
            }
        }
    }
}

impl AddAssign<&Self> for Usage {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i128::saturating_add);
    }
}

impl SubAssign<&Self> for Usage {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i128::saturating_sub);
    }
}

impl<'a> Sum<&'a Self> for Usage {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

/// `2.5 CPU, 16Gi memory, 8 nvidia.com/gpu`.
impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} CPU, {} memory", self.cpu(), self.memory())?;
        self.extended().next().map_or(Ok(()), |_| write!(f, ", {}", self.accelerators()))
    }
}

/// Plain numbers for scripts: cores, bytes and devices.
impl Serialize for Usage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let number = |amount: i128| match i64::try_from(amount / 1000) {
            Ok(whole) if amount % 1000 == 0 => serde_json::Value::from(whole),
            _ => serde_json::Value::from(amount as f64 / 1000.0),
        };
        serializer.collect_map(self.iter().map(|(name, amount)| (name, number(amount))))
    }
}

fn thousandths(quantity: &str) -> Option<i128> {
    let scaled = |suffixes: &[&str], base: f64, first: i32| {
        suffixes.iter().zip(first..).find_map(|(suffix, power)| {
            Some(quantity.strip_suffix(suffix)?.parse::<f64>().ok()? * base.powi(power))
        })
    };
    let amount = scaled(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1024.0, 1)
        .or_else(|| scaled(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], 1000.0, -3))?;
    Some((amount * 1000.0).round() as i128)
}

fn show(resource: &str, thousandths: i128) -> String {
    let amount = thousandths as f64 / 1000.0;
    let units = [(4, "Ti"), (3, "Gi"), (2, "Mi"), (1, "Ki")]
        .map(|(power, unit)| (1024f64.powi(power), unit));
    match units.into_iter().find(|(size, _)| resource == "memory" && amount >= *size) {
        Some((size, unit)) => format!("{}{unit}", (amount / size * 10.0).round() / 10.0),
        None => amount.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_notation_of_a_quantity_is_read() {
        let read = ["2", "250m", "1.5Ki", "1k", "1e3", "1E", "x"].map(thousandths);
        let exa = (1e21f64) as i128;
        assert_eq!(
            read,
            [
                Some(2000),
                Some(250),
                Some(1_536_000),
                Some(1_000_000),
                Some(1_000_000),
                Some(exa),
                None
            ]
        );
    }

    #[test]
    fn a_pod_requests_the_larger_of_its_init_and_its_running_phase() {
        let spec = serde_json::from_value(json!({
            "initContainers": [
                {"name": "sidecar", "restartPolicy": "Always", "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}}},
                {"name": "download", "resources": {"requests": {"cpu": "4"}}},
            ],
            "containers": [{"name": "main", "resources": {
                "requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "9", "nvidia.com/gpu": "2"},
            }}],
        }))
        .unwrap();
        let usage = Usage::requested_by(&spec);
        assert_eq!(usage.to_string(), "4.1 CPU, 1.5Gi memory, 2 nvidia.com/gpu");
        assert_eq!(json!(usage), json!({"cpu": 4.1, "memory": 1_610_612_736, "nvidia.com/gpu": 2}));
        assert!(Usage::held_by(&spec, &PodStatus::default()).is_empty(), "it is not scheduled");
    }
}
