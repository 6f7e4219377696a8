//! What size a group should have, and whether it may.

use itertools::Itertools;
use teardown::error::Notice;

use crate::model::{GroupId, RecordedCommand, Size};

/// What the user asked of one group.
#[derive(Clone, Copy, Debug, Default)]
pub struct SizeRequest {
    pub nodes: Option<usize>,
    pub by: Option<isize>,
    pub min: Option<usize>,
    pub max: Option<usize>,
}

impl SizeRequest {
    /// The size to end with, or the blocker. `earlier` is what an unfinished run was doing.
    pub fn goal(
        &self,
        group: &GroupId,
        size: Size,
        earlier: Option<RecordedCommand>,
    ) -> Result<Size, Notice> {
        let (min, max) = (self.min.unwrap_or(size.min), self.max.or(size.max));
        let (name, step) = (&group.name, size.step);
        let refuse = |why: String, hint: &str| Err(Notice::new(why).hint(hint));
        if let Some(max) = max.filter(|max| *max < min) {
            let why = format!("{name} would have a minimum of {min} and a maximum of {max}");
            return refuse(why, "set both --nodes-min and --nodes-max");
        }
        let target = match (self.nodes, self.by, self.resumes(earlier)) {
            (Some(nodes), ..) => nodes,
            (_, _, Some((from, to))) if (from.min(to)..=from.max(to)).contains(&size.target) => to,
            (_, _, Some((from, to))) => {
                let run = format!("a run that took {name} from {from} to {to}");
                let why = format!("{run} did not finish, and its size is now {}", size.target);
                return refuse(why, "give the size that you want with --nodes");
            }
            (_, Some(by), _) => size.target.checked_add_signed(by).ok_or_else(|| {
                let why = format!("{name} has a size of only {}", size.target);
                Notice::new(why).hint("--nodes 0 empties it")
            })?,
            _ => size.target.clamp(min, max.unwrap_or(usize::MAX)),
        };
        if target < min {
            let why = format!("a size of {target} is below the minimum of {name}, {min}");
            return refuse(why, "lower it too, with --nodes-min");
        }
        if let Some(max) = max.filter(|max| target > *max) {
            let why = format!("a size of {target} is above the maximum of {name}, {max}");
            return refuse(why, "raise it too, with --nodes-max");
        }
        if target != size.target && !target.is_multiple_of(step) {
            let below = target - target % step;
            let within = |size: &usize| (min..=max.unwrap_or(usize::MAX)).contains(size);
            let nearest = [below, below + step].into_iter().filter(within).join(" or ");
            let zoned = format!("{name} has the same size in each of {step} zones");
            let why = format!("{zoned}, so it cannot have {target} nodes");
            return refuse(why, &format!("the nearest that it can have: {nearest}"));
        }
        Ok(Size { target, min, max, ..size })
    }

    /// The sizes of an earlier run, if this is the same `--by` again.
    pub fn resumes(&self, earlier: Option<RecordedCommand>) -> Option<(usize, usize)> {
        let Some(RecordedCommand::ScaleBy { from, to }) = earlier else { return None };
        if from.checked_add_signed(self.by?) == Some(to) { Some((from, to)) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Size = Size { target: 3, min: 2, max: Some(6), step: 1 };

    type Goal = Result<usize, String>;

    fn goal(request: SizeRequest, size: Size, earlier: Option<RecordedCommand>) -> Goal {
        let goal = request.goal(&GroupId::new("eks", "old"), size, earlier);
        goal.map(|goal| goal.target).map_err(|why| format!("{why}: {}", why.hint))
    }

    fn nodes(nodes: usize) -> SizeRequest {
        SizeRequest { nodes: Some(nodes), ..SizeRequest::default() }
    }

    fn by(by: isize) -> SizeRequest {
        SizeRequest { by: Some(by), ..SizeRequest::default() }
    }

    #[test]
    fn a_goal_stays_within_the_limits_that_will_hold() {
        let reached = [nodes(2), nodes(6), by(2)].map(|request| goal(request, SIZE, None));
        assert_eq!(reached, [Ok(2), Ok(6), Ok(5)]);
        assert!(goal(nodes(7), SIZE, None).unwrap_err().contains("--nodes-max"));
        assert!(goal(by(-2), SIZE, None).unwrap_err().contains("--nodes-min"));
        assert!(goal(by(-4), SIZE, None).unwrap_err().contains("only 3"));
        assert_eq!(goal(SizeRequest { min: Some(0), ..nodes(0) }, SIZE, None), Ok(0));
        let minimum = |min| SizeRequest { min: Some(min), ..SizeRequest::default() };
        assert_eq!(goal(minimum(4), SIZE, None), Ok(4));
        assert!(goal(minimum(7), SIZE, None).unwrap_err().contains("both"));
    }

    #[test]
    fn the_same_step_again_finishes_the_earlier_one() {
        let earlier = Some(RecordedCommand::ScaleBy { from: 4, to: 2 });
        assert_eq!(goal(by(-2), SIZE, earlier), Ok(2));
        assert_eq!(goal(by(1), SIZE, earlier), Ok(4));
        let regrown = Size { target: 6, ..SIZE };
        assert!(goal(by(-2), regrown, earlier).unwrap_err().contains("did not finish"));
    }

    #[test]
    fn a_size_by_zone_names_the_nearest_totals() {
        let zonal = Size { step: 3, ..SIZE };
        assert!(goal(nodes(5), zonal, None).unwrap_err().ends_with("3 or 6"));
        assert_eq!(goal(nodes(6), zonal, None), Ok(6));
    }

    #[test]
    fn the_whole_batch_counts_against_the_minimum() {
        assert_eq!([1, 2].map(|going| SIZE.below_minimum("old", going).is_some()), [false, true]);
    }
}
