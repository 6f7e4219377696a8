//! The steps that only uninstalling needs.

pub mod detach;
pub mod edits;
pub mod finalizers;
pub mod hook;
mod hook_wait;
pub mod leftovers;
pub mod own_rights;
pub mod pods;
pub mod verify;
pub mod volumes;
pub mod wait;
pub mod webhooks;
