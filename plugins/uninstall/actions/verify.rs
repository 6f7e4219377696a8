//! The last look, before the release's record goes.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::run::{Action, Context, Outcome};
use teardown::text;

use crate::model::Key;
use crate::survey::by_name;

pub struct Verify(pub Vec<Arc<Object>>);

#[async_trait]
impl Action for Verify {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if context.is_rehearsal() {
            return Ok(Outcome::Done);
        }
        let wanted = self.0.iter().map(|it| (it.resource.clone(), Key::of(it))).collect_vec();
        let found = by_name::fetch(context.cluster(), wanted).await?.objects;
        let deleted: HashSet<_> = self.0.iter().map(|object| object.uid()).collect();
        let (left, namesakes): (Vec<_>, Vec<_>) =
            found.iter().partition(|it| deleted.contains(it.uid()));
        if !namesakes.is_empty() {
            let message =
                format!("something has made {} again; that stays", text::some_of(namesakes));
            context.warn(Notice::new(message).hint("find what makes it, then run again"));
        }
        ensure!(left.is_empty(), "{} is still there", text::some_of(left));
        Ok(Outcome::Done)
    }
}
