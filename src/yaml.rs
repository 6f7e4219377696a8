//! Reads YAML and JSON as kubectl does, and writes YAML that kubectl reads back unchanged.
//!
//! Errors give a line or a field's path and never quote the input, which may hold credentials.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Serialize;
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, NonFiniteFloatPolicy, Options, Spanned,
};

/// The most that an input may hold, before and after its aliases are expanded.
pub const SIZE_LIMIT: usize = 64 << 20;
/// Below serde_json's own limit, so that whatever is read here can be read there.
const DEPTH_LIMIT: usize = 100;
/// The most values that aliases may repeat.
const ALIAS_LIMIT: usize = 1_000_000;
/// Each one costs another parse.
const UNSPACED_COMMENT_LIMIT: usize = 20;

/// One document, as compact JSON. A tree would take thirty times the memory.
#[derive(Clone)]
pub struct Document {
    /// Where it starts.
    pub line: usize,
    pub json: Box<RawValue>,
}

impl Document {
    pub fn typed<T: DeserializeOwned>(&self) -> Result<T> {
        typed(self.json.get())
    }
}

/// The text of a file or a pipe, which need not end.
pub fn read(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len())?;
    Ok(decode(&bytes))
}

/// As in kubectl: UTF-8 unless a byte order mark says UTF-16, and a stray byte becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Every document in `text` that is not empty.
pub fn documents(text: &str) -> Result<Vec<Document>> {
    let text = without_marks(text)?;
    json_stream(&text).map_or_else(|| parse(text, DuplicateKeyPolicy::LastWins), Ok)
}

/// The same, but a key that is given twice is an error, where kubectl takes the last.
pub fn strict_documents(text: &str) -> Result<Vec<Document>> {
    parse(without_marks(text)?, DuplicateKeyPolicy::Error)
}

/// Files that were joined keep their byte order marks.
fn without_marks(text: &str) -> Result<String> {
    check_size(text.len())?;
    Ok(text.replace("\n\u{feff}", "\n"))
}

fn parse(mut text: String, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Document>> {
    let document = |Spanned { value: Json(json), referenced, .. }: Spanned<Json>| Document {
        line: referenced.line() as usize,
        json,
    };
    let mut mended = 0;
    loop {
        let error = match serde_saphyr::from_multiple_with_options(&text, options(duplicate_keys)) {
            Ok(documents) => return Ok(documents.into_iter().map(document).collect()),
            Err(error) => error,
        };
        match unspaced_comment(&text, &error) {
            Some(at) if mended < UNSPACED_COMMENT_LIMIT => text.insert(at, ' '),
            _ => bail!(syntax_error(&error)),
        }
        mended += 1;
    }
}

/// Where `error` met a comment with no space before it, as in `"a"# b`. Templates that trim white
/// space make those, and kubectl reads them, but the parser has no option to.
fn unspaced_comment(text: &str, error: &Error) -> Option<usize> {
    if scan_error(error)? != &ErrorKind::CommentNotSeparated {
        return None;
    }
    let at = usize::try_from(error.location()?.span().offset()).ok()?;
    text.char_indices().nth(at).map(|(at, _)| at)
}

fn scan_error(error: &Error) -> Option<&ErrorKind> {
    let Error::ExternalMessage { source, .. } = error else { return None };
    let ExternalMessageSource::Parser(scan) = &**source else { return None };
    Some(scan.kind())
}

/// Gives JSON text its type.
pub fn typed<T: DeserializeOwned>(json: &str) -> Result<T> {
    // serde_json is quick, but its errors quote the value and have no type, so a failure is read again.
    if let Ok(value) = serde_json::from_str(json) {
        return Ok(value);
    }
    let mut track = serde_path_to_error::Track::new();
    let value = serde_saphyr::with_deserializer_from_str_with_options(
        json,
        options(DuplicateKeyPolicy::LastWins),
        |json| T::deserialize(serde_path_to_error::Deserializer::new(json, &mut track)),
    );
    value.map_err(|error| {
        let path = track.path();
        let place = if path.iter().len() == 0 { "the document".into() } else { path.to_string() };
        match error {
            Error::SerdeMissingField { field, .. } => anyhow!("{place}: missing field `{field}`"),
            Error::SerdeUnknownField { field, expected, .. } => {
                anyhow!("{place}: unknown field `{field}`, expected {}", expected.join(", "))
            }
            _ => anyhow!("{place} has the wrong form"),
        }
    })
}

/// serde_yaml leaves strings such as `yes` and `1_000` bare, and kubectl would change their type.
pub fn to_string(value: &impl Serialize) -> Result<String> {
    // serde-saphyr makes block scalars of strings such as "\t\n", which kubectl cannot read.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}

fn check_size(bytes: usize) -> Result<()> {
    ensure!(bytes <= SIZE_LIMIT, "it is larger than {} MB", SIZE_LIMIT >> 20);
    Ok(())
}

/// kubectl's dialect, which is YAML 1.1. The size of the input bounds what is unlimited here.
fn options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEPTH_LIMIT,
            max_total_scalar_bytes: SIZE_LIMIT,
            max_recorded_anchor_events: ALIAS_LIMIT,
            max_aliases: ALIAS_LIMIT,
            max_anchors: ALIAS_LIMIT,
            max_merge_keys: ALIAS_LIMIT,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIAS_LIMIT },
        duplicate_keys: duplicate_keys,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    }
}

