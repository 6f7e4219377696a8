//! Which groups: by name, or in eksctl's ways.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use globset::{Glob, GlobMatcher};
use teardown::cli::ChangeFlags;
use teardown::error::Notice;

use crate::model::ClusterConfig;
use crate::plan::select::{FileSelection, Selection};

/// Groups by name, as arguments or in eksctl's way.
#[derive(clap::Args)]
pub struct Names {
    /// Groups, as `list` names them; PROVIDER/NAME where a name is shared
    #[arg(value_name = "GROUP", value_parser = NonEmpty::new())]
    groups: Vec<String>,
    /// The same as GROUP
    #[arg(long, value_name = "GROUP", value_parser = NonEmpty::new())]
    name: Vec<String>,
    /// A name that matches nothing is not an error
    #[arg(long)]
    ignore_not_found: bool,
}

impl Names {
    pub fn selection(&self) -> Selection {
        let names = [&self.groups[..], &self.name].concat();
        Selection { names, ignore_not_found: self.ignore_not_found, file: None }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "As in eksctl")]
pub struct ConfigFlags {
    /// Take the cluster and the groups from a ClusterConfig; - is standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Only the file's groups that match one of these globs
    #[arg(long, alias = "only", value_name = "GLOB", value_delimiter = ',', value_parser = glob, requires = "config_file")]
    include: Vec<GlobMatcher>,
    /// Not the groups that match one of these globs, even if included
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = glob, requires = "config_file")]
    exclude: Vec<GlobMatcher>,
    /// The same as --yes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    approve: Option<bool>,
}

/// For the commands that can act on what a config leaves out.
#[derive(clap::Args)]
#[command(next_help_heading = "As in eksctl")]
pub struct MissingFlag {
    /// Select the groups that the file does not define
    #[arg(long, requires = "config_file")]
    pub only_missing: bool,
}

fn glob(text: &str) -> Result<GlobMatcher, String> {
    if text.trim().is_empty() {
        return Err("an empty glob matches nothing".into());
    }
    Glob::new(text.trim()).map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
}

impl ConfigFlags {
    pub fn selection(&self, names: &Names, only_missing: bool) -> Result<Selection> {
        let Some(path) = &self.config_file else { return Ok(names.selection()) };
        let config = ClusterConfig::read(path).with_context(|| path.display().to_string());
        let config = config.map_err(|error| Notice::of(&error).usage())?;
        let (include, exclude) = (self.include.clone(), self.exclude.clone());
        let file = Some(FileSelection { config, include, exclude, only_missing });
        Ok(Selection { file, ..names.selection() })
    }

    pub fn confirming(&self, flags: &ChangeFlags) -> ChangeFlags {
        ChangeFlags { yes: flags.yes || self.approve == Some(true), ..flags.clone() }
    }
}
