//! Reads YAML and JSON as kubectl does, and writes YAML that kubectl reads back unchanged.
//!
//! Errors give a line or a field's path and never quote the input, which may hold credentials.

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use serde::Serialize;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer};
use serde_json::{Map, Value};

/// The most that an input may hold, before and after its aliases are expanded.
pub const SIZE_LIMIT: usize = 256 << 20;

/// Decodes UTF-8, or UTF-16 with a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line =
            text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
        bail!("line {line} is not valid {}", encoding.name());
    }
    Ok(text.into_owned())
}

/// Every document in `text` that is not empty.
pub fn documents(text: &str) -> Result<Vec<Value>> {
    Ok(numbered_documents(text)?.into_iter().map(|(_, document)| document).collect())
}

/// Like [`documents`], each with the line that it starts on.
pub fn numbered_documents(text: &str) -> Result<Vec<(usize, Value)>> {
    if text.len() > SIZE_LIMIT {
        bail!("{TOO_LARGE}");
    }
    let mut room = SIZE_LIMIT.min(EXPANSION_ALLOWED.saturating_mul(text.len()).max(16 << 20));
    let (mut found, mut lines_before) = (Vec::new(), 0);
    for part in parts(text) {
        let room_before = room;
        let documents = json_stream(part).map_or_else(|| yaml_stream(part, &mut room), Ok);
        // The parser counts lines from the start of what it is given.
        let in_place = || yaml_stream(&("\n".repeat(lines_before) + part), &mut { room_before });
        let documents = documents.map_err(|error| {
            let error = in_place().err().unwrap_or(error);
            if error.to_string().contains(" at line ") {
                return anyhow!(error);
            }
            // It gives none for a forbidden character, nor for the very first one.
            let is_forbidden = |it: char| it.is_control() && !it.is_whitespace();
            let within = part.lines().position(|line| line.contains(is_forbidden));
            anyhow!("line {}: {error}", lines_before + within.unwrap_or_default() + 1)
        })?;
        found.extend(documents.into_iter().map(|(line, value)| (lines_before + line, value)));
        lines_before += part.matches('\n').count();
    }
    Ok(found)
}

/// Cuts before each `---` line, as kubectl does. Files that were joined keep their byte order marks.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let is_marker = |at: &usize| {
        text[..*at].trim_end_matches('\u{feff}').ends_with('\n')
            && text[at + 3..].chars().next().is_none_or(char::is_whitespace)
    };
    let cuts = text.match_indices("---").map(|(at, _)| at).filter(is_marker);
    let bounds = [0].into_iter().chain(cuts).chain([text.len()]).tuple_windows();
    bounds.map(|(start, end)| text[start..end].trim_matches('\u{feff}'))
}

/// A stream of JSON values is not YAML, but YAML may start with a brace too.
fn json_stream(text: &str) -> Option<Vec<(usize, Value)>> {
    let mut rest = text.strip_prefix("---").unwrap_or(text);
    let (mut values, mut line) = (Vec::new(), 1);
    while !rest.trim_start().is_empty() {
        let start = rest.len() - rest.trim_start().len();
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter();
        let value = rest[start..].starts_with('{').then(|| stream.next())??.ok()?;
        values.push((line + rest[..start].matches('\n').count(), value));
        line += rest[..stream.byte_offset()].matches('\n').count();
        rest = &rest[stream.byte_offset()..];
    }
    Some(values)
}

fn yaml_stream(text: &str, room: &mut usize) -> Result<Vec<(usize, Value)>, serde_yaml::Error> {
    let is_content = |line: &str| {
        let line = line.strip_prefix("---").unwrap_or(line).trim_start();
        !line.is_empty() && !line.starts_with('#')
    };
    let line = 1 + text.lines().position(is_content).unwrap_or_default();
    serde_yaml::Deserializer::from_str(text)
        .map(|document| Tree(room).deserialize(document))
        .filter(|value| !matches!(value, Ok(Value::Null)))
        .map_ok(|value| (line, value))
        .collect()
}

