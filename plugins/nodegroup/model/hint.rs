//! This plugin's own commands, as hints offer them.

use std::sync::OnceLock;

use teardown::kubectl::Kubectl;

/// Like the connection, these are the same for a whole invocation.
static FINDING_FLAGS: OnceLock<Vec<String>> = OnceLock::new();

/// Without the flags by which this run finds its groups, a pasted command would not find them.
pub fn carry(flags: Vec<String>) {
    FINDING_FLAGS.get_or_init(|| flags);
}

pub fn nodegroup(words: impl IntoIterator<Item = impl AsRef<str>>) -> Kubectl {
    Kubectl::new(["nodegroup"]).args(words).args(FINDING_FLAGS.get().into_iter().flatten())
}
