//! What a guard has to say.

use std::sync::Arc;

use teardown::error::Notice;
use teardown::object::Object;

use crate::model::{Candidate, Origin};

pub enum Verdict {
    /// It goes too, unless something protects it.
    Remove(Candidate),
    /// It stays, and so does whatever would take it along.
    Keep(Arc<Object>, String),
    /// It stays, and its owners still go. It is detached from them first.
    Spare(Arc<Object>, String),
    Block(Notice),
    Warn(Notice),
    /// What goes cannot be brought back, so the user must type a name.
    Irreversible,
}

impl Verdict {
    pub fn remove(object: &Arc<Object>, origin: Origin, reason: impl Into<String>) -> Self {
        Self::Remove(Candidate::new(object, origin, reason))
    }

    pub fn keep(object: &Arc<Object>, reason: impl Into<String>) -> Self {
        Self::Keep(object.clone(), reason.into())
    }

    pub fn spare(object: &Arc<Object>, reason: impl Into<String>) -> Self {
        Self::Spare(object.clone(), reason.into())
    }

    pub fn block(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Block(Notice::new(message).hint(hint))
    }

    pub fn warn(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Warn(Notice::new(message).hint(hint))
    }
}
