//! The first signal drains; the second aborts.

use std::io;

use tokio_util::sync::CancellationToken;

/// A token that SIGTERM or Ctrl-C cancels.
pub fn on_signal() -> io::Result<CancellationToken> {
    #[cfg(unix)]
    let (mut terminate, mut interrupt) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    #[cfg(windows)]
    let (mut terminate, mut interrupt) =
        (tokio::signal::windows::ctrl_close()?, tokio::signal::windows::ctrl_c()?);

    let token = CancellationToken::new();
    let signalled = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            if signalled.is_cancelled() {
                tracing::warn!("signalled again: stopping at once");
                std::process::exit(130);
            }
            tracing::info!("shutting down");
            signalled.cancel();
        }
    });
    Ok(token)
}
