//! How the Secret and ConfigMap drivers store a release's revisions.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::*;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::{Expression, Selector};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use teardown::cluster::Query;
use teardown::object::Object;
use teardown::yaml::SIZE_LIMIT;

/// The most that a Secret or a ConfigMap may hold.
const DATA_LIMIT: usize = 1 << 20;

/// One for each driver. `filter` narrows it by the labels `name`, `status` and `version`.
pub fn queries(namespace: Option<&str>, filter: Expression) -> [Query; 2] {
    let labels = [Expression::Equal("owner".into(), "helm".into()), filter];
    [Query::of::<Secret>(namespace), Query::of::<ConfigMap>(namespace)]
        .map(|query| query.labels(Selector::from_iter(labels.clone())))
}

pub fn is_record(object: &Object) -> bool {
    (object.is::<Secret>() || object.is::<ConfigMap>())
        && object.meta.label("owner") == Some("helm")
        && object.name().starts_with("sh.helm.release.")
}

pub fn revision(record: &Object) -> u64 {
    record.meta.label("version").and_then(|number| number.parse().ok()).unwrap_or_default()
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
    #[derive(Deserialize)]
    struct Stored {
        data: Data,
    }
    #[derive(Deserialize)]
    struct Data {
        release: String,
    }
    let read = || {
        let mut bytes = BASE64_STANDARD.decode(record.parse::<Stored>().ok()?.data.release).ok()?;
        if record.is::<Secret>() {
            bytes = BASE64_STANDARD.decode(bytes).ok()?;
        }
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let packed = std::mem::take(&mut bytes);
            GzDecoder::new(&packed[..]).take(SIZE_LIMIT as u64).read_to_end(&mut bytes).ok()?;
        }
        bytes.starts_with(b"{").then(|| serde_json::from_slice(&bytes).ok())?
    };
    read().with_context(|| format!("{record} is damaged: it does not hold a Helm release"))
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
