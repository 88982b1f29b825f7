//! The manifests of `tests/manifests.yaml`, each with what refuses it.

use std::{collections::BTreeMap, fs};

use serde_json::Value;

pub struct Verdict {
    /// The edit, for a failure's message.
    pub edit: String,
    pub object: Value,
    pub refused_by: String,
}

pub fn verdicts() -> Vec<Verdict> {
    let text = fs::read_to_string(crate::root().join("tests/manifests.yaml")).unwrap();
    let mut file: Value = serde_saphyr::from_str(&text).unwrap();
    let edits: BTreeMap<String, Vec<(String, String, Value)>> =
        serde_json::from_value(file["edits"].take()).unwrap();
    let edits = edits.iter().flat_map(|(kind, edits)| edits.iter().map(move |edit| (kind, edit)));
    Vec::from_iter(edits.map(|(kind, (refused_by, path, value))| {
        let mut object = file["good"][kind].clone();
        let steps =
            (path.replace("GAME", "POD.containers.0").replace("POD", "SERVER.template.spec"))
                .replace("SERVER", "spec.template.spec");
        *steps.split('.').fold(&mut object, |field, step| match step.parse::<usize>() {
            Ok(position) => &mut field[position],
            Err(_) => &mut field[step],
        }) = value.clone();
        Verdict { edit: format!("{kind} {path}: {value}"), object, refused_by: refused_by.clone() }
    }))
}
