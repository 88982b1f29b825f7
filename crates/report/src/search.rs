//! Finds servers, those that have ended too, by what an operator has in hand.

use std::cmp::Reverse;

use icu_normalizer::DecomposingNormalizerBorrowed;
use jiff::Timestamp;
use muster_model::{Name, Port, Server, State};
use serde::Serialize;

use crate::Snapshot;

const MOST_FOUND: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    /// The best first.
    pub(crate) found: Vec<Hit>,
    pub(crate) in_all: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Hit {
    fit: Fit,
    has_ended: bool,
    /// When it ended or, if it has not, when it was last allocated or made.
    time: Reverse<Timestamp>,
    #[serde(flatten)]
    pub name: Name,
    state: State,
    /// What matched, unless it was the name.
    by: Option<String>,
}

/// Player `Ann` comes before `ann`, and both before `anna`. A label's value is seldom an id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "u8")]
enum Fit {
    Exact,
    Whole,
    WholeLabel,
    Part,
}

impl From<Fit> for u8 {
    fn from(fit: Fit) -> Self {
        fit as u8
    }
}

impl Snapshot {
    /// By a part of their name or `namespace/name`, of a label as `key=value`, of a list's value, of a
    /// node or of `address:port`, or by their state; in any letter case and with or without accents.
    pub fn search(&self, text: &str) -> Search {
        let (typed, wanted) = (text.trim(), folded(text.trim()));
        let mut found = Vec::from_iter(self.with_ended().filter_map(|server| {
            let ended = self.ended.get(&server.meta.uid);
            let state = ended.map_or(server.status.state, |ended| ended.state);
            let (fit, by) = best_fit(server, state, typed, &wanted)?;
            let allocated = server.last_allocated().and_then(|stamp| stamp.parse().ok());
            let time = ended.map(|ended| ended.time).or(allocated).unwrap_or(server.meta.created);
            Some(Hit {
                fit,
                has_ended: ended.is_some(),
                time: Reverse(time),
                name: server.meta.full_name(),
                state,
                by,
            })
        }));
        let in_all = found.len();
        found.sort();
        found.truncate(MOST_FOUND);
        Search { found, in_all }
    }
}

fn folded(text: &str) -> String {
    let is_accent = |letter: &char| ('\u{300}'..='\u{36f}').contains(letter);
    let apart = DecomposingNormalizerBorrowed::new_nfkd().normalize(text);
    apart.chars().filter(|letter| !is_accent(letter)).flat_map(char::to_lowercase).collect()
}

/// How well the server fits a search, and by what unless it is by its name.
fn best_fit(
    Server { meta, status, .. }: &Server,
    state: State,
    typed: &str,
    wanted: &str,
) -> Option<(Fit, Option<String>)> {
    let fit = |text: &str| match folded(text) {
        _ if text == typed => Some(Fit::Exact),
        text if text == wanted => Some(Fit::Whole),
        text => text.contains(wanted).then_some(Fit::Part),
    };
    let values =
        status.lists.iter().flat_map(|(key, list)| list.values.iter().map(move |v| (key, v)));
    let values = values
        .filter_map(|(key, value)| Some((fit(value)?, Some(format!("{value} in list {key}")))));
    let labels = meta.labels.iter().filter_map(|(key, value)| {
        let label = format!("{key}={value}");
        Some((fit(&label)?.min(fit(value).unwrap_or(Fit::Part)).max(Fit::WholeLabel), Some(label)))
    });
    let node = fit(&status.node_name)
        .map(|fit| (fit.max(Fit::WholeLabel), Some(format!("on {}", status.node_name))));
    let state = state.name().eq_ignore_ascii_case(wanted).then_some((Fit::WholeLabel, None));
    let ports = status.ports.iter().filter(|_| wanted.contains(['.', ':']));
    let addresses = ports.flat_map(|Port { port, .. }| {
        [format!("{}:{port}", status.address), format!("[{}]:{port}", status.address)]
    });
    let addresses =
        addresses.filter_map(|address| Some((fit(&address)?, Some(format!("at {address}")))));
    let name =
        if wanted.contains('/') { fit(&meta.full_name().to_string()) } else { fit(&meta.name) };
    name.map(|fit| (fit, None))
        .into_iter()
        .chain(values)
        .chain(labels)
        .chain(node)
        .chain(state)
        .chain(addresses)
        .min_by_key(|(fit, _)| *fit)
}
