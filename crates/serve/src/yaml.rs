//! YAML and JSON that people write, read so that a typo is an error and not a default.

use std::{fs::File, io::Read, path::Path};

use muster_model::{Problem, clients::ClientList};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The largest file that is read.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// A file's text, or why there is none.
pub fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let most = MAX_FILE_BYTES as u64 + 1;
    match File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)) {
        Err(error) => Err(error.to_string()),
        Ok(size) if size > MAX_FILE_BYTES => Err("is larger than 8 MiB".into()),
        Ok(_) => text(&bytes).ok_or_else(|| "is not UTF-8 text: save it as UTF-8".into()),
    }
}

pub fn text(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// Each document of a file. A file within [`MAX_FILE_BYTES`] passes these limits only by aliases.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    serde_saphyr::from_multiple_with_options(text, file_limits())
}

/// Numbers are read as kubectl reads them, by YAML 1.1.
fn file_limits() -> serde_saphyr::Options {
    // A value and what ends it take two bytes at the least.
    let most = MAX_FILE_BYTES / 2;
    let budget = serde_saphyr::budget! {
        max_documents: most,
        max_nodes: most,
        max_events: most * 2,
        max_aliases: most,
        max_anchors: most,
        max_merge_keys: most,
        enforce_alias_anchor_ratio: false,
    };
    serde_saphyr::options! { budget: budget, legacy_octal_numbers: true }
}

/// Refuses a text that comes to more than this once its aliases are filled in.
pub fn value_within(text: &str, nodes: usize, bytes: usize) -> Result<Value, Problem> {
    let budget = serde_saphyr::budget! { max_nodes: nodes, max_total_scalar_bytes: bytes };
    serde_saphyr::from_str_with_options(
        text,
        serde_saphyr::options! { budget: budget, legacy_octal_numbers: true },
    )
    .map_err(|error| Problem::new("", explain(&error)))
}

/// Reads the list of `--clients-file`.
pub fn client_list(value: &Value) -> Result<ClientList, Problem> {
    Problem::unless(
        value["clients"].is_array(),
        "clients",
        "must be a list, with one item a client",
    )?;
    // A field that was left blank would otherwise grant everything.
    for (n, client) in value["clients"].as_array().into_iter().flatten().enumerate() {
        for (field, value) in client.as_object().into_iter().flatten() {
            let path = format_args!("clients[{n}].{field}");
            Problem::unless(!value.is_null(), path, "has no value; give one, or leave it out")?;
        }
    }
    let list: ClientList = strictly(value)?;
    list.check()?;
    Ok(list)
}

pub fn value(text: &str) -> Result<Value, Problem> {
    serde_saphyr::from_str_with_options(text, file_limits())
        .map_err(|error| Problem::new("", explain(&error)))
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
        Some((found, "a nonzero u32")) => Some((found, "a whole number, 1 or more")),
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
