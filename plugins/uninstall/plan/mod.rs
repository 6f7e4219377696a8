//! From an add-on to a plan: guards decide what goes, then that is put in order. Nothing here does I/O.

mod claims;
mod cleanup;
pub mod doctor;
mod draft;
mod guards;
mod hook_rights;
pub mod leftovers;
mod operator;
mod protection;
pub mod sequence;
mod steps;
#[cfg(test)]
mod tests;
mod uninstall;
mod verdict;

pub use self::uninstall::{depart, members, plan};
