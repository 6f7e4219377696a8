//! Takes one edit back out of an object that others may have changed since. Null stands for absent.

use itertools::Itertools;
use serde_json::{Map, Value};

/// `now`, without the change from `before` to `after`. None if someone has changed the same part.
pub fn revert(before: &Value, after: &Value, now: &Value) -> Option<Value> {
    let all = [before, after, now];
    let all_are = |is: fn(&Value) -> bool| all.iter().all(|value| value.is_null() || is(value));
    if before == after || before == now {
        Some(now.clone())
    } else if all_are(Value::is_object) {
        revert_fields(before, after, now)
    } else if all_are(Value::is_array) {
        revert_items(items(before), items(after), items(now))
    } else if after == now {
        Some(before.clone())
    } else {
        diffy::merge(after.as_str()?, before.as_str()?, now.as_str()?).ok().map(Value::from)
    }
}

fn revert_fields(before: &Value, after: &Value, now: &Value) -> Option<Value> {
    let mut fields = now.as_object().cloned().unwrap_or_default();
    for name in names(before).chain(names(after)).unique() {
        match revert(&before[name], &after[name], &now[name])? {
            Value::Null => fields.remove(name),
            value => fields.insert(name.clone(), value),
        };
    }
    let is_absent = fields.is_empty() && (before.is_null() || now.is_null());
    Some(if is_absent { Value::Null } else { fields.into() })
}

fn revert_items(before: &[Value], after: &[Value], now: &[Value]) -> Option<Value> {
    if now == after {
        return Some(if before.is_empty() { Value::Null } else { before.into() });
    }
    fn find<'a>(list: &'a [Value], item: &Value) -> Option<&'a Value> {
        list.iter().find(|other| identity(other) == identity(item))
    }
    let mut result = Vec::new();
    for item in now {
        match (find(before, item), find(after, item)) {
            (None, Some(added)) if added == item => {}
            (None, Some(_)) => return None,
            (Some(before), Some(after)) => result.push(revert(before, after, item)?),
            (_, None) => result.push(item.clone()),
        }
    }
    for (place, item) in before.iter().enumerate() {
        if find(after, item).is_none() && find(now, item).is_none() {
            result.insert(place.min(result.len()), item.clone());
        }
    }
    Some(if result.is_empty() { Value::Null } else { result.into() })
}

/// What tells an owner reference, a webhook, a condition or a plain value from the rest of its list.
fn identity(item: &Value) -> &Value {
    ["uid", "name", "type"].iter().find_map(|field| item.get(field)).unwrap_or(item)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn names(fields: &Value) -> impl Iterator<Item = &String> {
    fields.as_object().into_iter().flat_map(Map::keys)
}

/// The JSON merge patch that turns `from` into `to`.
pub fn patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !to.is_object() {
        return to.clone();
    }
    let changed = names(from).chain(names(to)).filter(|name| from[name] != to[name]);
    changed.map(|name| (name, patch(&from[name], &to[name]))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_others_have_changed_since_stays() {
        let hook = |name, seconds| json!({"name": name, "timeoutSeconds": seconds});
        let before = json!({"webhooks": [hook("ours", 1), hook("theirs", 1)], "labels": {"a": "1", "b": null}});
        let after = json!({"webhooks": [hook("theirs", 1)], "labels": {"a": null, "b": "2"}});
        let now = json!({"webhooks": [hook("theirs", 9), hook("new", 1)], "labels": {"b": "2", "c": "3"}});
        let webhooks = [hook("ours", 1), hook("theirs", 9), hook("new", 1)];
        assert_eq!(
            revert(&before, &after, &now),
            Some(json!({"webhooks": webhooks, "labels": {"a": "1", "c": "3"}}))
        );
    }

    #[test]
    fn text_is_merged_by_line_and_a_clash_is_left_alone() {
        let revert = |now| revert(&json!("ours\na\nb\nc\n"), &json!("a\nb\nc\n"), &json!(now));
        assert_eq!(revert("a\nb\nc\nd\n"), Some(json!("ours\na\nb\nc\nd\n")));
        assert_eq!(revert("ours\na\nb\nc\nd\n"), Some(json!("ours\na\nb\nc\nd\n")));
        assert_eq!(revert("theirs\na\nb\nc\n"), None);
    }

    #[test]
    fn a_value_that_someone_has_set_since_is_not_overwritten() {
        assert_eq!(revert(&json!({"a": "1"}), &json!({"a": null}), &json!({"a": "2"})), None);
    }

    fn object() -> impl Strategy<Value = Value> {
        let list = prop::sample::subsequence(&["a", "b", "c", "d"], 1..4).prop_map(Value::from);
        let field = prop_oneof![list, (0..3).prop_map(Value::from)];
        prop::collection::btree_map("[a-d]", field, 1..4).prop_map(|fields| json!(fields))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_revert_is_exact_and_a_second_one_changes_nothing(before in object(), after in object(), now in object()) {
            prop_assert_eq!(revert(&before, &after, &after), Some(before.clone()));
            if let Some(once) = revert(&before, &after, &now) {
                prop_assert_eq!(revert(&before, &after, &once), Some(once));
            }
        }
    }
}
