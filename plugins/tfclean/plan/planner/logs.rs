//! Whose logs are saved before their pods go.

use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::StepId;
use teardown::text;

use super::Planner;
use crate::actions::save_logs;
use crate::model::BuiltInWorkload;
use crate::model::Logs;

impl<'a> Planner<'a> {
    /// Of pods that go, those whose logs must be saved first; or why they cannot go.
    pub fn logs_to_save(
        &mut self,
        item: &str,
        pods: impl Iterator<Item = &'a BuiltInWorkload>,
        failed: bool,
    ) -> Result<Vec<&'a BuiltInWorkload>, String> {
        let wanted = |pod: &&'a BuiltInWorkload| match self.options.logs {
            Logs::Failed => {
                failed || self.inventory.jobs_above(&pod.object).any(|job| job.has_failed())
            }
            logs => logs == Logs::All,
        };
        let pods = pods.filter(|pod| !pod.logs.is_empty()).filter(wanted).collect_vec();
        let namespace = pods.first().and_then(|pod| pod.object.namespace());
        if namespace.is_some_and(|namespace| self.inventory.closed_logs.contains(namespace)) {
            self.kept_for_logs.insert(item.into());
            return Err("you may not read the logs that would be lost; pass --logs none".into());
        }
        Ok(pods)
    }

    /// The point at which those logs are on disk, if there are any.
    pub fn save_logs(&mut self, item: &str, pods: &[&BuiltInWorkload]) -> Option<StepId> {
        let saves = pods.iter().map(|pod| self.plan.add(save_logs(pod).item(item))).collect_vec();
        (!saves.is_empty()).then(|| self.plan.join(saves))
    }

    pub(super) fn logs_warning(&self) -> Option<Notice> {
        (!self.kept_for_logs.is_empty()).then(|| {
            let kept = text::some_of(&self.kept_for_logs);
            Notice::new(format!("you may not get pods/log; keeping {kept}"))
                .hint("pass --logs none to go on without saving logs")
        })
    }
}
