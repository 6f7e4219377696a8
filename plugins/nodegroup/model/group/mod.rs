//! Node groups: their names, their machines, and what providers and planners tell each other.

mod groups;
mod id;
pub mod journal;
mod labels;
mod machines;
mod membership;
mod review;
mod state;
pub mod surge;

pub use self::groups::{CAPI_CLUSTER, Group, Groups};
pub use self::id::GroupId;
pub use self::journal::{MachineNodes, Notes, Record, RecordedCommand, RollRecord, SavedSetting};
pub use self::machines::{Backing, Machines, PollStatus, ProviderInventory};
pub use self::membership::Membership;
pub use self::review::{Intent, Purpose, Review, Reviewer, Reviewers};
pub use self::state::{GroupState, Headroom, Launches, Member, Resize, Size};
