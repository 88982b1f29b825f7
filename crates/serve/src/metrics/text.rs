//! Joins the output of several recorders. Prometheus wants each metric under one heading.

use std::collections::BTreeMap;

use super::{EXCLUSIVE, Family};

pub(super) fn merge(outputs: &[String], families: &[Family]) -> String {
    let mut merged = BTreeMap::<&str, String>::new();
    for section in outputs.iter().flat_map(|output| output.split_terminator("\n\n")) {
        let mut lines = section.lines();
        let Some(heading) = lines.next() else { continue };
        let Some(name) = heading.split(' ').nth(2) else { continue };
        let text = merged.entry(name).or_insert_with(|| {
            let family = families.iter().find(|family| family.name == name);
            let help = family.map(|family| format!("# HELP {name} {}\n", family.help));
            format!("{}{heading}\n", help.unwrap_or_default())
        });
        for line in lines {
            *text += restore_bound(line).as_deref().unwrap_or(line);
            *text += "\n";
        }
    }
    merged.into_values().collect()
}

/// A bucket of Agones', with its bound as Agones writes it. `le` is always the last label.
fn restore_bound(line: &str) -> Option<String> {
    let (series, value) = line.rsplit_once("\"} ").filter(|_| line.starts_with(EXCLUSIVE))?;
    let (before, bound) = series.rsplit_once("le=\"")?;
    let bound = bound.parse::<f64>().ok().filter(|bound| bound.is_finite())?;
    before.ends_with(['{', ',']).then(|| format!("{before}le=\"{}\"}} {value}", bound.next_up()))
}
