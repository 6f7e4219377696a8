//! Messages with hints, and the exit code that each kind of failure gives.

use std::fmt;

use serde::Serialize;

/// The exit codes that scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// Failed or incomplete.
    Failed = 1,
    /// Bad usage or a bad input file. Nothing changed.
    Usage = 2,
    /// A blocker, or no confirmation. Nothing changed.
    Refused = 3,
    Interrupted = 130,
    Terminated = 143,
}

/// Something to tell the user, and the way out where there is one.
///
/// It serves as a blocker, a warning, the cause of a stall and an error.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Notice {
    pub message: String,
    /// Empty where there is nothing to suggest.
    pub hint: String,
}

impl Notice {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: String::new() }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    /// An error that exits with [`Exit::Usage`].
    pub fn usage(self) -> anyhow::Error {
        self.exit(Exit::Usage)
    }

    pub fn exit(self, exit: Exit) -> anyhow::Error {
        Fatal { exit, notice: self }.into()
    }

    /// The whole chain of causes as one message, with the hint of the first cause that has one.
    pub fn of(error: &anyhow::Error) -> Self {
        let hint = error.chain().find_map(|cause| {
            let fatal = cause.downcast_ref::<Fatal>().map(|fatal| &fatal.notice);
            fatal.or(cause.downcast_ref::<Self>()).map(|notice| notice.hint.clone())
        });
        Self { message: format!("{error:#}"), hint: hint.unwrap_or_default() }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Notice {}

#[derive(Debug, thiserror::Error)]
#[error("{notice}")]
struct Fatal {
    exit: Exit,
    notice: Notice,
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        let fatal = error.chain().find_map(|cause| cause.downcast_ref::<Fatal>());
        fatal.map_or(Self::Failed, |fatal| fatal.exit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_and_the_exit_code_survive_added_context() {
        let error = Notice::new("no such file").hint("check the path").usage().context("reading x");
        assert_eq!(Exit::of(&error), Exit::Usage);
        assert_eq!(
            Notice::of(&error),
            Notice::new("reading x: no such file").hint("check the path")
        );
        assert_eq!(Exit::of(&Notice::new("plain").into()), Exit::Failed);
    }
}
