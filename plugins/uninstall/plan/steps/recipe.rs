//! A recipe's steps on objects that are not the add-on's: ConfigMaps and nodes.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use teardown::plan::StepId;

use super::builder::Builder;
use super::points::{Point, SourceSteps};
use crate::actions::edits;
use crate::model::recipes::Recipe;
use crate::model::traces::Traces;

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
                for node in draft.inventory.seen::<Node>() {
                    let keys = self.node_labels.iter().map(|key| key.0.clone());
                    let labels = keys.filter(|key| node.meta.label(key).is_some()).collect();
                    steps.extend(edits::erase(node, Traces { labels, ..Traces::default() }));
                }
            }
            _ => {}
        }
        Ok(builder.add_all(steps, after))
    }
}
