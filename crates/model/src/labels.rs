//! Kubernetes' rules for names, labels and label selectors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Map, Problem, Text, or_default, schema::cel};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    #[schemars(with = "serde_json::Map<String, serde_json::Value>", extend("additionalProperties" = {"type": "string", "maxLength": 63}))]
    pub match_labels: Map,
    #[serde(deserialize_with = "or_default")]
    #[schemars(length(max = 32))]
    pub match_expressions: Vec<LabelExpression>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = cel("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)", "only In and NotIn take values, and they need some"))]
pub struct LabelExpression {
    #[schemars(length(max = 317))]
    pub key: Text,
    pub operator: Operator,
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(inner(length(max = 63)))]
    pub values: Vec<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Map) -> bool {
        self.matches_by(|key| labels.get(key))
    }

    /// `value_of` gives the label under a key.
    pub fn matches_by<'a>(&self, value_of: impl Fn(&Text) -> Option<&'a Text>) -> bool {
        self.match_labels.iter().all(|(key, value)| value_of(key) == Some(value))
            && self.match_expressions.iter().all(|term| term.admits(value_of(&term.key)))
    }

    /// The one value that a match must have under `key`, if the selector fixes it.
    pub fn required(&self, key: &str) -> Option<&Text> {
        self.required_labels().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// The labels that every match has.
    pub fn required_labels(&self) -> impl Iterator<Item = (&Text, &Text)> {
        let single = self.match_expressions.iter().filter_map(|expression| {
            match (expression.operator, expression.values.as_slice()) {
                (Operator::In, [value]) => Some((&expression.key, value)),
                _ => None,
            }
        });
        self.match_labels.iter().chain(single)
    }

    /// Every value that the selector asks for by name under `key`.
    pub fn named<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Text> {
        let terms = self.match_expressions.iter();
        let listed = terms.filter(move |term| term.key == key && term.operator == Operator::In);
        self.match_labels.get(key).into_iter().chain(listed.flat_map(|term| &term.values))
    }

    pub fn check(&self) -> Result<(), Problem> {
        for (key, value) in self.match_labels.iter() {
            check_label(key, value).map_err(|message| Problem::new("matchLabels", message))?;
        }
        for (n, expression) in self.match_expressions.iter().enumerate() {
            expression
                .check()
                .map_err(|problem| problem.under(format!("matchExpressions[{n}]")))?;
        }
        Ok(())
    }
}

impl LabelExpression {
    /// `value` is the label under its key.
    pub fn admits(&self, value: Option<&Text>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    fn check(&self) -> Result<(), Problem> {
        check_key(&self.key).map_err(|message| Problem::new("key", message))?;
        let (wanted, rule) = match self.operator {
            Operator::In | Operator::NotIn => (true, "In and NotIn need at least one value"),
            _ => (false, "Exists and DoesNotExist take no values"),
        };
        Problem::unless(self.values.is_empty() != wanted, "values", rule)?;
        let checked = self.values.iter().try_for_each(|value| check_label(&self.key, value));
        checked.map_err(|message| Problem::new("values", message))
    }
}

const WORD_RULE: &str =
    "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";

pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    check_key(key)?;
    if value.is_empty() || is_word(value) {
        return Ok(());
    }
    Err(format!("the value {} of {key:?} must be {WORD_RULE}", Problem::quote(value)))
}

/// Annotation keys follow the rule for label keys, but in any letter case.
pub fn check_annotation_key(key: &str) -> Result<(), String> {
    check_key(&key.to_ascii_lowercase())
}

/// Checks an object's name or a namespace, of at most `longest` characters.
pub fn check_name(name: &str, longest: usize) -> Result<(), String> {
    if is_domain(name) && name.len() <= longest {
        return Ok(());
    }
    Err(format!(
        "{} must be 1 to {longest} lower-case letters, digits, '-' or '.', \
         with a letter or digit at each end",
        Problem::quote(name)
    ))
}

fn check_key(key: &str) -> Result<(), String> {
    let valid = match key.split_once('/') {
        Some((prefix, name)) => is_domain(prefix) && is_word(name),
        None => is_word(key),
    };
    if valid {
        return Ok(());
    }
    Err(format!(
        "the key {} must be {WORD_RULE}, after an optional domain and '/'",
        Problem::quote(key)
    ))
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_made_of(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn is_domain(text: &str) -> bool {
    let lower = |c: &u8| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_made_of(part, lower, b"-"))
}

fn is_made_of(text: &str, anywhere: impl Fn(&u8) -> bool, inside: &[u8]) -> bool {
    let text = text.as_bytes();
    text.first().is_some_and(&anywhere)
        && text.last().is_some_and(&anywhere)
        && text.iter().all(|c| anywhere(c) || inside.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_follow_kubernetes_syntax() {
        for (key, value) in [("a", ""), ("agones.dev/fleet", "A_b.c-1"), ("X", &"v".repeat(63))] {
            assert_eq!(check_label(key, value), Ok(()));
        }
        let long = "v".repeat(64);
        let bad = [("", "v"), ("/a", "v"), ("a/b/c", "v"), ("A.b/c", "v"), ("a", "-v"), ("a", "é")];
        for (key, value) in bad.into_iter().chain([("a", long.as_str())]) {
            assert!(check_label(key, value).is_err(), "{key}={value}");
        }
    }

    #[test]
    fn an_annotation_key_may_have_a_capital_in_its_domain() {
        assert_eq!(check_annotation_key("Example.com/Map"), Ok(()));
    }
}
