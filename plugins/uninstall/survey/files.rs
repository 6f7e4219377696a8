//! Reads what is behind `-f`, `-k` and `--recipe`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use teardown::error::Notice;
use teardown::yaml::{self, SIZE_LIMIT};
use walkdir::WalkDir;

use crate::model::manifests::{self, Manifest};
use crate::model::recipes::Recipe;

pub struct Text {
    /// Where it came from, for errors.
    name: String,
    content: String,
}

impl Text {
    fn new(name: String, content: Result<String>) -> Result<Self> {
        let content = content.map_err(|error| bad_input(&name, &error))?;
        Ok(Self { name, content })
    }

    fn of_file(path: &Path) -> Result<Self> {
        Self::new(
            path.display().to_string(),
            File::open(path).map_err(Into::into).and_then(yaml::read),
        )
    }
}

fn bad_input(name: &str, error: &anyhow::Error) -> anyhow::Error {
    Notice::new(format!("{name}: {error:#}")).usage()
}

pub fn manifests(texts: &[Text]) -> Result<Vec<Manifest>> {
    let mut all = Vec::new();
    for Text { name, content } in texts {
        all.extend(manifests::parse(name, content).map_err(|error| bad_input(name, &error))?);
    }
    if all.is_empty() {
        let names = teardown::text::some_of(texts.iter().map(|text| &text.name));
        return Err(Notice::new(format!("there are no objects in {names}")).usage());
    }
    Ok(all)
}

/// Its manifests are relative to the file.
pub fn recipe(path: &Path) -> Result<Recipe> {
    let Text { name, content } = Text::of_file(path)?;
    let mut recipe = Recipe::parse(&content).map_err(|error| bad_input(&name, &error))?;
    for place in recipe.manifests.iter_mut().filter(|place| as_url(place).is_none()) {
        *place = path.with_file_name("").join(&place);
    }
    Ok(recipe)
}

pub async fn read_all(places: &[PathBuf], recursive: bool) -> Result<Vec<Text>> {
    let mut texts = Vec::new();
    for place in places {
        if let Some(url) = as_url(place) {
            // The rest of a URL may hold a password or a token.
            let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
            texts.push(Text::new(name, download(url).await)?);
        } else if place.is_dir() {
            texts.extend(read_folder(place, recursive)?);
        } else {
            // A pipe may stay open for ever, and must not keep Ctrl-C waiting.
            let place = place.clone();
            texts.push(tokio::task::spawn_blocking(move || read_stream(&place)).await??);
        }
    }
    Ok(texts)
}

fn as_url(place: &Path) -> Option<reqwest::Url> {
    let url = reqwest::Url::parse(place.to_str()?).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

fn read_stream(place: &Path) -> Result<Text> {
    match place.to_str() {
        Some("-") => Text::new("stdin".into(), yaml::read(std::io::stdin())),
        _ => Text::of_file(place),
    }
}

fn read_folder(folder: &Path, recursive: bool) -> Result<Vec<Text>> {
    let depth = if recursive { usize::MAX } else { 1 };
    let mut texts = Vec::new();
    for entry in WalkDir::new(folder).max_depth(depth).sort_by_file_name() {
        let path = entry.map_err(|error| Notice::new(error.to_string()).usage())?.into_path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some("yaml" | "yml" | "json")) && !path.is_dir() {
            texts.push(Text::of_file(&path)?);
        }
    }
    if texts.is_empty() {
        let message = format!("{} has no .yaml, .yml or .json file", folder.display());
        let hint = if recursive { "" } else { "-R reads the folders inside it too" };
        return Err(Notice::new(message).hint(hint).usage());
    }
    Ok(texts)
}

async fn download(url: reqwest::Url) -> Result<String> {
    let patience = Duration::from_secs(30);
    let client = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience);
    let mut answer = client.build()?.get(url).send().await.map_err(reqwest::Error::without_url)?;
    ensure!(answer.status().is_success(), "the server answered {}", answer.status());
    let mut bytes = Vec::new();
    while bytes.len() <= SIZE_LIMIT
        && let Some(chunk) = answer.chunk().await.map_err(reqwest::Error::without_url)?
    {
        bytes.extend(chunk);
    }
    yaml::read(&bytes[..])
}

pub async fn kustomize(folder: &Path) -> Result<Text> {
    let build = async {
        // kubectl tells its plugins which kubectl it is.
        let kubectl = std::env::var_os("KUBECTL_PATH").unwrap_or("kubectl".into());
        let mut command = tokio::process::Command::new(kubectl);
        command.args(["kustomize", "--"]).arg(folder).stdin(Stdio::null()).kill_on_drop(true);
        let output = command.output().await.context("cannot run kubectl")?;
        if !output.status.success() {
            bail!(
                "{}",
                String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ")
            );
        }
        yaml::read(&output.stdout[..])
    };
    Text::new(format!("kustomization {}", folder.display()), build.await)
}
