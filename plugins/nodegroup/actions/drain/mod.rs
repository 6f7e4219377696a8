//! A running drain: one [rule](DrainRule), and the steps that it issues.

mod admission;
mod apps;
pub mod cordon;
mod detach;
pub mod evict;
mod explain;
mod inquiry;
mod latecomers;
pub mod leftovers;
mod moving;
mod pacer;
mod placeholder;
mod reservations;
mod rule;
mod state;
mod surges;
#[cfg(test)]
mod tests;
mod ticket;
pub mod turns;

pub use self::rule::DrainRule;
