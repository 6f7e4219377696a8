//! What providers and the commands tell each other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teardown::error::Notice;
use teardown::plan::rights::Right;

use super::Machines;
use crate::groups::GroupId;

/// A provider's own facts about a group, which outlive it in the journal. Never a secret.
pub type Notes = BTreeMap<String, String>;

#[derive(Default)]
pub struct ProviderInventory {
    pub groups: Vec<Backing>,
    /// The [providers](GroupId::provider) that were listed in full: a group that is absent has gone.
    pub complete: Vec<&'static str>,
    /// Why groups may be missing, such as a lack of credentials. Commands that only need labels warn.
    pub unavailable: Vec<Notice>,
    /// Why nothing may be changed, such as the user naming another cluster than the kubeconfig's.
    pub refusals: Vec<Notice>,
}

impl ProviderInventory {
    pub fn unavailable(why: Notice) -> Self {
        Self { unavailable: vec![why], ..Self::default() }
    }

    pub fn absorb(&mut self, other: Self) {
        self.groups.extend(other.groups);
        self.complete.extend(other.complete);
        self.unavailable.extend(other.unavailable);
        self.refusals.extend(other.refusals);
    }
}

/// A group as its provider knows it.
#[derive(Clone)]
pub struct Backing {
    /// Where its nodes have a well-known label, the same id that the label gives.
    pub id: GroupId,
    pub state: GroupState,
    pub instance_types: Vec<String>,
    pub created: Option<Timestamp>,
    pub notes: Notes,
    pub machines: Arc<dyn Machines>,
}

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
}

impl GroupState {
    pub fn staying(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| !member.leaving)
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    /// For many look-ups.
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
}

impl Launches {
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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// What [`crate::world::Node::machine`] is for its node.
    pub id: String,
    pub zone: Option<String>,
    /// In the provider's words.
    pub status: String,
    /// On its way out, and no longer counted in the target size.
    pub leaving: bool,
    /// Someone has asked that shrinking spare it.
    pub protected: bool,
}

/// What to set; the rest stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resize {
    pub target: Option<usize>,
    pub min: Option<usize>,
    pub max: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Intent<'a> {
    StopLaunches,
    ResumeLaunches,
    Resize(Resize),
    Terminate {
        members: &'a [Member],
        shrink: bool,
    },
    /// `along` is every group that goes in the same run, this one included.
    Delete {
        #[cfg_attr(not(feature = "aws"), expect(dead_code))]
        along: &'a [&'a GroupId],
    },
}

#[derive(Default)]
pub struct Review {
    /// How it will be done, for the plan: `CloudFormation stack x`.
    pub how: String,
    pub blockers: Vec<Notice>,
    pub warnings: Vec<Notice>,
    /// What it needs in the cluster that is drained. Rights elsewhere are for the review to check.
    pub rights: Vec<Right>,
    /// Only of a deletion.
    pub saved_setting: Option<SavedSetting>,
}

/// A setting that a deletion destroys on its way, and that would be lost if the deletion then
/// failed. It goes into the journal first, and is [put back](Machines::restore) from there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSetting {
    /// For the plan: `its autoscaler`.
    pub what: String,
    /// In a form of the provider's choosing. Never a secret.
    pub setting: String,
}

/// A group that is being deleted, or that an unfinished run has deleted.
pub struct DeletedGroup {
    pub id: GroupId,
    pub notes: Notes,
}
