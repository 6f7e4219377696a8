//! Reverts what an unfinished `delete`, `scale` or `remove-node` did besides draining.
//!
//! ```text
//! resume launches → restore → forget
//! ```

use anyhow::Result;
use futures::future::{OptionFuture, try_join_all};
use teardown::error::Notice;
use teardown::plan::Plan;

use super::launches::resume_launches;
use super::rescue;
use crate::groups::Group;
use crate::journal;
use crate::providers::Launches;

pub async fn undo(plan: &mut Plan, selected: &[&Group]) -> Result<()> {
    let backed = || selected.iter().filter_map(|group| Some((*group, group.backing.as_ref()?)));
    let resumes = backed().map(async |(group, backing)| {
        let touched = backing.state.launches != Launches::Untouched;
        OptionFuture::from(touched.then(|| resume_launches(group, backing))).await.transpose()
    });
    for ((group, backing), resume) in backed().zip(try_join_all(resumes).await?) {
        if backing.state.deleting {
            let why = format!("{} is being deleted, which cannot be undone", group.id.name);
            plan.blockers.push(Notice::new(why));
        }
        let steps = [
            resume.map(|resume| resume.heed(plan)),
            group
                .saved_setting()
                .map(|saved_setting| rescue::restore(group, backing, saved_setting)),
            group.record.as_ref().map(|_| journal::of(&group.id).remove()),
        ];
        let mut last = None;
        for step in steps.into_iter().flatten() {
            last = Some(plan.add(step.after(last)));
        }
    }
    Ok(())
}
