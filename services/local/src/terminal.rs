//! Prints for the person at the terminal, who may read slowly, or not at all.
//!
//! A process that is running waits for the reader. One that has ended has the rest of its output
//! queued, so that its pipes can be closed and its last words are still shown.

use std::{sync::Arc, time::Duration};

use muster_model::Uid;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, stdout},
    sync::{mpsc, watch},
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::transcripts::Transcripts;

/// Longer lines of output are shown in pieces.
const LONGEST_LINE: u64 = 16 << 10;
/// With this many bytes queued, running processes wait.
const WAIT_AT: usize = 64 << 10;
/// With this many, the output of those that have ended is dropped.
const DROP_AT: usize = 16 << 20;
/// A write that takes this long shows that the reader has stopped.
const STALL: Duration = Duration::from_secs(1);
/// At the end, a reader who takes nothing for this long is given up on.
pub(crate) const LAST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Terminal {
    queue: mpsc::UnboundedSender<String>,
    /// The bytes that are not written yet.
    backlog: watch::Sender<usize>,
    stalls: Arc<Mutex<Stalls>>,
    pub transcripts: Arc<Transcripts>,
}

#[derive(Default)]
struct Stalls {
    writing_since: Option<Instant>,
    last_ended: Option<Instant>,
}

impl Stalls {
    fn latest(&self) -> Option<Instant> {
        let is_stalled = self.writing_since.is_some_and(|since| since.elapsed() > STALL);
        if is_stalled { Some(Instant::now()) } else { self.last_ended }
    }
}

impl Terminal {
    pub fn start() -> Self {
        let (queue, queued) = mpsc::unbounded_channel();
        let terminal = Self {
            queue,
            backlog: watch::Sender::new(0),
            stalls: Arc::default(),
            transcripts: Arc::default(),
        };
        tokio::spawn(terminal.clone().write(queued));
        terminal
    }

    async fn write(self, mut queued: mpsc::UnboundedReceiver<String>) {
        let mut stdout = stdout();
        while let Some(lines) = queued.recv().await {
            self.stalls.lock().writing_since = Some(Instant::now());
            // A closed pipe changes nothing.
            let _ = stdout.write_all(lines.as_bytes()).await;
            let _ = stdout.flush().await;
            self.backlog.send_modify(|bytes| *bytes -= lines.len());
            let mut stalls = self.stalls.lock();
            *stalls = Stalls { writing_since: None, last_ended: stalls.latest() };
        }
    }

    /// The latest time at which nobody was reading, and games that print were held up.
    pub fn last_stall(&self) -> Option<Instant> {
        self.stalls.lock().latest()
    }

    pub fn say(&self, lines: String) {
        self.backlog.send_modify(|bytes| *bytes += lines.len());
        let _ = self.queue.send(lines);
    }

    /// Shows each line of a process's `output` under `label`, until it ends.
    pub async fn show(
        self,
        (server, label): (Uid, String),
        is_stderr: bool,
        output: Option<impl AsyncRead + Unpin>,
        ended: CancellationToken,
    ) {
        let Some(mut output) = output.map(BufReader::new) else { return };
        let (mut line, mut lines) = (Vec::new(), String::new());
        let mut backlog = self.backlog.subscribe();
        while let Ok(1..) = (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
            let text = String::from_utf8_lossy(&line);
            self.transcripts.add(&server, &label, text.trim_end(), is_stderr);
            lines.extend([&label, " | ", text.trim_end(), "\n"]);
            line.clear();
            if output.buffer().contains(&b'\n') {
                continue;
            }
            ended.run_until_cancelled(backlog.wait_for(|bytes| *bytes < WAIT_AT)).await;
            if *backlog.borrow() >= DROP_AT {
                return tracing::warn!(
                    "{label}: dropping its last output, since too much is unread"
                );
            }
            self.say(std::mem::take(&mut lines));
        }
    }

    /// Returns when all has been written, or the reader has stopped taking it.
    pub async fn flush(&self) {
        let mut backlog = self.backlog.subscribe();
        while *backlog.borrow_and_update() > 0
            && timeout(LAST_WAIT, backlog.changed()).await.is_ok()
        {}
    }
}
