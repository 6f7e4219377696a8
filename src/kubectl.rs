//! The commands that hints offer. Each works when pasted, and on the cluster of this invocation.

use std::fmt;
use std::sync::OnceLock;

use crate::object::{Object, Resource};
use crate::text::shell_word;

/// An invocation has one connection, so planners need not pass it around to word a hint.
static CONNECTION: OnceLock<String> = OnceLock::new();

/// `flags` are quoted for the shell.
pub(crate) fn aim_at(flags: &str) {
    CONNECTION.get_or_init(|| flags.into());
}

/// A command of kubectl or of one of its plugins. In a hint it stands last, so that it can be copied.
#[derive(Clone, Debug)]
pub struct Kubectl {
    words: Vec<String>,
    connection: Option<String>,
}

impl Kubectl {
    pub fn new(words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { words: Vec::new(), connection: None }.args(words)
    }

    /// `kubectl describe pods/worker-0 -n ml`.
    pub fn on(verb: &str, object: &Object) -> Self {
        Self::on_named(verb, &object.resource, object.namespace(), object.name())
    }

    /// As `TYPE/NAME`, since a role may have a name such as `--all`.
    pub fn on_named(verb: &str, resource: &Resource, namespace: Option<&str>, name: &str) -> Self {
        Self::new([verb, &format!("{resource}/{name}")]).in_namespace(namespace)
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.words.extend(words.into_iter().map(|word| shell_word(word.as_ref())));
        self
    }

    pub fn in_namespace(self, namespace: Option<&str>) -> Self {
        self.args(namespace.into_iter().flat_map(|namespace| ["-n", namespace]))
    }

    /// For a further cluster, with the `kubectl_flags` of its configuration.
    pub fn connecting_with(self, flags: &str) -> Self {
        Self { connection: Some(flags.into()), ..self }
    }
}

/// The connection comes last: kubectl takes no flag before the name of a plugin.
impl fmt::Display for Kubectl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let connection = self.connection.as_ref().or(CONNECTION.get());
        let words = self.words.iter().chain(connection).filter(|word| !word.is_empty());
        f.write_str("kubectl")?;
        words.into_iter().try_for_each(|word| write!(f, " {word}"))
    }
}

impl From<Kubectl> for String {
    fn from(command: Kubectl) -> Self {
        command.to_string()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::rbac::v1::Role;

    use super::*;

    #[test]
    fn a_name_is_never_a_flag_or_shell_syntax() {
        let edit = |name| Kubectl::on_named("edit", &Resource::of::<Role>(), Some("ml"), name);
        assert_eq!(
            edit("--all").connecting_with("--context prod").to_string(),
            "kubectl edit roles.rbac.authorization.k8s.io/--all -n ml --context prod"
        );
        assert_eq!(
            edit("a; $b").to_string(),
            "kubectl edit 'roles.rbac.authorization.k8s.io/a; $b' -n ml"
        );
    }
}
