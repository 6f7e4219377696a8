//! Who wrote an object, by the server's `managedFields`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use teardown::object::Object;

#[derive(Deserialize)]
pub struct Author {
    #[serde(default)]
    pub manager: String,
    #[serde(default)]
    subresource: String,
    /// Of its last change. None if it only applied what was there already.
    time: Option<Timestamp>,
    #[serde(default, rename = "fieldsV1")]
    fields: BTreeMap<String, IgnoredAny>,
}

impl Author {
    /// Controllers add finalizers and a status to other people's objects too.
    pub fn wrote_content(&self) -> bool {
        self.fields.keys().any(|field| !matches!(field.as_str(), "f:metadata" | "f:status"))
    }

    /// Also true for the programs that embed Helm, such as `terraform-provider-helm`.
    fn is_helm(&self) -> bool {
        self.manager.to_lowercase().contains("helm")
    }
}

/// Empty where it is not known. Writers of the status alone are left out.
pub fn of(object: &Object) -> Vec<Author> {
    all(object).filter(|author| author.subresource != "status").collect()
}

pub fn of_status(object: &Object) -> impl Iterator<Item = String> {
    all(object).filter(|author| author.subresource == "status").map(|author| author.manager)
}

fn all(object: &Object) -> impl Iterator<Item = Author> {
    #[derive(Deserialize)]
    struct Whole {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(default, rename = "managedFields")]
        authors: Vec<Author>,
    }
    object.parse::<Whole>().map(|whole| whole.metadata.authors).unwrap_or_default().into_iter()
}

/// Helm 4 applies a chart's `crds/` over what is there, so being among the authors proves nothing.
pub fn began_with_helm(object: &Object) -> bool {
    let (helms, others): (Vec<_>, Vec<_>) = of(object).into_iter().partition(Author::is_helm);
    let was_first = |helm: &Author| {
        let times = helm.time.zip(object.meta.creation_timestamp);
        times.is_some_and(|(wrote, made)| wrote.duration_since(made).as_secs() <= 1)
    };
    helms.iter().any(was_first) || (!helms.is_empty() && !others.iter().any(Author::wrote_content))
}
