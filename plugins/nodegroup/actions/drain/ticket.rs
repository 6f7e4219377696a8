//! How the drain knows its own steps again when they end.

use teardown::Step;
use teardown::object::Uid;

use super::latecomers::Question;

#[derive(Debug)]
pub enum Ticket {
    Cordon(Uid),
    Turn,
    Detach(Uid),
    PutBack,
    Eviction(Uid),
    Inquiry(Question),
    Note,
}

pub type Steps = Vec<(Ticket, Step)>;
