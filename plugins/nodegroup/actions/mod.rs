//! What the steps of a plan do.

mod await_ready;
mod delete_group;
pub mod drain;
mod last_check;
mod machine_change;
pub mod remove_nodes;
mod resize;
pub mod roll;
mod terminate;

pub use self::await_ready::AwaitReady;
pub use self::delete_group::DeleteGroup;
pub use self::last_check::{Expectation, LastCheck, MachinesToDelete};
pub use self::machine_change::MachineChange;
pub use self::terminate::{Terminate, Terminated};
