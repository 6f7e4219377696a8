//! From an add-on to a plan: guards decide what goes, then that is put in order. Nothing here does I/O.

mod cleanup;
pub mod doctor;
mod draft;
mod guards;
mod operator;
mod protection;
mod steps;
#[cfg(test)]
mod tests;
mod uninstall;
mod verdict;

pub use self::uninstall::{members, plan};
