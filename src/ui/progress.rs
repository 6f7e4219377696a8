//! Shows a run: live lines on a terminal, plain ones in a pipe.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use itertools::Itertools;

use super::escape;
use crate::error::Notice;
use crate::run::RunProgress;

/// The most status lines, and the most stalls, that are shown at a time.
const SHOWN: usize = 8;
/// How often a pipe gets news of a wait.
const PLAIN_EVERY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct View {
    pub bar: Option<ProgressBar>,
    told: HashSet<Notice>,
    last_status: HashSet<String>,
    last_plain: Option<Instant>,
}

impl View {
    /// Returns the status lines and the stalls to print for good.
    pub fn update(&mut self, progress: RunProgress, live: bool) -> (Vec<String>, Vec<Notice>) {
        if live {
            self.draw(&progress);
        }
        let last = self.last_plain.get_or_insert_with(Instant::now);
        if last.elapsed() < PLAIN_EVERY {
            return Default::default();
        }
        *last = Instant::now();
        // A terminal has the waits in its live lines, which are too short for a hint.
        let stalls =
            progress.stalls.into_iter().take(SHOWN).filter(|stall| !live || !stall.hint.is_empty());
        let stalls = stalls.filter(|stall| self.told.insert(stall.clone())).collect();
        let news = progress.status.iter().filter(|line| !live && !self.last_status.contains(*line));
        let news = news.take(SHOWN).cloned().collect();
        self.last_status = progress.status.into_iter().collect();
        (news, stalls)
    }

    fn draw(&mut self, progress: &RunProgress) {
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {pos}/{len} steps, {elapsed}{msg}");
            let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::stderr());
            bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        });
        let width = usize::from(console::Term::stderr().size().1).saturating_sub(3);
        let stalls = progress.stalls.iter().map(|stall| stall.message.clone()).collect_vec();
        let lines = [&progress.status, &stalls].into_iter().flat_map(|lines| {
            let mut shown = lines.iter().take(SHOWN).cloned().collect_vec();
            if lines.len() > SHOWN {
                shown.push(format!("… and {} more", lines.len() - SHOWN));
            }
            shown
        });
        bar.set_length(progress.total as u64);
        bar.set_position(progress.ended as u64);
        bar.set_message(
            lines
                .map(|line| format!("\n  {}", console::truncate_str(&escape(&line), width, "…")))
                .join(""),
        );
        bar.tick();
    }

    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}
