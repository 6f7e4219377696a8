//! The last look, before the release's record goes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use itertools::Itertools;
use kube::core::Selector;
use teardown::cluster::Query;
use teardown::error::Notice;
use teardown::inventory::by_name;
use teardown::object::marks::{self, Manager};
use teardown::object::{Key, Labels, Object};
use teardown::plan::Effect;
use teardown::run::{Action, Context, Outcome};
use teardown::text;

pub struct Verify(pub Vec<Arc<Object>>);

#[async_trait]
impl Action for Verify {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let addresses =
            self.0.iter().map(|object| (object.resource.clone(), Key::of(object))).collect_vec();
        let narrowed = narrowed_lists(&self.0);
        let narrow = |query| narrowed.get(&query).cloned().unwrap_or(query);
        let found = by_name::fetch_among(context.cluster(), addresses, narrow).await?.objects;
        let deleted: HashSet<_> = self.0.iter().map(|object| object.uid()).collect();
        let (left, namesakes): (Vec<_>, Vec<_>) =
            found.iter().partition(|object| deleted.contains(object.uid()));
        ensure!(left.is_empty(), "{} is still there", text::some_of(left));
        let earlier: HashMap<_, _> = self.0.iter().map(|it| (Key::of(it), &it.meta)).collect();
        let (returned, others): (Vec<_>, Vec<_>) = namesakes.into_iter().partition(|object| {
            let (now, before) = (&object.meta, earlier.get(&Key::of(object)));
            let is_anothers =
                |manager| before.is_some_and(|before| Manager::of(before) != Some(manager));
            !marks::is_kept(now) && !Manager::of(now).is_some_and(is_anothers)
        });
        if !others.is_empty() {
            context.warn(Notice::new(format!(
                "somebody else has made {}; that stays",
                text::some_of(others)
            )));
        }
        let again = Notice::new(format!("something has made {} again", text::some_of(&returned)));
        ensure!(returned.is_empty(), again.hint("if it comes back once more, stop what makes it"));
        Ok(Outcome::Done)
    }
}

/// For each kind and namespace, a list of only what has the labels that all its objects had.
fn narrowed_lists(objects: &[Arc<Object>]) -> HashMap<Query, Query> {
    let mut shared = HashMap::<Query, Labels>::new();
    for object in objects {
        let labels = &object.meta.labels;
        shared
            .entry(Query::new(object.resource.clone(), object.namespace()))
            .or_insert_with(|| labels.clone())
            .retain(|key, value| labels.get(key) == Some(value));
    }
    let narrowed = |(all, labels): (Query, Labels)| {
        (all.clone(), all.labels(Selector::from_iter(labels)).metadata_only())
    };
    shared.into_iter().map(narrowed).collect()
}
