//! What tfclean's steps do beyond the library's actions.

mod collected;
mod delegated;
mod index;
mod logs;
mod recheck;
mod suggestion;

pub use self::collected::AwaitCollected;
pub use self::delegated::{DelegatedRemoval, RemovalPatch};
pub use self::index::Index;
pub use self::logs::save_logs;
pub use self::recheck::Recheck;
pub use self::suggestion::AwaitReady;
