//! Label selectors as users type them after `-l`.

use std::collections::BTreeSet;

use kube::core::{Expression, Selector};

/// Parses kubectl's syntax. An empty selector, which would match everything, is an error.
pub fn parse(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Err("an empty selector would match everything".into());
    }
    let mut in_set = false;
    let terms = text.split(|character| {
        in_set = (in_set || character == '(') && character != ')';
        character == ',' && !in_set
    });
    terms.map(|term| expression(term.trim())).collect()
}

fn expression(term: &str) -> Result<Expression, String> {
    if let Some((head, set)) = term.split_once('(') {
        let set = set
            .strip_suffix(')')
            .ok_or_else(|| format!("{term:?} lacks its closing parenthesis"))?;
        let values = set.split(',').map(value).collect::<Result<BTreeSet<_>, _>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Ok(Expression::In(key(name)?, values)),
            [name, "notin"] => Ok(Expression::NotIn(key(name)?, values)),
            _ => Err(format!("{term:?} should be KEY in (…) or KEY notin (…)")),
        };
    }
    if let Some((name, wanted)) = term.split_once("!=") {
        Ok(Expression::NotEqual(key(name)?, value(wanted)?))
    } else if let Some((name, wanted)) = term.split_once("==").or_else(|| term.split_once('=')) {
        Ok(Expression::Equal(key(name)?, value(wanted)?))
    } else if let Some(name) = term.strip_prefix('!') {
        Ok(Expression::DoesNotExist(key(name)?))
    } else {
        Ok(Expression::Exists(key(term)?))
    }
}

/// Checks a label key such as `example.com/pool`.
pub fn key(text: &str) -> Result<String, String> {
    let text = text.trim();
    let valid = match text.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(text, 63),
    };
    if valid { Ok(text.into()) } else { Err(format!("{text:?} is not a label key")) }
}

fn value(text: &str) -> Result<String, String> {
    let text = text.trim();
    let valid = text.is_empty() || is_word(text, 63);
    if valid { Ok(text.into()) } else { Err(format!("{text:?} is not a label value")) }
}

fn is_word(text: &str, limit: usize) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.len() <= limit
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|character| alphanumeric(character) || "-_.".contains(character))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_operator_parses() {
        let selector = parse("a=1, b == 2,c!=3,x.io/d in (4, 5),e notin(6),f,!g,h=").unwrap();
        assert_eq!(selector.to_string(), "a=1,b=2,c!=3,x.io/d in (4,5),e notin (6),f,!g,h=");
    }

    #[test]
    fn mistakes_are_errors() {
        for text in
            ["", " ", ",", "a=1,", "=1", "a in (1", "a on (1)", "a=b c", "a=1&watch=1", "a>1"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn what_parses_prints_as_itself(text in "(a|b/c|=|!|,| in | notin |\\(|\\)| |é){1,8}") {
            if let Ok(selector) = parse(&text) {
                prop_assert!(!selector.selects_all());
                prop_assert_eq!(parse(&selector.to_string()), Ok(selector));
            }
        }
    }
}
