//! The last lines that each server's processes printed, for the page.

use std::collections::VecDeque;

use foldhash::HashMap;
use parking_lot::Mutex;

const BYTES_PER_SERVER: usize = 32 << 10;
const LINES_PER_SERVER: usize = 300;
const SERVERS: usize = 1000;

#[derive(Default)]
pub(crate) struct Transcripts(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    by_server: HashMap<String, Transcript>,
    oldest_first: VecDeque<String>,
}

#[derive(Default)]
struct Transcript {
    lines: VecDeque<String>,
    bytes: usize,
}

impl Transcripts {
    /// `label` is the server's name, and for any process but the game, a slash and its container's.
    pub fn add(&self, label: &str, line: &str) {
        let (server, line) = match label.split_once('/') {
            Some((server, container)) => (server, format!("{container} | {line}")),
            None => (label, line.to_owned()),
        };
        let Kept { by_server, oldest_first } = &mut *self.0.lock();
        if !by_server.contains_key(server) {
            oldest_first.push_back(server.to_owned());
            if let Some(oldest) = oldest_first.pop_front_if(|_| by_server.len() >= SERVERS) {
                by_server.remove(&oldest);
            }
        }
        let Transcript { lines, bytes } = by_server.entry(server.to_owned()).or_default();
        *bytes += line.len();
        lines.push_back(line);
        while *bytes > BYTES_PER_SERVER || lines.len() > LINES_PER_SERVER {
            let Some(oldest) = lines.pop_front() else { break };
            *bytes -= oldest.len();
        }
    }

    pub fn of(&self, server: &str) -> Vec<String> {
        self.0
            .lock()
            .by_server
            .get(server)
            .map(|kept| kept.lines.clone().into())
            .unwrap_or_default()
    }
}
