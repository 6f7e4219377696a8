//! Helm installs a subchart's `crds/` and records nothing about them, so there is only suspicion.

use anyhow::Result;

use super::claim_on;
use crate::model::Crd;
use crate::planner::Draft;

pub fn check(draft: &mut Draft) -> Result<()> {
    let Some(release) = &draft.snapshot.release else { return Ok(()) };
    let going = draft.going();
    for crd in draft.world.every::<Crd>().filter(|crd| release.may_have_brought(crd)) {
        if !going.contains_key(crd.uid()) && claim_on(draft, crd).is_none() {
            let way_out = "helm show crds CHART | kubectl uninstall -f -";
            draft
                .keep(crd, format!("probably a subchart's, which Helm does not record: {way_out}"));
        }
    }
    Ok(())
}
