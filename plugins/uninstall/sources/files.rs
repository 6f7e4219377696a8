//! Reads the text behind `-f` and `-k`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use teardown::error::Notice;
use teardown::yaml::{self, SIZE_LIMIT};
use walkdir::WalkDir;

const TOO_LARGE: &str = "it is larger than 256 MB";

pub struct Text {
    /// Where it came from, for errors.
    pub name: String,
    pub content: String,
}

impl Text {
    fn new(name: String, bytes: Result<Vec<u8>>) -> Result<Self> {
        match bytes.and_then(|bytes| yaml::decode(&bytes)) {
            Ok(content) => Ok(Self { name, content }),
            Err(error) => Err(Notice::new(format!("{name}: {error:#}")).usage()),
        }
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let bytes = File::open(path).map_err(Into::into).and_then(|file| {
            ensure!(file.metadata()?.len() <= SIZE_LIMIT as u64, TOO_LARGE);
            read_limited(file)
        });
        Self::new(path.display().to_string(), bytes)
    }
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

pub fn as_url(place: &Path) -> Option<reqwest::Url> {
    let url = reqwest::Url::parse(place.to_str()?).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

fn read_stream(place: &Path) -> Result<Text> {
    match place.to_str() {
        Some("-") => Text::new("stdin".into(), read_limited(std::io::stdin())),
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

fn read_limited(input: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= SIZE_LIMIT, TOO_LARGE);
    Ok(bytes)
}

async fn download(url: reqwest::Url) -> Result<Vec<u8>> {
    let patience = Duration::from_secs(30);
    let client = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience);
    let mut answer = client.build()?.get(url).send().await.map_err(reqwest::Error::without_url)?;
    ensure!(answer.status().is_success(), "the server answered {}", answer.status());
    let mut bytes = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(reqwest::Error::without_url)? {
        bytes.extend(chunk);
        ensure!(bytes.len() <= SIZE_LIMIT, TOO_LARGE);
    }
    Ok(bytes)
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
        Ok(output.stdout)
    };
    Text::new(format!("kustomization {}", folder.display()), build.await)
}
