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

pub use self::order::add;
