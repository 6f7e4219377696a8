//! What a guard has to say.

use std::collections::BTreeSet;
use std::sync::Arc;

use teardown::error::Notice;
use teardown::object::Object;

use crate::model::{Candidate, Origin};

#[derive(Default)]
pub struct Verdicts {
    pub removed: Vec<Candidate>,
    pub kept: Vec<(Arc<Object>, String)>,
    pub spared: Vec<(Arc<Object>, String)>,
    /// What stays only for want of `--purge`.
    pub unpurged: Vec<Arc<Object>>,
    pub blockers: BTreeSet<Notice>,
    pub warnings: BTreeSet<Notice>,
    /// What goes cannot be brought back, so the user must type a name.
    pub irreversible: bool,
}

impl Verdicts {
    /// It goes too, unless something protects it.
    pub fn remove(&mut self, object: &Arc<Object>, origin: Origin, reason: impl Into<String>) {
        self.removed.push(Candidate::new(object, origin, reason));
    }

    /// It stays, and so does whatever would take it along.
    pub fn keep(&mut self, object: &Arc<Object>, reason: impl Into<String>) {
        self.kept.push((object.clone(), reason.into()));
    }

    /// It stays, and its owners still go. It is detached from them first.
    pub fn spare(&mut self, object: &Arc<Object>, reason: impl Into<String>) {
        self.spared.push((object.clone(), reason.into()));
    }

    pub fn block(&mut self, message: impl Into<String>, hint: impl Into<String>) {
        self.blockers.insert(Notice::new(message).hint(hint));
    }

    pub fn warn(&mut self, message: impl Into<String>, hint: impl Into<String>) {
        self.warnings.insert(Notice::new(message).hint(hint));
    }

    pub fn and(mut self, other: Self) -> Self {
        self.removed.extend(other.removed);
        self.kept.extend(other.kept);
        self.spared.extend(other.spared);
        self.unpurged.extend(other.unpurged);
        self.blockers.extend(other.blockers);
        self.warnings.extend(other.warnings);
        self.irreversible |= other.irreversible;
        self
    }
}
