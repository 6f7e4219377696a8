//! Asks before anything is changed.

use std::io::{self, IsTerminal};

use anyhow::Result;
use dialoguer::{Input, Password};

/// With piped input the answer comes from the terminal itself, so `echo y |` confirms nothing.
pub fn can_ask() -> bool {
    io::stderr().is_terminal() && (io::stdin().is_terminal() || terminal::open().is_some())
}

pub async fn ask(prompt: String) -> Result<String> {
    answer(move || {
        Input::<String>::new().with_prompt(prompt).allow_empty(true).report(true).interact()
    })
    .await
}

/// What is typed is not shown.
pub async fn ask_unseen(prompt: String) -> Result<String> {
    answer(move || Password::new().with_prompt(prompt).interact()).await
}

/// Reads one line. The future may be dropped: the terminal is then put back as it was.
async fn answer(
    read: impl FnOnce() -> dialoguer::Result<String> + Send + 'static,
) -> Result<String> {
    let _restore = terminal::Saved::new();
    match tokio::task::spawn_blocking(read).await? {
        // Ctrl-C also arrives as a signal, which ends the command with the right code.
        Err(dialoguer::Error::IO(error)) if error.kind() == io::ErrorKind::Interrupted => {
            std::future::pending().await
        }
        answer => Ok(answer?),
    }
}

#[cfg(unix)]
mod terminal {
    use std::fs::File;

    use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

    pub fn open() -> Option<File> {
        File::open("/dev/tty").ok()
    }

    /// dialoguer reads in raw mode, which a signal would leave switched on.
    pub struct Saved(Option<Termios>);

    impl Saved {
        pub fn new() -> Self {
            Self(tcgetattr(std::io::stderr()).ok())
        }
    }

    impl Drop for Saved {
        fn drop(&mut self) {
            if let Some(modes) = &self.0 {
                tcsetattr(std::io::stderr(), OptionalActions::Now, modes).ok();
            }
        }
    }
}

#[cfg(not(unix))]
mod terminal {
    pub fn open() -> Option<std::fs::File> {
        None
    }

    pub struct Saved;

    impl Saved {
        pub fn new() -> Self {
            Self
        }
    }
}
