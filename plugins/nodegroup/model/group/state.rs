//! The size and the members of a group at one moment.

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;
use teardown::error::Notice;

#[derive(Clone, Debug, Default)]
pub struct GroupState {
    /// None for a group that has no size to set, such as a pool that follows demand.
    pub size: Option<Size>,
    pub members: Vec<Member>,
    /// In the provider's words, such as `ACTIVE` or `DELETE_FAILED`.
    pub status: String,
    /// A deletion is under way and has not failed.
    pub deleting: bool,
    pub launches: Launches,
    /// What the provider calls it, if it would terminate machines by itself to even out zones.
    pub rebalancing: Option<&'static str>,
    /// It launches where its zones need a machine, and not in any zone.
    pub spreads: bool,
    pub headroom: Headroom,
}

/// What it takes for a group to be larger than usual for a while.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Headroom {
    /// Its limits are only an autoscaler's, and that one removes no node without a drain.
    #[default]
    Free,
    RaisedMaximum,
    /// Its autoscaler would terminate machines of its own choice.
    PausedAutoscaler,
}

impl GroupState {
    pub fn staying(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| !member.leaving)
    }

    pub fn members_by_id(&self) -> HashMap<&str, &Member> {
        self.members.iter().map(|member| (member.id.as_str(), member)).collect()
    }
}

/// What we have done to a group's launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Launches {
    #[default]
    Untouched,
    /// Our mark is there and they go on, as when a run was cut off between its two writes.
    Marked,
    Stopped,
    /// They are stopped for as long as a removal of machines takes, and that removal resumes them.
    Shrinking,
}

impl Launches {
    /// Whether a drain or a deletion has stopped them, or begun to.
    pub fn are_suspended(self) -> bool {
        matches!(self, Self::Marked | Self::Stopped)
    }

    pub fn of(marked: bool, stopped: bool) -> Self {
        match (marked, stopped) {
            (false, _) => Self::Untouched,
            (true, false) => Self::Marked,
            (true, true) => Self::Stopped,
        }
    }
}

/// Always totals, also where the provider counts by zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Size {
    pub target: usize,
    pub min: usize,
    pub max: Option<usize>,
    /// The target can be set only to multiples of this: the number of zones, where sizes are per zone.
    #[serde(skip)]
    pub step: usize,
}

impl Size {
    /// The whole batch counts: of three nodes with a minimum of two, two cannot go.
    pub fn below_minimum(self, group: &str, going: usize) -> Option<Notice> {
        let Self { target, min, .. } = self;
        if going == 0 || target >= min + going {
            return None;
        }
        let removal = format!("removing {going} of the {target} nodes of {group}");
        let why = format!("{removal} would take it below its minimum of {min}");
        let hint = "lower it with scale --nodes-min, or keep the size with remove-node --replace";
        Some(Notice::new(why).hint(hint))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// What [`crate::model::Node::machine`] is for its node.
    pub id: String,
    pub zone: Option<String>,
    /// In the provider's words.
    pub status: String,
    /// On its way out, and no longer counted in the target size.
    pub leaving: bool,
    /// Someone has asked that shrinking spare it.
    pub protected: bool,
    /// Whether it differs from its group's template. None where the provider does not tell.
    pub outdated: Option<bool>,
}

/// `i-0abc (Terminating)`.
impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id, self.status)
    }
}

/// What to set; the rest stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resize {
    pub target: Option<usize>,
    pub min: Option<usize>,
    pub max: Option<usize>,
}

impl Resize {
    pub fn sets_limits(self) -> bool {
        self.min.is_some() || self.max.is_some()
    }
}
