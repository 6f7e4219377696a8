//! What the steps of a restore do.

mod ready;
mod recreate;
mod revert;
mod revival;

pub use self::ready::AwaitBackend;
pub use self::recreate::{Link, Recreate};
pub use self::revert::{Reversal, Revert};
pub use self::revival::Revival;
