//! What a recipe takes out of objects that are not the add-on's: ConfigMaps and nodes.

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use serde_json::{Map, Value, json};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Step, Verb};
use teardown::run::actions::{Edit, Patch};

use super::Draft;
use crate::recipes::ConfigEdit;
use crate::survey::edited_map;

pub fn config_edits(draft: &Draft) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for edit in draft.snapshot.recipe.iter().flat_map(|recipe| &recipe.config_edits) {
        let map = edited_map(edit, &draft.snapshot.settings).and_then(|key| draft.world.get(&key));
        let Some(map) = map.filter(|map| !draft.is_member(map)) else { continue };
        if !matches!(undo(edit, map)?, Edit::Unneeded) {
            let reason = match &edit.between {
                Some((first, last)) => {
                    format!("{} loses the lines from {first} to {last}", edit.key)
                }
                None => format!("loses the key {}", edit.key),
            };
            let edit = edit.clone();
            steps.push(
                Patch::new(map, move |now| undo(&edit, now)).backed_up().step(Verb::PATCH, reason),
            );
        }
    }
    Ok(steps)
}

fn undo(edit: &ConfigEdit, map: &Object) -> Result<Edit> {
    let data = map.parse::<ConfigMap>()?.data.unwrap_or_default();
    let Some(text) = data.get(&edit.key) else { return Ok(Edit::Unneeded) };
    let Some((first, last)) = &edit.between else {
        return Ok(Edit::Merge(json!({"data": {&edit.key: null}})));
    };
    Ok(match without_blocks(text, first, last) {
        Some(rest) if rest == *text => Edit::Unneeded,
        Some(rest) => Edit::Merge(json!({"data": {&edit.key: rest}})),
        None => Edit::Block(
            Notice::new(format!("it has {first} without {last}"))
                .hint(format!("remove the block by hand: kubectl edit {}", map.kubectl_args())),
        ),
    })
}

/// None if a block does not end: all that follows may be someone else's.
fn without_blocks(text: &str, first: &str, last: &str) -> Option<String> {
    let mut inside = false;
    let outside = text.split_inclusive('\n').filter(|line| {
        let is_cut = inside || line.contains(first);
        inside = is_cut && !line.contains(last);
        !is_cut
    });
    let rest = outside.collect();
    (!inside).then_some(rest)
}

pub fn node_labels(draft: &Draft) -> Vec<Step> {
    let keys = draft.snapshot.recipe.iter().flat_map(|recipe| &recipe.node_labels);
    let keys = keys.map(|key| key.0.clone()).collect_vec();
    let labelled = draft.world.every::<Node>().filter_map(|node| {
        let present = keys.iter().filter(|key| node.meta.label(key).is_some());
        let labels: Map<_, _> = present.map(|key| (key.clone(), Value::Null)).collect();
        let reason = (!labels.is_empty())
            .then(|| format!("loses the label {}", labels.keys().join(", ")))?;
        let patch =
            Patch::new(node, move |_| Ok(Edit::Merge(json!({"metadata": {"labels": labels}}))));
        Some(patch.step(Verb("unlabel", "unlabelled"), reason))
    });
    labelled.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_blocks_are_cut() {
        let cut = |text| without_blocks(text, "x-start", "x-end");
        assert_eq!(cut("#x-start\na\n#x-end\nb\r\n #x-start\n#x-end").unwrap(), "b\r\n");
        assert_eq!(cut("b\n#x-end\n").unwrap(), "b\n#x-end\n");
        assert_eq!(cut("#x-start\nb\n"), None);
    }
}
