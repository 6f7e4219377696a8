//! How the drain knows its own steps again when they end.

use teardown::Step;
use teardown::object::Uid;

use super::inquiry::Answer;

#[derive(Debug)]
pub enum Ticket {
    Cordon(Uid),
    Turn,
    /// For the pod that the placeholder stands for.
    Reserve(Uid),
    Detach(Uid),
    PutBack,
    Eviction(Uid),
    Inquiry(Question, Answer),
    Note,
}

pub type Steps = Vec<(Ticket, Step)>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    /// Of an app.
    IsNodeComing(Uid),
    /// Of the detached pods of an app.
    HoldsLease(Uid),
}
