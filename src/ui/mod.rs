//! The one way out: data goes to stdout, and everything else to stderr.
//!
//! Text from a cluster is escaped here, and a closed pipe is never an error.

mod plan_view;
mod progress;
mod question;
mod summary;
mod table;

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use console::{Color, Term, style};
use parking_lot::Mutex;
use serde::Serialize;

pub use self::question::can_ask;

use crate::cluster::ClientEvent;
use crate::error::Notice;
use crate::kubectl::Kubectl;
use crate::plan::Table;
use crate::run::{Event, Plan, Report, StepReport, StepResult};

/// The most notices of one kind that are printed without `-o wide`.
const MOST_NOTICES: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Wide,
    Json,
    Yaml,
}

impl Format {
    pub fn is_document(self) -> bool {
        matches!(self, Self::Json | Self::Yaml)
    }
}

pub struct Ui {
    format: Format,
    verbose: bool,
    live: bool,
    view: Mutex<progress::View>,
    warnings: Mutex<Vec<Notice>>,
}

impl Ui {
    pub fn new(format: Format, verbose: bool) -> Self {
        let live = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        Self { format, verbose, live, view: Mutex::default(), warnings: Mutex::default() }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn client_event(&self, event: ClientEvent) {
        match event {
            ClientEvent::Request(line) if self.verbose => self.say(&line),
            ClientEvent::Request(_) => {}
            ClientEvent::Warning(warning) => self.warn(&warning),
        }
    }

    pub fn event(&self, event: Event) {
        match event {
            Event::Waiting(cause) => self.notice("Waiting", Color::Cyan, &cause),
            Event::Warning(warning) => self.warn(&warning),
            Event::Finished(step) => self.finished(&step),
            Event::Progress(progress) => {
                let (status, stalls) = self.view.lock().update(progress, self.live);
                status.iter().for_each(|line| self.say(line));
                stalls.iter().for_each(|stall| self.notice("Waiting", Color::Cyan, stall));
            }
        }
    }

    fn finished(&self, step: &StepReport) {
        match (step.result, step.causes.first()) {
            (StepResult::Done, _) if !self.live && step.action.is_news() => {
                self.say(&format!("{} {}", step.subject, step.action.1))
            }
            (StepResult::Skipped, Some(cause)) if !step.left => {
                self.notice("Skipped", Color::Yellow, &summary::about(step, cause));
            }
            // The summary lists what is left, with the hints.
            (StepResult::Failed, Some(cause)) if !self.live => {
                self.say(&format!("Failed: {}", summary::about(step, cause)))
            }
            _ => {}
        }
    }

    /// `to_person` sends it to stderr where stdout is taken, by a document or a redirection.
    pub fn plan(&self, plan: &Plan, place: &str, to_person: bool) -> Result<()> {
        let render = |terminal: Term| {
            let width = terminal.size_checked().map(|(_, columns)| columns.into());
            plan_view::render(plan, place, self.format == Format::Wide, width).unwrap_or_default()
        };
        if to_person && (self.format.is_document() || !io::stdout().is_terminal()) {
            self.write_stderr(&render(Term::stderr()));
        }
        if self.format.is_document() { Ok(()) } else { write_stdout(&render(Term::stdout())) }
    }

    pub async fn ask(&self, prompt: &str) -> Result<String> {
        question::ask(escape(prompt)).await
    }

    pub async fn ask_unseen(&self, prompt: &str) -> Result<String> {
        question::ask_unseen(escape(prompt)).await
    }

    pub fn tables(&self, tables: &[Table]) -> Result<()> {
        let shown = tables.iter().filter(|table| !table.is_empty());
        let rendered: Vec<_> =
            shown.map(|table| table.render(self.format == Format::Wide) + "\n").collect();
        write_stdout(&rendered.join("\n"))
    }

    pub fn lines(&self, lines: &[String]) -> Result<()> {
        write_stdout(&lines.iter().map(|line| escape(line) + "\n").collect::<String>())
    }

    /// Prints nothing unless the format is JSON or YAML.
    pub fn document(&self, document: &impl Serialize) -> Result<()> {
        match self.format {
            Format::Json => {
                let mut out = EscapedJson(io::BufWriter::new(io::stdout().lock()));
                let written = serde_json::to_writer_pretty(&mut out, document);
                unless_closed(written.map_err(Into::into).and_then(|()| out.flush()))?;
                write_stdout("\n")
            }
            Format::Yaml => write_stdout(&crate::yaml::to_string(document)?),
            Format::Table | Format::Wide => Ok(()),
        }
    }

    /// What a run left undone, how to undo it, and last what it did.
    pub fn summary(&self, report: &Report, restore: Option<&Kubectl>) {
        self.view.lock().clear();
        self.notices("Left", Color::Red, &summary::left(report));
        if let Some(folder) = &report.backup {
            self.say(&format!("Backup: {}", folder.display()));
        }
        if let Some(command) = restore {
            self.say("To restore it:");
            self.say(&format!("  {command}"));
        }
        let done = summary::done(report);
        if !report.dry_run && !done.is_empty() {
            self.say(&done);
        }
    }

    /// Each warning is printed once.
    pub fn warn(&self, warning: &Notice) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
            self.notice("Warning", Color::Yellow, warning);
        }
    }

    pub fn warnings(&self) -> Vec<Notice> {
        self.warnings.lock().clone()
    }

    pub fn blockers(&self, blockers: &[Notice]) {
        self.notices("Blocked", Color::Red, blockers);
    }

    pub fn error(&self, error: &Notice) {
        self.view.lock().clear();
        self.notice("Error", Color::Red, error);
    }

    pub fn note(&self, note: &Notice) {
        self.say(&note.message);
        self.hint(&note.hint);
    }

    pub fn say(&self, line: &str) {
        self.write_stderr(&(escape(line) + "\n"));
    }

    fn notices(&self, label: &str, color: Color, notices: &[Notice]) {
        let limit = if self.format == Format::Wide { usize::MAX } else { MOST_NOTICES };
        notices.iter().take(limit).for_each(|notice| self.notice(label, color, notice));
        if notices.len() > limit {
            self.say(&format!("… and {} more; -o wide lists them.", notices.len() - limit));
        }
    }

    fn notice(&self, label: &str, color: Color, notice: &Notice) {
        let label = style(format!("{label}:")).for_stderr().fg(color).bold();
        self.write_stderr(&format!("{label} {}\n", indented(&notice.message)));
        self.hint(&notice.hint);
    }

    fn hint(&self, hint: &str) {
        if !hint.is_empty() {
            self.write_stderr(&format!(
                "  {} {}\n",
                style("Hint:").for_stderr().bold(),
                indented(hint)
            ));
        }
    }

    fn write_stderr(&self, text: &str) {
        // With stderr gone there is no one to tell, and a run must not stop halfway for it.
        let write = || drop(io::stderr().write_all(text.as_bytes()));
        match &self.view.lock().bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

fn write_stdout(text: &str) -> Result<()> {
    unless_closed(io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()))
}

fn unless_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::from(error).context("cannot write to stdout"))
        }
        _ => Ok(()),
    }
}

/// Further lines, as of a log, are indented so that they cannot pass for ours.
fn indented(text: &str) -> String {
    text.lines().map(escape).collect::<Vec<_>>().join("\n    ")
}

/// Control characters, and those that reverse the direction of text.
fn is_hazard(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str) -> String {
    replace_hazards(text, |hazard| hazard.escape_default().to_string())
}

/// Streams a document, which for a large plan is many megabytes. serde_json writes whole characters.
struct EscapedJson<W>(W);

impl<W: Write> Write for EscapedJson<W> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.0.write_all(escape_json(&String::from_utf8_lossy(piece)).as_bytes())?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// serde_json escapes only the ASCII controls, so a newline here is its own.
fn escape_json(json: &str) -> String {
    replace_hazards(json, |hazard| {
        if hazard == '\n' { hazard.into() } else { format!("\\u{:04x}", u32::from(hazard)) }
    })
}

fn replace_hazards(text: &str, replacement: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hazard(character) { safe += &replacement(character) } else { safe.push(character) }
    }
    safe
}
