//! `NAME` and `KIND/NAME`, and what they pick.

use std::fmt;

use itertools::Itertools;

use super::kinds::{EXPERIMENT, KINDS};

/// What `list` and KIND/NAME call a classic TensorFlow cluster.
pub const CLASSIC: &str = "Classic";

#[derive(Clone)]
pub struct Target {
    pub kind: Option<&'static str>,
    pub name: String,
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
    if fits { Ok(target.name) } else { Err("only an Experiment can be resumed".into()) }
}

fn kind_called(text: &str) -> Result<&'static str, String> {
    let kinds = KINDS.iter().map(|kind| (kind.name, kind.group));
    let kinds = kinds.chain([(CLASSIC, "")]).collect_vec();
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

/// `tfjob/mnist`.
pub fn typed((kind, name): Alias) -> String {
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
                Ok(shown) => prop_assert_eq!(Target::parse(&shown).map(|again| again.to_string()), Ok(shown)),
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
