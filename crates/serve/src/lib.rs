//! What each of muster's services needs, and none should write twice.

pub mod admin;
pub mod flags;
pub mod grpc;
pub mod listener;
pub mod logs;
pub mod metrics;
pub mod panics;
pub mod redis;
pub mod shutdown;
mod tcp;
pub mod tls;
pub mod yaml;

/// An error and its causes on one line. Clients of hyper and rustls keep the useful part deepest.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let text = cause.to_string();
        if !line.contains(&text) {
            line += if line.is_empty() { "" } else { ": " };
            line += &text;
        }
    }
    line
}
