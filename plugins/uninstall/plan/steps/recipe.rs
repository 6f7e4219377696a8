//! A recipe's steps on objects that are not the add-on's: ConfigMaps and nodes.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use teardown::plan::StepId;

use super::builder::Builder;
use super::points::{Point, SourceSteps};
use crate::actions::edits;
use crate::model::recipes::Recipe;

impl SourceSteps for Recipe {
    fn add_steps(&self, point: Point, builder: &mut Builder, after: StepId) -> Result<StepId> {
        let (draft, mut steps) = (builder.draft, Vec::new());
        match point {
            Point::BeforeCustomResources => {
                for edit in &self.config_edits {
                    if let Some(key) = edit.config_map(&draft.add_on.settings)
                        && let Some(map) = draft.inventory.get(&key)
                        && !draft.is_member(map)
                    {
                        steps.extend(edits::cut(map, edit)?);
                    }
                }
            }
            Point::AfterNamespaces => {
                let nodes = draft.inventory.seen::<Node>();
                steps.extend(nodes.filter_map(|node| edits::unlabel(node, &self.node_labels)));
            }
            _ => {}
        }
        Ok(builder.add_all(steps, after))
    }
}
