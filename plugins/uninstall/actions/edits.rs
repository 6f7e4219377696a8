//! What a recipe takes out of objects that are not the add-on's: ConfigMaps and nodes.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Map, Value, json};
use teardown::Step;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::Object;
use teardown::plan::Verb;
use teardown::run::actions::{Edit, Patch};

use crate::model::recipes::{ConfigEdit, LabelKey};

/// None if `node` has none of the labels.
pub fn unlabel(node: &Arc<Object>, keys: &[LabelKey]) -> Option<Step> {
    let present = keys.iter().filter(|key| node.meta.label(&key.0).is_some());
    let labels: Map<_, _> = present.map(|key| (key.0.clone(), Value::Null)).collect();
    if labels.is_empty() {
        return None;
    }
    let reason = format!("loses the label {}", labels.keys().join(", "));
    let patch = Patch::new(node, move |_| Ok(Edit::Merge(json!({"metadata": {"labels": labels}}))));
    Some(patch.step(Verb("unlabel", "unlabelled"), reason))
}

/// None if `map` has nothing to take out.
pub fn cut(map: &Arc<Object>, edit: &ConfigEdit) -> Result<Option<Step>> {
    if matches!(undo(edit, map)?, Edit::Unneeded) {
        return Ok(None);
    }
    let reason = match &edit.between {
        Some((first, last)) => format!("{} loses the lines from {first} to {last}", edit.key),
        None => format!("loses the key {}", edit.key),
    };
    let edit = edit.clone();
    Ok(Some(Patch::new(map, move |now| undo(&edit, now)).backed_up().step(Verb::PATCH, reason)))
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
                .hint(format!("remove the block by hand: {}", Kubectl::on("edit", map))),
        ),
    })
}

/// None if a block does not end: all that follows may be someone else's.
fn without_blocks(text: &str, first: &str, last: &str) -> Option<String> {
    let (mut rest, mut inside) = (String::new(), false);
    for line in text.split_inclusive('\n') {
        if inside || line.contains(first) {
            inside = !line.contains(last);
        } else {
            rest.push_str(line);
        }
    }
    if inside { None } else { Some(rest) }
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
