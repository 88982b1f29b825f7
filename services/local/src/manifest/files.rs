//! Finds and reads the files.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use muster_serve::yaml;

/// A file's text, or why there is none.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub(crate) path: PathBuf,
    pub(crate) text: Result<String, String>,
}

impl Source {
    pub(crate) fn demo() -> Self {
        Self { path: "the demo".into(), text: Ok(include_str!("../../demo.yaml").into()) }
    }
}

/// A folder stands for the `*.yaml`, `*.yml` and `*.json` files in it. A file that is named twice
/// is read once.
pub fn read(paths: &[PathBuf]) -> Vec<Source> {
    reread(paths, &[])
}

/// A pipe can be read only once, so it keeps its text from `before`.
pub(crate) fn reread(paths: &[PathBuf], before: &[Source]) -> Vec<Source> {
    let files =
        paths.iter().flat_map(|path| manifests_in(path).unwrap_or_else(|| vec![path.clone()]));
    let mut seen = HashSet::new();
    let files = files.filter(|path| seen.insert(path.canonicalize().unwrap_or(path.clone())));
    Vec::from_iter(files.map(|path| {
        let is_pipe = path.metadata().is_ok_and(|kind| !kind.is_file() && !kind.is_dir());
        let kept = before.iter().find(|source| is_pipe && source.path == path).cloned();
        kept.unwrap_or_else(|| Source { text: text(&path), path })
    }))
}

fn manifests_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).ok()?.flatten();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut files: Vec<_> = visible.map(|entry| entry.path()).collect();
    files.retain(|path| {
        path.extension().is_some_and(|ending| {
            ["yaml", "yml", "json"].iter().any(|e| ending.eq_ignore_ascii_case(e))
        })
    });
    files.sort();
    Some(files).filter(|files| !files.is_empty())
}

fn text(path: &Path) -> Result<String, String> {
    if path.is_dir() { Err("has no *.yaml, *.yml or *.json file".into()) } else { yaml::read(path) }
}
