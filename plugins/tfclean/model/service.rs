//! A Service, and what it selects.

use std::sync::Arc;

use serde::Deserialize;
use teardown::object::{Labels, Malformed, Object};

pub struct SelectingService {
    pub object: Arc<Object>,
    /// None if it is the same as the labels. So it is for an operator's, which come in thousands.
    selector: Option<Labels>,
}

impl SelectingService {
    pub fn of(object: Object) -> Result<Self, Malformed> {
        let selector =
            Some(selector_of(&object)?).filter(|selector| *selector != object.meta.labels);
        Ok(Self { selector, object: object.into() })
    }

    pub fn selector(&self) -> &Labels {
        self.selector.as_ref().unwrap_or(&self.object.meta.labels)
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        !self.selector().is_empty()
            && self.selector().iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

pub fn selector_of(service: &Object) -> Result<Labels, Malformed> {
    #[derive(Default, Deserialize)]
    struct Spec {
        selector: Option<Labels>,
    }
    Ok(service.spec::<Spec>()?.selector.unwrap_or_default())
}