/// Gives a document its type.
pub fn typed<T: DeserializeOwned>(document: Value) -> Result<T> {
    serde_path_to_error::deserialize(document).map_err(|error| {
        let cause = error.inner().to_string();
        // Only these two name nothing but fields; the others quote the value.
        let names_fields = cause.starts_with("missing field") || cause.starts_with("unknown field");
        let place = match error.path().to_string().as_str() {
            "." => "the document".to_owned(),
            path => path.to_owned(),
        };
        match cause.rsplit_once(", expected ") {
            _ if names_fields => anyhow!("{place}: {cause}"),
            Some((_, expected)) if !expected.starts_with("struct") => {
                anyhow!("{place} should be {expected}")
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

const TOO_LARGE: &str = "the input is larger than 256 MB, or its aliases expand too far";
/// How many times its own size an input may grow to. Stops an alias bomb long before [`SIZE_LIMIT`].
const EXPANSION_ALLOWED: usize = 64;

/// Builds a JSON value within a budget of bytes, applying merge keys on the way.
struct Tree<'a>(&'a mut usize);

impl Tree<'_> {
    fn spend<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        *self.0 = self.0.checked_sub(bytes).ok_or_else(|| E::custom(TOO_LARGE))?;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(mut self, deserializer: D) -> Result<Value, D::Error> {
        self.spend(2)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a plain YAML value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: de::Error>(mut self, value: &str) -> Result<Value, E> {
        self.spend(value.len())?;
        Ok(value.into())
    }

    /// A value with a local tag such as `!Ref`. kubectl ignores the tag.
    fn visit_enum<A: de::EnumAccess<'de>>(self, tagged: A) -> Result<Value, A::Error> {
        let (de::IgnoredAny, value) = tagged.variant()?;
        de::VariantAccess::newtype_variant_seed(value, self)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Tree(self.0)).transpose()).collect()
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key_seed(Tree(self.0))? {
            let key = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
            // As in kubectl, the later entry wins, and within one merge key the earlier map.
            match (key.as_str(), entries.next_value_seed(Tree(self.0))?) {
                ("<<", Value::Object(merged)) => map.extend(merged),
                ("<<", Value::Array(maps)) => {
                    map.extend(maps.iter().rev().filter_map(Value::as_object).flat_map(Map::clone));
                }
                (_, value) => drop(map.insert(key, value)),
            }
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn files_as_windows_saves_them_read_the_same() {
        let text = "a: 1\r\nb: é\r\n";
        let utf8 = [b"\xef\xbb\xbf", text.as_bytes()].concat();
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf8, utf16] {
            assert_eq!(documents(&decode(&bytes).unwrap()).unwrap(), [json!({"a": 1, "b": "é"})]);
        }
        assert_eq!(decode(b"a: 1\nb: \xe9").unwrap_err().to_string(), "line 2 is not valid UTF-8");
    }

    #[test]
    fn streams_skip_empty_documents() {
        for text in [
            "---\n# nothing\n---\na: 1\n---\n---\na: 2\n",
            r#"{"a":1} {"a":2}"#,
            "{a: 1}\n---\n{a: 2}",
        ] {
            assert_eq!(documents(text).unwrap(), [json!({"a": 1}), json!({"a": 2})]);
        }
        assert!(documents("").unwrap().is_empty());
    }

    #[test]
    fn documents_and_errors_know_their_lines() {
        let text = "# one\na: 1\n---\n\n{\"a\": 2}\n{\"a\": 3}\n--- # four\n\na: |\n  ---\n";
        let lines = numbered_documents(text).unwrap().into_iter().map(|(line, _)| line);
        assert_eq!(lines.collect_vec(), [2, 5, 6, 9]);
        let error = documents("a: 1\n---\na: 2\n---\na: b: c\n").unwrap_err().to_string();
        assert!(error.contains("line 5"), "{error}");
        let error = documents("a: 1\n---\na: \u{1b}\n").unwrap_err().to_string();
        assert!(error.starts_with("line 3: "), "{error}");
    }

    #[test]
    fn merge_keys_apply_through_chains() {
        let text = "x: &x {a: 1, b: 1}\ny: &y {<<: *x, b: 2}\nz: {<<: [*y, *x], c: !tag 3}";
        assert_eq!(documents(text).unwrap()[0]["z"], json!({"a": 1, "b": 2, "c": 3}));
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let text = format!(
            "a: &a {}\nb: &b [{}]\nc: [{}]",
            "x".repeat(100_000),
            "*a,".repeat(90),
            "*b,".repeat(90)
        );
        assert!(documents(&text).unwrap_err().to_string().contains("aliases expand too far"));
    }

    #[test]
    fn errors_give_the_place_and_not_the_content() {
        let syntax = documents("a: 1\ntoken: \"hunter2\n").unwrap_err().to_string();
        assert!(syntax.contains("line 2") && !syntax.contains("hunter2"), "{syntax}");
        let shape =
            typed::<std::collections::BTreeMap<String, Vec<u8>>>(json!({"user": "hunter2"}));
        assert_eq!(shape.unwrap_err().to_string(), "user should be a sequence");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn any_string_survives_writing_and_reading(text in r#"(?s)([ \n\t\r:#\-'"a0|>]|.| long words ){0,24}"#) {
            let value = json!({"data": {"key": text, format!("k{text}"): [text]}});
            prop_assert_eq!(documents(&to_string(&value).unwrap()).unwrap(), [value]);
        }
    }
}
