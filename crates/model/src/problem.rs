//! A mistake in something a user wrote.

use std::fmt::Display;

/// The most of a text that goes into a message, a log line or an Event, in bytes.
const LONGEST: usize = 1000;

/// A text that may hold any amount of a user's own, cut to a length that is safe to pass on.
pub fn cut(text: impl Display) -> String {
    let text = text.to_string();
    if text.len() <= LONGEST {
        return text;
    }
    format!("{}…", &text[..text.floor_char_boundary(LONGEST)])
}

/// The one of `known` that `given` is most likely a misspelling of, if any is close.
pub fn near<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    near_within((given.len() / 4).clamp(1, 3), given, known)
}

/// The same, within `most` slips.
pub fn near_within<'a>(
    most: usize,
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let given = given.to_lowercase();
    let similar = known.into_iter().filter(|known| known.len().abs_diff(given.len()) <= most);
    let distances =
        similar.map(|known| (strsim::osa_distance(&given, &known.to_lowercase()), known));
    distances.min().filter(|(distance, _)| *distance <= most).map(|(_, known)| known)
}

/// What is wrong, and the path of the field that it is wrong in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{field}{}{message}", if field.is_empty() { "" } else { ": " })]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self { field: cut(field), message: cut(message) }
    }

    /// The same problem as seen from the object that holds the field under `parent`.
    pub fn under(self, parent: impl Display) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Self { field: cut(format_args!("{parent}{dot}{}", self.field)), ..self }
    }

    /// Fails with a problem in `field` unless `holds`.
    pub fn unless(holds: bool, field: impl Display, message: impl Display) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(field, message)) }
    }

    /// Quotes a user's text for a message, cut so that a huge value cannot make a huge error.
    pub fn quote(text: &str) -> String {
        match text.char_indices().nth(80) {
            Some((end, _)) => format!("{:?}…", &text[..end]),
            None => format!("{text:?}"),
        }
    }
}
