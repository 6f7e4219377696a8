//! A running drain: one [rule](DrainRule), and the steps that it issues.

mod admission;
mod apps;
pub mod cordon;
pub mod detach;
pub mod evict;
mod explain;
mod inquiry;
mod latecomers;
mod moving;
mod pacer;
mod rule;
mod state;
mod surges;
#[cfg(test)]
mod tests;
mod ticket;
pub mod turns;

pub use self::rule::DrainRule;
