//! A command in the background, killed on drop.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::Signal;

use super::command::Command;
use super::output::Output;
use super::process::Process;
use super::wait;

pub struct Running {
    command: Command,
    process: Process,
    started: Instant,
    stdout: Capture,
    stderr: Capture,
    keyboard: Option<File>,
}

impl Running {
    pub(super) fn piped(command: Command, mut process: Process) -> Self {
        let stdout = Capture::start(process.child.stdout.take().expect("a piped stdout"));
        let stderr = Capture::start(process.child.stderr.take().expect("a piped stderr"));
        Self { command, process, started: Instant::now(), stdout, stderr, keyboard: None }
    }

    pub(super) fn on_terminal(command: Command, process: Process, keyboard: File) -> Self {
        let stdout = Capture::start(keyboard.try_clone().expect("share the terminal"));
        let stderr = Capture::start(std::io::empty());
        Self { command, process, started: Instant::now(), stdout, stderr, keyboard: Some(keyboard) }
    }

    /// Waits until `text` is printed, on either stream, after whatever was last expected there.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let printed = wait::retry(self.time_left(), || {
            let ended = self.has_closed_its_output();
            let found = self.stdout.advance_past(text) || self.stderr.advance_past(text);
            if found || ended { Ok(found) } else { Err(()) }
        });
        assert!(printed == Ok(true), "{text:?} was not printed\n{:?}", self.output());
        self
    }

    /// Types on the terminal: `"\n"` is Enter and `"\x03"` is Ctrl-C.
    pub fn type_keys(&mut self, keys: &str) -> &mut Self {
        let keyboard = self.keyboard.as_mut().expect("a command on a terminal");
        keyboard.write_all(keys.as_bytes()).expect("type on the terminal");
        self
    }

    pub fn type_line(&mut self, line: &str) -> &mut Self {
        self.type_keys(line).type_keys("\n")
    }

    pub fn interrupt(&mut self) -> &mut Self {
        self.signal(Signal::INT)
    }

    pub fn terminate(&mut self) -> &mut Self {
        self.signal(Signal::TERM)
    }

    pub fn kill(&mut self) -> &mut Self {
        self.signal(Signal::KILL)
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        self.process.signal(signal);
        self
    }

    pub fn is_running(&mut self) -> bool {
        self.process.exit_status().is_none()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Output {
        while self.is_running() {
            assert!(!self.time_left().is_zero(), "no exit by the deadline\n{:?}", self.output());
            thread::sleep(Duration::from_millis(2));
        }
        self.process.kill(); // A descendant may still hold the pipes.
        wait::until("the end of the output", || self.has_closed_its_output());
        self.output()
    }

    fn has_closed_its_output(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    fn time_left(&self) -> Duration {
        self.command.deadline.saturating_sub(self.started.elapsed())
    }

    fn output(&mut self) -> Output {
        let status = self.process.exit_status();
        let stdout = self.stdout.text();
        Output {
            code: status
                .and_then(|status| status.code().or(status.signal().map(|signal| -signal)))
                .unwrap_or(i32::MIN),
            stdout: if self.keyboard.is_some() { stdout.replace("\r\n", "\n") } else { stdout },
            stderr: self.stderr.text(),
            command_line: self.command.line(),
            home: self.command.home.display().to_string(),
        }
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    expected_up_to: usize,
}

impl Capture {
    fn start(mut source: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = thread::spawn(move || {
            let mut chunk = [0; 8192];
            // A terminal ends with an error, a pipe with an empty read.
            while let Ok(length @ 1..) = source.read(&mut chunk) {
                sink.lock().extend(&chunk[..length]);
            }
        });
        Self { bytes, reader, expected_up_to: 0 }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }

    fn advance_past(&mut self, text: &str) -> bool {
        let found = self.bytes.lock()[self.expected_up_to..]
            .windows(text.len())
            .position(|it| it == text.as_bytes());
        found.inspect(|offset| self.expected_up_to += offset + text.len()).is_some()
    }
}
