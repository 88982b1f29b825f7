//! Logs: one JSON object a line for a service, and plain lines for a terminal.

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// The target of lines that were asked for by a flag of their own, whatever the log level.
pub const ALWAYS: &str = "allocation";

/// muster's own lines at `level`, and its libraries' only when they warn.
fn filter(level: Level) -> Targets {
    let libraries = Targets::new().with_default(level.min(Level::WARN));
    libraries.with_target("muster", level).with_target(ALWAYS, Level::INFO)
}

/// The lines are queued, so that a paused terminal holds nothing up, and past 128,000 are lost.
/// Dropping the result prints those that are left.
pub fn init_plain(level: Level) -> impl Drop {
    let (queue, flush) = tracing_appender::non_blocking(std::io::stdout());
    let lines = fmt::layer().with_target(false).without_time().with_writer(queue);
    tracing_subscriber::registry().with(lines).with(filter(level)).init();
    flush
}

pub fn init(level: Level) {
    let lines = fmt::layer().json().flatten_event(true).with_span_list(false);
    tracing_subscriber::registry().with(lines.with_current_span(false)).with(filter(level)).init();
}
