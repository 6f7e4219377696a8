//! Who wrote an object, by the server's `managedFields`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use teardown::object::Object;

#[derive(Deserialize)]
pub struct Author {
    #[serde(default)]
    pub manager: String,
    #[serde(default)]
    subresource: String,
    #[serde(default, rename = "fieldsV1")]
    fields: BTreeMap<String, IgnoredAny>,
}

impl Author {
    /// Controllers add finalizers and a status to other people's objects too.
    pub fn wrote_content(&self) -> bool {
        self.fields.keys().any(|field| !matches!(field.as_str(), "f:metadata" | "f:status"))
    }
}

/// Empty where it is not known. Writers of the status alone are left out.
pub fn of(object: &Object) -> Vec<Author> {
    #[derive(Deserialize)]
    struct Whole {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(default, rename = "managedFields")]
        authors: Vec<Author>,
    }
    let authors = object.parse::<Whole>().map(|whole| whole.metadata.authors).unwrap_or_default();
    authors.into_iter().filter(|author| author.subresource != "status").collect()
}

/// Also true for the programs that embed Helm, such as `terraform-provider-helm`.
pub fn include_helm(object: &Object) -> bool {
    of(object).iter().any(|author| author.manager.to_lowercase().contains("helm"))
}
