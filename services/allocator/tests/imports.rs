//! The service's modules form layers, and none names one above it.

#![allow(clippy::unwrap_used)]

use std::{fs, path::Path};

/// From the top down.
const LAYERS: [&str; 18] = [
    "run", "ports", "front", "service", "upkeep", "demand", "clusters", "replicas", "redis",
    "engine", "search", "call", "clients", "keys", "spans", "metrics", "outcome", "flags",
];

/// All the code of a module, whether it is a file or a folder.
fn source(module: &Path) -> String {
    match fs::read_dir(module) {
        Ok(files) => files.map(|file| source(&file.unwrap().path())).collect(),
        Err(_) if module.is_file() => fs::read_to_string(module).unwrap(),
        Err(_) => fs::read_to_string(module.with_extension("rs")).unwrap(),
    }
}

#[test]
fn imports_point_one_way() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), LAYERS.len() + ["lib", "main"].len());
    for (depth, layer) in LAYERS.iter().enumerate() {
        for import in source(&folder.join(layer)).split("use crate::").skip(1) {
            let words = import.split(';').next().unwrap().split(|c: char| !c.is_alphanumeric());
            let upward = Vec::from_iter(words.filter(|word| LAYERS[..depth].contains(word)));
            assert!(upward.is_empty(), "{layer} imports {upward:?}");
        }
    }
}
