//! A mistake in something a user wrote.

use std::fmt::Display;

/// What is wrong, and the path of the field that it is wrong in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}{}{message}", if field.is_empty() { "" } else { ": " })]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self { field: field.to_string(), message: message.to_string() }
    }

    /// The same problem as seen from the object that holds the field under `parent`.
    pub fn under(self, parent: impl Display) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Self { field: format!("{parent}{dot}{}", self.field), ..self }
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
