//! The last lines that each server's processes printed, for the page.

use std::collections::VecDeque;

use foldhash::HashMap;
use muster_model::Uid;
use muster_report::{Printed, Transcript};
use parking_lot::Mutex;

const BYTES_PER_SERVER: usize = 32 << 10;
const LINES_PER_SERVER: usize = 300;
const SERVERS: usize = 2500;

#[derive(Default)]
pub(crate) struct Transcripts(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Each with its bytes.
    by_server: HashMap<Uid, (Transcript, usize)>,
    oldest_first: VecDeque<Uid>,
}

impl Transcripts {
    /// `label` is the server's name, and for any process but the game, a slash and its container's.
    pub fn add(&self, server: &Uid, label: &str, line: &str, is_stderr: bool) {
        let line = anstream::adapter::strip_str(line);
        let text = match label.split_once('/') {
            Some((_, container)) => format!("{container} | {line}"),
            None => line.to_string(),
        };
        let Kept { by_server, oldest_first } = &mut *self.0.lock();
        if !by_server.contains_key(server) {
            oldest_first.push_back(server.clone());
            if let Some(oldest) = oldest_first.pop_front_if(|_| by_server.len() >= SERVERS) {
                by_server.remove(&oldest);
            }
        }
        let (Transcript { lines, dropped }, bytes) = by_server.entry(server.clone()).or_default();
        *bytes += text.len();
        lines.push_back(Printed { text, is_stderr });
        while *bytes > BYTES_PER_SERVER || lines.len() > LINES_PER_SERVER {
            let Some(oldest) = lines.pop_front() else { break };
            *bytes -= oldest.text.len();
            *dropped += 1;
        }
    }

    pub fn of(&self, server: &Uid) -> Transcript {
        self.0.lock().by_server.get(server).map(|(kept, _)| kept.clone()).unwrap_or_default()
    }
}
