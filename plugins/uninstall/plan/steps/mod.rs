//! Turns a settled draft into a graph of steps.

mod builder;
mod cleanup;
mod helm;
mod journal;
mod order;
mod own_rights;
mod points;
mod recipe;
mod stage;
mod traces;
mod volumes;

pub use self::order::{Turn, add};
pub use self::volumes::reclaimed;
