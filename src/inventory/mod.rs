//! What was read, what could not be, and what goes with what.

pub mod by_name;
mod cascade;
mod catalog;
mod coverage;
mod live;
mod newcomers;
mod objection;
mod read;
mod seen;
mod store;
#[cfg(test)]
mod tests;

pub use self::cascade::{Cascade, Link, can_collect};
pub use self::catalog::{Catalog, StoredKind};
pub(crate) use self::live::LiveOwners;
pub use self::newcomers::newcomers;
pub use self::objection::{Objection, Policy};
pub use self::seen::{Cause, Gap, Seen, list};
pub use self::store::{Inventory, Top, View};
