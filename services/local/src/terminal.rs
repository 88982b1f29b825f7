//! Prints for the person at the terminal, who may have closed the pipe or stopped reading it. Then
//! only the tasks that have something to say wait, and they hold no thread.

use std::sync::LazyLock;

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, Stdout, stdout},
    sync::Mutex,
};

/// Longer lines of output are shown in pieces.
const LONGEST_LINE: u64 = 16 * 1024;

pub(crate) async fn say(lines: &str) {
    static STDOUT: LazyLock<Mutex<Stdout>> = LazyLock::new(|| Mutex::new(stdout()));
    let mut stdout = STDOUT.lock().await;
    let _ = stdout.write_all(lines.as_bytes()).await;
    let _ = stdout.flush().await;
}

/// Shows each line of `output` under `label`, until it ends.
pub(crate) async fn show(label: String, output: Option<impl AsyncRead + Unpin>) {
    let Some(mut output) = output.map(BufReader::new) else { return };
    let (mut line, mut lines) = (Vec::new(), String::new());
    while let Ok(1..) = (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
        lines.extend([&label, " | ", String::from_utf8_lossy(&line).trim_end(), "\n"]);
        line.clear();
        if !output.buffer().contains(&b'\n') {
            say(&std::mem::take(&mut lines)).await;
        }
    }
}
