//! `NAME` and `KIND/NAME`, and what they pick.

use std::fmt;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::text;

use crate::args::Selection;
use crate::classic;
use crate::snapshot::Snapshot;
use crate::workloads::{self, EXPERIMENT};

#[derive(Clone)]
pub struct Target {
    kind: Option<&'static str>,
    name: String,
}

/// A kind and a name by which something can be asked for.
pub type Alias<'a> = (&'static str, &'a str);

/// What a target can pick.
pub trait Named {
    /// Its own comes first.
    fn aliases(&self) -> Vec<Alias<'_>>;
}

impl Target {
    /// A kind is written as for kubectl: `tfjob`, `TFJobs` or `tfjob.kubeflow.org`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = match text.split_once('/') {
            Some((kind, name)) => (Some(kind_called(kind)?), name),
            None => (None, text),
        };
        if name.is_empty() || name.contains('/') {
            return Err("expected NAME or KIND/NAME".into());
        }
        Ok(Self { kind, name: name.into() })
    }

    fn picks(&self, (kind, name): Alias) -> bool {
        self.name == name && self.kind.is_none_or(|wanted| wanted == kind)
    }

    /// Not finding it proves nothing if it may be of a kind that could not be listed.
    fn check_is_absent(&self, snapshot: &Snapshot) -> Result<()> {
        let kinds = workloads::KINDS.iter().map(|kind| kind.name);
        let mut possible = kinds.filter(|kind| self.picks((kind, &self.name)));
        let Some(kind) = possible.find(|kind| snapshot.unseen.contains(*kind)) else {
            return Ok(());
        };
        let message = format!("{self} was not found, but {kind}s could not be listed");
        let hint = match self.kind {
            Some(_) => "kubectl tfclean list says why",
            None => "if it is of another kind, say which: KIND/NAME",
        };
        bail!(Notice::new(message).hint(hint))
    }

    fn not_found<'a>(&self, known: impl Iterator<Item = Alias<'a>>, place: &str) -> Notice {
        let known = known.collect_vec();
        let hint = if let Some(alias) = known.iter().find(|(_, name)| *name == self.name) {
            format!("did you mean {}?", typed(*alias))
        } else if self.name.parse::<u64>().is_ok() {
            // TensorFlow's delete_tf_cluster.sh took its number of polling steps here.
            format!("to limit the wait, pass --timeout {}s", self.name)
        } else if let Some(nearest) = text::nearest(&self.name, known.iter().map(|alias| alias.1)) {
            format!("did you mean {nearest}?")
        } else {
            "kubectl tfclean list shows the names; --ignore-not-found goes on without this one"
                .into()
        };
        Notice::new(format!("nothing is named {:?} {place}", self.to_string())).hint(hint)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{}/", kind.to_lowercase()))?;
        f.write_str(&self.name)
    }
}

/// The name in `NAME` or `experiment/NAME`.
pub fn experiment(text: &str) -> Result<String, String> {
    let target = Target::parse(text)?;
    let fits = target.kind.is_none_or(|kind| kind == EXPERIMENT.name);
    fits.then_some(target.name).ok_or("only an Experiment can be resumed".into())
}

fn kind_called(text: &str) -> Result<&'static str, String> {
    let kinds = workloads::KINDS.iter().map(|kind| (kind.name, kind.group));
    let kinds = kinds.chain([(classic::KIND, "")]).collect_vec();
    let text = text.to_lowercase();
    let (word, qualifier) = text.split_once('.').unwrap_or((&text, ""));
    let found = kinds.iter().find(|(name, group)| {
        name.eq_ignore_ascii_case(word.strip_suffix('s').unwrap_or(word))
            && ["", group].contains(&qualifier)
    });
    found.map(|(name, _)| *name).ok_or_else(|| {
        format!("the kinds are {}", kinds.iter().map(|(name, _)| name.to_lowercase()).join(", "))
    })
}

impl Selection {
    pub fn names(&self, alias: Alias) -> bool {
        let group = || self.targets.iter().cloned().into_group_map_by(|it| it.name.clone());
        let namesakes = self.targets_by_name.get_or_init(group).get(alias.1);
        namesakes.into_iter().flatten().any(|target| target.picks(alias))
    }

    /// Without targets, everything is picked.
    pub fn picks(&self, candidate: &impl Named) -> bool {
        !self.is_by_name() || candidate.aliases().into_iter().any(|alias| self.names(alias))
    }

    /// Fails on a target that matches nothing, or workloads of several kinds.
    /// `leftovers` share their names with jobs by nature.
    pub fn check_targets(
        &self,
        workloads: &[Vec<Alias>],
        leftovers: &[Alias],
        snapshot: &Snapshot,
    ) -> Result<()> {
        let meanings = workloads.iter().flat_map(|all| all.iter().map(|it| (*it, Some(all[0]))));
        let meanings = meanings.chain(leftovers.iter().map(|alias| (*alias, None)));
        let by_name = meanings.clone().into_group_map_by(|((_, name), _)| *name);
        for target in &self.targets {
            let namesakes = by_name.get(&*target.name).into_iter().flatten();
            let picked = namesakes.filter(|(alias, _)| target.picks(*alias)).collect_vec();
            if picked.is_empty() {
                target.check_is_absent(snapshot)?;
                let known = meanings.clone().map(|(alias, _)| alias);
                ensure!(self.ignore_not_found, target.not_found(known, &snapshot.place()));
            }
            let workloads = picked.iter().filter_map(|(_, workload)| *workload).unique();
            let choices = workloads.map(typed).collect_vec();
            if choices.len() > 1 {
                let notice = Notice::new(format!("more than one workload is named {target}"));
                return Err(notice.hint(format!("say which: {}", choices.join(" or "))).usage());
            }
        }
        Ok(())
    }
}

/// `tfjob/mnist`.
fn typed((kind, name): Alias) -> String {
    format!("{}/{name}", kind.to_lowercase())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn a_target_prints_as_itself_or_gets_an_error(text in "(TFJob|classic|s|\\.|kubeflow\\.org|/|/|é|İ| ){0,5}") {
            match Target::parse(&text).map(|target| target.to_string()) {
                Ok(shown) => prop_assert_eq!(Target::parse(&shown).map(|it| it.to_string()), Ok(shown)),
                Err(error) => prop_assert!(error.contains("KIND/NAME") || error.contains("tfjob")),
            }
        }
    }

    #[test]
    fn a_kind_is_written_as_for_kubectl() {
        let read = |text| Target::parse(text).ok().map(|target| target.to_string());
        for text in ["tfjob/a", "TFJobs/a", "tfjob.kubeflow.org/a"] {
            assert_eq!(read(text).unwrap(), "tfjob/a");
        }
        for text in ["", "/a", "tfjob/", "tfjob/a/b", "pod/a", "paddlejob.paddlepaddle.org/a"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
