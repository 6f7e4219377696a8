//! One file for each command: survey, plan, hand over.

mod clean;
mod list;
mod restore;
mod resume;

pub use self::clean::clean;
pub use self::list::list;
pub use self::restore::restore;
pub use self::resume::resume;
