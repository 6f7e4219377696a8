//! What the user asked of a restore.

use std::fmt;

use crate::object::{Key, Object};

pub struct Options {
    pub skip: Vec<Skip>,
    pub force_webhooks: bool,
    /// Why an object must not come back without its owners, which format 1 does not record.
    pub needs_owner: fn(&Object) -> Option<String>,
}

/// `KIND` or `KIND/NAME`.
#[derive(Clone)]
pub struct Skip {
    kind: String,
    name: Option<String>,
}

impl Skip {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (kind, name) =
            text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name)));
        if kind.is_empty() || name == Some("") {
            return Err("expected KIND or KIND/NAME, as the plan shows them");
        }
        Ok(Self { kind: kind.into(), name: name.map(Into::into) })
    }

    pub fn of(key: &Key) -> Self {
        Self { kind: key.kind.clone(), name: Some(key.name.clone()) }
    }

    pub fn matches(&self, key: &Key) -> bool {
        self.kind.eq_ignore_ascii_case(&key.kind)
            && self.name.as_ref().is_none_or(|name| *name == key.name)
    }
}

/// As a flag to paste.
impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        write!(f, "--skip {}", crate::text::shell_word(&format!("{}{name}", self.kind)))
    }
}
