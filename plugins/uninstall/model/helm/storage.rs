//! How the Secret and ConfigMap drivers store a release's revisions.

use std::cmp::Reverse;
use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::{Expression, Selector};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use teardown::cluster::Query;
use teardown::object::Object;
use teardown::object::helm::is_record;

use super::ReleaseName;

/// The most that a Secret or a ConfigMap may hold.
const DATA_LIMIT: usize = 1 << 20;
/// The most that a record may unpack to. YAML seldom packs to less than a twentieth.
const UNPACKED_LIMIT_MB: usize = 64;
/// Helm takes a record without these bytes for plain JSON.
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// One for each driver. `filter` narrows it by the labels `name`, `status` and `version`.
pub fn queries(namespace: Option<&str>, filter: Expression) -> [Query; 2] {
    let labels = [Expression::Equal("owner".into(), "helm".into()), filter];
    [Query::of::<Secret>(namespace), Query::of::<ConfigMap>(namespace)]
        .map(|query| query.labels(Selector::from_iter(labels.clone())))
}

pub fn revision(record: &Object) -> u64 {
    record.meta.label("version").and_then(|number| number.parse().ok()).unwrap_or_default()
}

/// The newest of each release's records.
pub fn newest<'a>(objects: impl Iterator<Item = &'a Arc<Object>>) -> Vec<&'a Arc<Object>> {
    let records = objects.filter(|object| is_record(object));
    let ordered =
        records.sorted_by_key(|record| (ReleaseName::of_record(record), Reverse(revision(record))));
    ordered.unique_by(|record| ReleaseName::of_record(record)).collect()
}

/// The places in `history` of the revisions whose objects may exist, newest first.
///
/// Helm removes a revision's objects only when it replaces that one with success. A rollback that
/// fails still marks the revision before it as superseded.
pub fn in_force(history: &[Arc<Object>]) -> Vec<usize> {
    let status = |index: usize| history.get(index).and_then(|record| record.meta.label("status"));
    let is_in_force = |&index: &usize| match status(index) {
        _ if index + 1 == history.len() => true,
        Some("superseded") => index + 2 == history.len() && status(index + 1) == Some("failed"),
        Some("uninstalled") => false,
        _ => true,
    };
    (0..history.len()).rev().filter(is_in_force).collect()
}

/// The error quotes nothing: a record holds the release's values.
pub(super) fn unpack<T: DeserializeOwned>(record: &Object) -> Result<T> {
    let damaged = || format!("{record} is damaged: it does not hold a Helm release");
    let mut bytes = stored_bytes(record).with_context(damaged)?;
    if bytes.starts_with(&GZIP_MAGIC) {
        let (packed, limit) = (std::mem::take(&mut bytes), UNPACKED_LIMIT_MB << 20);
        let mut unpacking = GzDecoder::new(&packed[..]).take(limit as u64);
        unpacking.read_to_end(&mut bytes).ok().with_context(damaged)?;
        ensure!(
            bytes.len() < limit,
            "{record} unpacks to more than the limit of {UNPACKED_LIMIT_MB} MB"
        );
    }
    ensure!(bytes.starts_with(b"{"), damaged());
    serde_json::from_slice(&bytes).ok().with_context(damaged)
}

fn stored_bytes(record: &Object) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Stored {
        data: Data,
    }
    #[derive(Deserialize)]
    struct Data {
        release: String,
    }
    let bytes = BASE64_STANDARD.decode(record.parse::<Stored>().ok()?.data.release).ok()?;
    if record.is::<Secret>() { BASE64_STANDARD.decode(bytes).ok() } else { Some(bytes) }
}

/// The value for `record`'s key `release`. None if it cannot be made to fit.
pub(super) fn pack(record: &Object, json: &[u8]) -> Result<Option<String>> {
    // Helm always uses the best compression, which takes far longer and is seldom needed.
    for level in [Compression::fast(), Compression::best()] {
        let mut packed = GzEncoder::new(Vec::new(), level);
        packed.write_all(json)?;
        let data = BASE64_STANDARD.encode(packed.finish()?);
        if data.len() <= DATA_LIMIT {
            return Ok(Some(if record.is::<Secret>() {
                BASE64_STANDARD.encode(data)
            } else {
                data
            }));
        }
    }
    Ok(None)
}