fn syntax_error(error: &Error) -> String {
    let line = error.location().map_or(1, |location| location.line());
    let too_deep = || format!("line {line}: it nests deeper than {DEPTH_LIMIT} levels");
    match error {
        Error::AliasError { error, .. } => syntax_error(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        _ if scan_error(error) == Some(&ErrorKind::RecursionLimitExceeded) => too_deep(),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
            "line {line}: its aliases expand past {} MB or {ALIAS_LIMIT} values",
            SIZE_LIMIT >> 20
        ),
        error => error.to_string(),
    }
}

/// What `jq` prints is not YAML. Like kubectl, take it for YAML after all if it does not parse.
fn json_stream(text: &str) -> Option<Vec<Document>> {
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Json>();
    while !text[stream.byte_offset()..].trim_start().is_empty() {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        if !text[start..].starts_with('{') {
            return None;
        }
        line += text[counted..start].matches('\n').count();
        counted = start;
        documents.push(Document { line, json: stream.next()?.ok()?.0 });
    }
    Some(documents)
}

/// Any value, written as JSON while it is read. Of two equal keys the later wins, as in kubectl.
#[derive(Serialize)]
struct Json(Box<RawValue>);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonWriter)
    }
}

struct JsonWriter;

fn write<E: de::Error>(value: impl Serialize) -> Result<Json, E> {
    to_raw_value(&value).map(Json).map_err(E::custom)
}

