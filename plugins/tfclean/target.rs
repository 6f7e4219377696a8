//! `NAME` and `KIND/NAME`, and what they pick.

use std::fmt;

use anyhow::{Result, bail};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::text;

use crate::args::Selection;
use crate::classic;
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

    pub fn picks(&self, (kind, name): Alias) -> bool {
        self.name == name && self.kind.is_none_or(|wanted| wanted == kind)
    }

    fn not_found<'a>(&self, known: impl Iterator<Item = Alias<'a>>, place: &str) -> Notice {
        let known = known.collect_vec();
        let hint = if let Some((kind, name)) = known.iter().find(|(_, name)| *name == self.name) {
            format!("did you mean {}/{name}?", kind.to_lowercase())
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
    /// Without targets, everything is picked.
    pub fn picks(&self, candidate: &impl Named) -> bool {
        let is_target = |alias: Alias| self.targets.iter().any(|target| target.picks(alias));
        !self.is_by_name() || candidate.aliases().into_iter().any(is_target)
    }

    /// Fails on a target that matches nothing, or workloads of several kinds.
    /// `orphans` share their names with jobs by nature.
    pub fn check_targets(
        &self,
        workloads: &[Vec<Alias>],
        orphans: &[Alias],
        place: &str,
    ) -> Result<()> {
        let known = || workloads.iter().flatten().chain(orphans).copied();
        for target in &self.targets {
            if !self.ignore_not_found && !known().any(|alias| target.picks(alias)) {
                bail!(target.not_found(known(), place));
            }
            let picked = workloads.iter().filter(|all| all.iter().any(|it| target.picks(*it)));
            let meanings = picked.map(|aliases| aliases[0]).unique().collect_vec();
            if meanings.len() > 1 {
                let choices =
                    meanings.iter().map(|(kind, name)| format!("{}/{name}", kind.to_lowercase()));
                let notice = Notice::new(format!("more than one workload is named {target}"));
                return Err(notice.hint(format!("say which: {}", choices.format(" or "))).usage());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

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
