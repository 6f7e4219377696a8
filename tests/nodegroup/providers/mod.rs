//! What must hold on every provider. A new one implements [`Platform`] and invokes [`suite`].

pub mod delete;
pub mod drain;
pub mod remove_node;
pub mod roll;
pub mod scale;
mod under_faults;

use std::sync::{Arc, Once};

use super::scene::member;
use crate::faults::Cloud;
use crate::support::Cluster;
use crate::support::command::Command;
use crate::support::objects::{Object, name_of};
use crate::support::relay::{Fault, Relay};

/// A provider or its stand-in, attached to a cluster. Machines go by the names of their nodes: a group's
/// are `<group>-1`, `<group>-2` and so on, in the order of their launch.
pub trait Platform: Send + Sync + Sized + 'static {
    /// As `list` shows it.
    const PROVIDER: &str;

    fn start(cluster: &Cluster) -> Self;
    /// Points a command of the plugin at the stand-in.
    fn aim(&self, command: Command) -> Command;
    /// None for a controller, whose requests are the API server's.
    fn cloud(&self) -> Option<Cloud> {
        None
    }
    /// With a Ready node for each machine. A cloud leaves the Node of a terminated machine behind.
    fn add_group(&self, name: &str, size: Size);
    /// None once the group has gone.
    fn size(&self, group: &str) -> Option<Size>;
    /// Sorted.
    fn machines(&self, group: &str) -> Vec<String>;
    fn can_launch(&self, group: &str) -> bool;
    /// Sets the target size behind the plugin's back, as an autoscaler would.
    fn autoscale(&self, group: &str, target: usize);
    /// While held, new machines register no node.
    fn hold_boots(&self, held: bool);
    /// While held, terminations and deletions are accepted but do not end.
    fn hold_departures(&self, held: bool);
}

/// The target, the minimum and the maximum.
pub type Size = [usize; 3];

macro_rules! suite {
    ($name:ident, $platform:ty $(, #[$attribute:meta])?) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;
            $crate::nodegroup::providers::suite!(@each $platform, [$(#[$attribute])?];
                delete::groups_are_listed_with_their_sizes_even_when_empty
                delete::groups_are_drained_together_and_then_deleted
                delete::a_blocker_or_a_dry_run_changes_nothing
                delete::the_last_group_has_one_blocker
                delete::launches_stop_before_the_drain_and_undo_resumes_them
                delete::a_rerun_finishes_a_deletion_that_was_only_started
                scale::growing_checks_the_maximum_and_waits_for_ready_nodes
                scale::shrinking_drains_and_terminates_the_nodes_that_we_pick
                scale::a_killed_step_is_finished_and_not_repeated
                remove_node::exactly_the_named_node_goes
                remove_node::bounds_and_membership_are_checked_before_any_cordon
                remove_node::bounds_are_checked_again_before_terminating
                remove_node::a_replacement_comes_first_even_in_a_full_group
                remove_node::without_waiting_a_replacement_needs_no_room
                remove_node::a_node_that_an_autoscaler_took_first_is_done
                remove_node::an_unreachable_node_is_deleted_only_after_its_machine
                drain::a_drain_stops_launches_until_it_is_undone_or_the_group_is_resized
                roll::every_machine_is_replaced_in_batches_and_no_pod_moves_twice
                roll::machines_that_do_not_come_up_are_given_back
                roll::a_killed_roll_is_backed_out_or_finished
            );
        }
    };
    (@each $platform:ty, $attributes:tt; $($file:ident::$test:ident)*) => {
        $($crate::nodegroup::providers::suite!(@one $test, $attributes, $crate::nodegroup::providers::$file::$test::<$platform>());)*
    };
    (@one $test:ident, [$(#[$attribute:meta])?], $body:expr) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            $body
        }
    };
}
pub(crate) use suite;

pub struct Scene<P> {
    pub platform: Arc<P>,
    pub cluster: Cluster,
}

impl<P: Platform> Scene<P> {
    /// The group `old`, and `spare-1`, a node that no provider knows.
    pub fn with_old(size: Size) -> Self {
        let cluster = Cluster::exclusive();
        let platform = Arc::new(P::start(&cluster));
        platform.add_group("old", size);
        cluster.create(member("spare-1"));
        Self { platform, cluster }
    }

    /// Starts workloads on `nodes` alone, in a way that lets their replacements go anywhere.
    pub fn run_on(&self, nodes: &[&str], objects: impl IntoIterator<Item = Object>, pods: usize) {
        let all = self.cluster.list("Node");
        let others = || all.iter().map(name_of).filter(|name| !nodes.contains(name));
        let taint = |taints: serde_json::Value| {
            others().for_each(|it| {
                _ = self.cluster.patch("Node", it, serde_json::json!({"spec": {"taints": taints}}))
            });
        };
        taint(serde_json::json!([{"key": "setting-up", "effect": "NoSchedule"}]));
        self.cluster.create_all(objects);
        self.cluster.wait_for_ready_pods(pods);
        taint(serde_json::Value::Null);
    }

    pub fn nodegroup(&self, arguments: &str) -> Command {
        self.platform.aim(self.cluster.kubectl(&format!("nodegroup {arguments}")))
    }

    /// A relay that does something just before the first eviction.
    pub fn before_evicting(&self, act: impl Fn(&P) + Send + Sync + 'static) -> Relay {
        let (platform, once) = (self.platform.clone(), Once::new());
        self.cluster.relay(move |request| {
            if request.is("POST", "/eviction") {
                once.call_once(|| act(&platform));
            }
            Fault::Pass
        })
    }

    pub fn journals(&self) -> Vec<String> {
        let mut names = self.cluster.within("kube-system").names("ConfigMap");
        names.retain(|name| name.starts_with("teardown-"));
        names
    }
}
