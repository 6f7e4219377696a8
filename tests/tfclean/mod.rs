//! `kubectl tfclean` on the jobs of training operators. No operator runs: the tests set each status.

mod cascade;
mod cron;
mod fixtures;
mod jobs;
mod katib;
mod logs;
mod races;
mod restore;
mod rights;
mod suggestion_controller;
mod under_faults;
