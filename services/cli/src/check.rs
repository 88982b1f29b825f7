//! `muster check`.

use std::path::PathBuf;

use anyhow::ensure;
use muster_local::manifest::{self, Manifests};

use crate::{complain, print};

pub fn run(files: &[PathBuf]) -> anyhow::Result<()> {
    let Manifests { loaded, notes, errors, .. } = Manifests::parse(&manifest::read(files));
    notes.iter().for_each(|note| print(format_args!("note: {note}")));
    errors.iter().for_each(complain);
    ensure!(
        errors.is_empty(),
        "{} mistake{}",
        errors.len(),
        if errors.len() == 1 { "" } else { "s" }
    );
    loaded.iter().for_each(|title| print(format_args!("ok: {title}")));
    Ok(())
}
