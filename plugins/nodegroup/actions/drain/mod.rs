//! A running drain: one [rule](DrainRule), and the steps that it issues.

pub mod cordon;
pub mod evict;
mod explain;
mod pacer;
mod rule;
mod state;
#[cfg(test)]
mod tests;

pub use self::rule::DrainRule;
