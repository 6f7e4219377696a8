//! A provider's word on a change, before anything is cordoned.

use std::collections::HashMap;

use anyhow::{Context, Result};
use teardown::cluster::Right;
use teardown::error::Notice;

use super::{Group, GroupId, Member, Resize, SavedSetting};

/// What a survey is for, which decides how much it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    List,
    Drain,
    Undo,
    /// `scale`, `remove-node` and `roll`.
    Resize,
    Delete,
}

impl Purpose {
    /// The others can do with the nodes' labels where a provider is out of reach.
    pub fn needs_provider(self) -> bool {
        matches!(self, Self::Resize | Self::Delete)
    }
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
    /// Growing first, and then shrinking by these.
    Surge {
        members: &'a [Member],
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
    /// There is nothing to do, as for stopping a group that no autoscaler grows.
    pub is_needless: bool,
    /// Only of a deletion.
    pub saved_setting: Option<SavedSetting>,
}

impl Review {
    pub fn block(&mut self, why: impl Into<String>, hint: impl Into<String>) {
        self.blockers.push(Notice::new(why).hint(hint));
    }

    #[cfg(any(feature = "aws", feature = "gcp"))]
    pub fn save(&mut self, what: &str, setting: String) {
        self.saved_setting = Some(SavedSetting { what: what.into(), setting });
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.push(Notice::new(warning));
    }
}

/// Reviews changes to one group by what has been read already.
pub type Reviewer<'a> = Box<dyn Fn(Intent) -> Result<Review> + Send + Sync + 'a>;

pub struct Reviewers<'a>(pub HashMap<&'a GroupId, Reviewer<'a>>);

impl Reviewers<'_> {
    pub fn review(&self, group: &Group, intent: Intent) -> Result<Review> {
        let id = &group.id;
        let mut review = self.0.get(id).with_context(|| format!("{id} was not surveyed"))?(intent)?;
        if group.is_cluster_apis && !matches!(intent, Intent::ResumeLaunches) {
            let why = format!("Cluster API owns the machines of {id}, and would undo the change");
            let hint = "change its MachinePool instead; list --management-context NAME shows those";
            review.block(why, hint);
        }
        Ok(review)
    }
}
