//! What is taken out of objects that are not the add-on's: ConfigMaps, nodes and namespaces.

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

use crate::model::recipes::ConfigEdit;
use crate::model::traces::{self, Traces};

/// None if there are no `traces`.
pub fn erase(object: &Arc<Object>, traces: Traces) -> Option<Step> {
    let kinds =
        [("taint", &traces.taints), ("label", &traces.labels), ("annotation", &traces.annotations)];
    let lost = kinds.into_iter().filter(|(_, keys)| !keys.is_empty());
    let lost = lost.map(|(kind, keys)| format!("the {kind} {}", keys.join(", "))).join("; ");
    let patch = Patch::new(object, move |now| {
        let nulls =
            |keys: &[String]| Map::from_iter(keys.iter().map(|key| (key.clone(), Value::Null)));
        let mut patch = json!({"metadata": {"labels": nulls(&traces.labels), "annotations": nulls(&traces.annotations)}});
        if !traces.taints.is_empty() {
            let mut taints = traces::taints(now);
            taints.retain(|taint| !traces.taints.contains(&taint.key));
            patch["spec"] = json!({"taints": taints});
        }
        Ok(Edit::Merge(patch))
    });
    (!lost.is_empty()).then(|| patch.step(Verb("unlabel", "unlabelled"), format!("loses {lost}")))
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
