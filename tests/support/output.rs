//! What a command printed. `Display` is the stable form for snapshots; `Debug` is everything, verbatim.

use std::fmt;

use itertools::Itertools;
use serde_json::Value;

#[derive(Clone)]
pub struct Output {
    /// The exit code, or minus the signal that killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub(super) command_line: String,
    pub(super) home: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit {code}\n{self:?}");
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self:?}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self:?}");
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.contains(text), "expected {text:?}\n{self:?}");
        self
    }

    #[track_caller]
    pub fn never_prints(self, text: &str) -> Self {
        assert!(!self.contains(text), "did not expect {text:?}\n{self:?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(document) => document,
            Err(error) => panic!("stdout is not one JSON document: {error}\n{self:?}"),
        }
    }

    /// The command that it printed for restoring its backup, for a shell, and with no question.
    #[track_caller]
    pub fn restore_command(&self) -> String {
        let mut after = self.stderr.lines().skip_while(|line| *line != "To restore it:").skip(1);
        let Some(command) = after.next() else {
            panic!("expected a command to restore with\n{self:?}")
        };
        format!("{command} --yes")
    }

    fn contains(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    fn transcript(&self) -> String {
        let streams = [("stdout", &self.stdout), ("stderr", &self.stderr)];
        let printed = streams.iter().filter(|(_, text)| !text.is_empty());
        let sections = printed
            .map(|(name, text)| format!("--- {name}\n{}\n", text.trim_end_matches('\n')))
            .join("");
        let ending = match self.code {
            i32::MIN => "still running".to_owned(),
            code if code < 0 => format!("killed by signal {}", -code),
            code => format!("exit {code}"),
        };
        format!("{sections}--- {ending}")
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "$ {}\n{}", self.command_line, self.transcript())
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&normalise(&self.transcript().replace(&self.home, "[home]")))
    }
}

/// Replaces what differs between runs: ports, numbered namespaces and users, ages and durations.
pub fn normalise(text: &str) -> String {
    let mut stable = String::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let in_word = |it: char| it.is_alphanumeric() || matches!(it, '.' | '-');
        let word = rest[..rest.find(|it| !in_word(it)).unwrap_or(rest.len())].trim_end_matches('.');
        let token = if word.is_empty() { &rest[..first.len_utf8()] } else { word };
        rest = &rest[token.len()..];
        if stable.ends_with("127.0.0.1:") && token.parse::<u16>().is_ok() {
            stable += "[port]";
        } else if is_duration(token) {
            stable += "[time]";
            // A table pads the column to the width of the original.
            if rest.starts_with("  ") {
                stable += "   ";
                rest = rest.trim_start_matches(' ');
            }
        } else {
            stable += &without_serial_number(token);
        }
    }
    stable
}

/// Keeps the width, so that tables stay aligned.
fn without_serial_number(word: &str) -> String {
    let mut parts = word.split('-').collect_vec();
    if let ["ns" | "admin" | "tenant", number, ..] = &mut parts[..]
        && number.len() == 4
        && number.parse::<u16>().is_ok()
    {
        *number = "NNNN";
    }
    parts.join("-")
}

fn is_duration(word: &str) -> bool {
    let mut units =
        word.split(|it: char| it.is_ascii_digit() || it == '.').filter(|unit| !unit.is_empty());
    word.starts_with(|it: char| it.is_ascii_digit())
        && word.ends_with(char::is_alphabetic)
        && units.all(|unit| matches!(unit, "ms" | "s" | "m" | "h" | "d" | "y"))
}
