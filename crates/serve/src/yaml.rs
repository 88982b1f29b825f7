//! YAML and JSON that people write, read so that a typo is an error and not a default.

use muster_model::Problem;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn value(text: &str) -> Result<Value, Problem> {
    serde_saphyr::from_str(text).map_err(|error| Problem::new("", explain(&error)))
}

/// A syntax error, in words for the file's author.
pub fn explain(error: &serde_saphyr::Error) -> String {
    let error = error.without_snippet();
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    match error {
        serde_saphyr::Error::DuplicateMappingKey { key: Some(key), .. }
            if ["apiVersion", "kind"].contains(&key.as_str()) =>
        {
            message + "; put a line of --- between two objects"
        }
        _ => message,
    }
}

/// Serde's message, without Rust's names for numbers, or the empty spelling of a default.
fn plainly(error: &serde_json::Error) -> String {
    let message = error.to_string().replace("of ``, ", "of ");
    let wanted = match message.rsplit_once(", expected ") {
        Some((found, "u16")) => Some((found, "a whole number up to 65535")),
        Some((found, "a nonzero u16")) => Some((found, "a whole number from 1 to 65535")),
        Some((found, "u32" | "u64")) => Some((found, "a whole number, 0 or more")),
        Some((found, "i32" | "i64")) => Some((found, "a whole number")),
        _ => None,
    };
    wanted.map(|(found, wanted)| format!("{found}, expected {wanted}")).unwrap_or(message)
}

/// Decodes `value`, and refuses any field that `T` does not know.
pub fn strictly<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| _ = unknown.get_or_insert_with(|| spell(&path));
    let decoded =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    // A misspelt field is often a missing one too, and its spelling is the better clue.
    match (unknown, decoded) {
        (Some(field), _) => Err(Problem::new(field, "is not a known field")),
        (None, Err(error)) => {
            Err(Problem::new(error.path().to_string().trim_matches('.'), plainly(error.inner())))
        }
        (None, Ok(decoded)) => Ok(decoded),
    }
}

fn spell(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path::*;
    match path {
        Root => String::new(),
        Seq { parent, index } => format!("{}[{index}]", spell(parent)),
        Map { parent, key } => {
            format!("{}.{key}", spell(parent)).trim_start_matches('.').to_owned()
        }
        Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => spell(parent),
    }
}