impl<'de> de::Visitor<'de> for JsonWriter {
    type Value = Json;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Json, E> {
        write(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Json, E> {
        write(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Json, E> {
        write(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Json, E> {
        write(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Json, E> {
        write(value)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Json, E> {
        write(value)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        let mut json = String::from("[");
        while let Some(Json(item)) = items.next_element()? {
            json.extend([if json.len() > 1 { "," } else { "" }, item.get()]);
        }
        RawValue::from_string(json + "]").map(Json).map_err(de::Error::custom)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Json, A::Error> {
        let entries = de::value::MapAccessDeserializer::new(entries);
        write(BTreeMap::<String, Json>::deserialize(entries)?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn values(text: &str) -> Vec<Value> {
        let value = |document: Document| serde_json::from_str(document.json.get()).unwrap();
        documents(text).unwrap().into_iter().map(value).collect()
    }

    fn error(text: &str) -> String {
        // With the stack of a main thread, as a debug build needs 30 kB for each level.
        let (text, thread) = (text.to_owned(), std::thread::Builder::new().stack_size(8 << 20));
        thread.spawn(move || documents(&text).err().unwrap().to_string()).unwrap().join().unwrap()
    }

    #[test]
    fn files_as_windows_saves_them_read_the_same() {
        let text = "a: 1\r\nb: é\r\n";
        let utf8 = [b"\xef\xbb\xbf", text.as_bytes()].concat();
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1_comment = [b"# caf\xe9\n", text.as_bytes()].concat();
        let joined = [b"# first\n", &utf8[..]].concat();
        for bytes in [utf8, utf16, latin1_comment, joined] {
            assert_eq!(values(&decode(&bytes)), [json!({"a": 1, "b": "é"})]);
        }
    }

    #[test]
    fn streams_skip_empty_documents() {
        for text in [
            "---\n# nothing\n---\na: 1\n---\n---\na: 2\n",
            r#"{"a":1} {"a":2}"#,
            "{a: 1}\n---\n{a: 2}",
            "{\"a\": 1}\n---\n{\n\t\"a\": 2\n}",
            "a: 1\n\u{feff}---\na: 2",
        ] {
            assert_eq!(values(text), [json!({"a": 1}), json!({"a": 2})], "{text}");
        }
        assert!(values("").is_empty());
    }

    #[test]
    fn scalars_mean_what_they_do_to_kubectl() {
        let text = "mode: 0644\nflag: yes\nname: 'no'\ndata: !!binary aGk=\n8080: a\nb: 1\nb: 2\n\
                    big: 123456789012345678901234567890\nday: 2020-01-01\nop: =\nnone:";
        let read = json!({"mode": 420, "flag": true, "name": "no", "data": "hi", "8080": "a", "b": 2,
            "big": 1.2345678901234568e29, "day": "2020-01-01", "op": "=", "none": null});
        assert_eq!(values(text), [read]);
    }

    #[test]
    fn a_comment_needs_no_space_after_a_quote_or_a_bracket() {
        let text = "a: \"é\"# one\r\nb: [1]# two\nc: |# three\n  \"x\"# stays\n";
        assert_eq!(values(text), [json!({"a": "é", "b": [1], "c": "\"x\"# stays\n"})]);
        assert!(error(&"- []#\n".repeat(21)).contains("must be separated"));
    }

    #[test]
    fn documents_and_errors_know_their_lines() {
        let lines = |text| documents(text).unwrap().iter().map(|it| it.line).collect::<Vec<_>>();
        let text = "# one\na: 1\n---\n\n{\"a\": 2}\n--- # three\n\na: |\n  ---\n";
        assert_eq!(lines(text), [2, 5, 8]);
        assert_eq!(lines("\n{\n}\n\n{}"), [2, 5]);
        assert!(error("a: 1\n---\na: 2\n---\na: b: c\n").contains("line 5"));
        assert!(error("a: 1\n---\na: \u{1b}\n").contains("line 3"));
    }

    #[test]
    fn merge_keys_apply_through_chains() {
        let text = "x: &x {a: 1, b: 1}\nw: &w {<<: *x, b: 2}\nz: {<<: [*w, *x], c: !tag 3}";
        assert_eq!(values(text)[0]["z"], json!({"a": 1, "b": 2, "c": 3}));
    }

    #[test]
    fn each_limit_is_named() {
        let (long, many) = ("x".repeat(100_000), |alias: &str| format!("{alias},").repeat(200));
        let bomb = |seed| format!("a: &a {seed}\nb: &b [{}]\nc: [{}]", many("*a"), many("*b"));
        for text in [bomb(long), bomb(format!("[{}]", many("1")))] {
            assert!(error(&text).ends_with("aliases expand past 64 MB or 1000000 values"));
        }
        for depth in [130, 100_000] {
            let lists = "[".repeat(depth) + &"]".repeat(depth);
            for text in [format!("a: {lists}"), format!("{{\"a\": {lists}}}"), "- ".repeat(depth)] {
                assert_eq!(error(&text), "line 1: it nests deeper than 100 levels");
            }
        }
        assert_eq!(read(std::io::repeat(0)).unwrap_err().to_string(), "it is larger than 64 MB");
    }

    #[test]
    fn errors_give_the_place_and_not_the_content() {
        for text in ["\"hunter2\n", "*hunter2", "!!int hunter2", "!!binary hunter2!", "hunter2: b"]
        {
            let syntax = error(&format!("a: 1\ntoken: {text}"));
            assert!(syntax.contains("line 2") && !syntax.contains("hunter2"), "{syntax}");
        }
        let shape = typed::<BTreeMap<String, Vec<u8>>>(r#"{"user": "hunter2"}"#);
        assert_eq!(shape.unwrap_err().to_string(), "user has the wrong form");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn any_string_survives_writing_and_reading(text in r#"(?s)([ \n\t\r:#\-'"a0|>]|.| long words ){0,24}"#) {
            let value = json!({"data": {"key": text, format!("k{text}"): [text]}});
            let written = to_string(&value).unwrap();
            prop_assert_eq!(documents(&written).unwrap()[0].typed::<Value>().unwrap(), value);
        }
    }
}
