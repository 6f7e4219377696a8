//! tfclean's own types, and what it knows of the training operators'.

pub mod evidence;
pub mod inventory;
pub mod kinds;
mod options;
mod service;
pub mod target;
mod workload;

pub use self::inventory::{POD_GROUP, Summary, TrainingInventory};
pub use self::options::{Logs, Options, Selection};
pub use self::service::{SelectingService, selector_of};
pub use self::workload::{BuiltInWorkload, Life, LogSource, WORKLOAD_KINDS};
