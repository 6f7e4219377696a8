//! One file for each command: survey, plan, hand over.

pub mod doctor;
pub mod leftovers;
pub mod list;
pub mod uninstall;
