//! Text in a recipe that depends on how the add-on was installed.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Text with JSON pointers in braces, such as `{/spec/repository}/nettest:{/spec/version}`.
#[derive(Clone)]
pub struct Template(String);

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        super::parsed(from, |text| {
            let is_field = |rest: &str| rest.starts_with('/') && rest.contains('}');
            if !text.split('{').skip(1).all(is_field) {
                return Err("braces hold a field, such as {/spec/version}".into());
            }
            Ok(Self(text.into()))
        })
    }
}

/// The objects that a recipe's templates read, in the order in which they are asked.
#[derive(Default)]
pub struct Settings(pub Vec<Value>);

impl Settings {
    pub fn are_known(&self) -> bool {
        !self.0.is_empty()
    }

    /// None if a field is missing, empty or false.
    pub fn fill(&self, template: &Template) -> Option<String> {
        let mut parts = template.0.split('{');
        let head = parts.next().map(str::to_owned);
        let rest = parts.map(|part| {
            let (pointer, text) = part.split_once('}')?;
            Some(self.field(pointer)? + text)
        });
        [head].into_iter().chain(rest).collect()
    }

    pub fn first_of(&self, templates: &[Template]) -> Option<String> {
        templates.iter().find_map(|template| self.fill(template))
    }

    fn field(&self, pointer: &str) -> Option<String> {
        self.0.iter().find_map(|object| match object.pointer(pointer)? {
            Value::Null | Value::Bool(false) => None,
            Value::String(text) if text.is_empty() || text == "false" => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::model::recipes::Recipe;

    #[test]
    fn submariners_pause_image_follows_its_custom_resource() {
        let templates = Recipe::built_in().unwrap().remove(0).cleanup.pause_image;
        let image = |spec| Settings(vec![json!({"spec": spec})]).first_of(&templates);
        let overridden =
            json!({"version": "1", "imageOverrides": {"submariner-nettest": "r.test:5000/n:2"}});
        assert_eq!(image(overridden).unwrap(), "r.test:5000/n:2");
        assert_eq!(
            image(json!({"version": "1", "repository": "r.test"})).unwrap(),
            "r.test/nettest:1"
        );
        assert_eq!(
            image(json!({"version": "1", "repository": ""})).unwrap(),
            "quay.io/submariner/nettest:1"
        );
        assert_eq!(image(json!({})), None);
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded(1000))]

        #[test]
        fn a_template_is_refused_or_leaves_no_field_unfilled(text in r"(\{/a\}|\{|\}|/|a|~|é){0,6}") {
            match serde_json::from_value::<Template>(json!(text)) {
                Ok(template) => {
                    let filled = Settings(vec![json!({"a": "1"})]).fill(&template);
                    prop_assert_eq!(filled, Some(text.replace("{/a}", "1")).filter(|text| !text.contains('{')));
                }
                Err(error) => prop_assert!(error.to_string().contains("braces hold a field")),
            }
        }
    }
}
