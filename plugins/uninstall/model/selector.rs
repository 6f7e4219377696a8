//! A label selector that names an add-on.

use kube::core::{Expression, Selector};

/// A selector that only rules things out would match nearly all that the cluster has.
pub fn parse(text: &str) -> Result<Selector, String> {
    let selector = teardown::object::selector::parse(text)?;
    let requires_a_label =
        |term| matches!(term, Expression::Equal(..) | Expression::In(..) | Expression::Exists(_));
    if !selector.clone().into_iter().any(requires_a_label) {
        return Err("name at least one label that the add-on has".into());
    }
    Ok(selector)
}
