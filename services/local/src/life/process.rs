//! One child process, in a process group of its own so that its children end with it.

use std::{
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

use super::{environment::Launch, guardian::Guardian};
use crate::say;

/// Longer lines of output are shown in pieces.
const LONGEST_LINE: u64 = 16 * 1024;

/// Dropping it kills whatever is left of its group.
pub(super) struct Process<'a> {
    child: Child,
    group: u32,
    guardian: Option<&'a Guardian>,
}

impl<'a> Process<'a> {
    pub fn start(launch: &Launch, guardian: Option<&'a Guardian>) -> Result<Self, String> {
        let (program, arguments) = launch.words.split_first().ok_or("the command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(&launch.variables).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        command.process_group(0);
        let mut place = String::new();
        if let Some(folder) = &launch.folder {
            command.current_dir(folder);
            place = format!(" in {}", folder.display());
        }
        let mut child =
            command.spawn().map_err(|error| format!("cannot run {program:?}{place}: {error}"))?;
        let group = child.id().ok_or("the process has no id")?;
        guardian.inspect(|guardian| guardian.tell(group, true));
        tokio::spawn(show(launch.label.clone(), child.stdout.take()));
        tokio::spawn(show(launch.label.clone(), child.stderr.take()));
        Ok(Self { child, group, guardian })
    }

    pub async fn wait(&mut self) -> Result<ExitStatus, String> {
        self.child.wait().await.map_err(|error| error.to_string())
    }

    /// Asks it to end, and waits for that no longer than `grace`.
    pub async fn stop(&mut self, grace: Duration) {
        if signal(self.group, false) {
            let _ = timeout(grace, self.child.wait()).await;
        }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        signal(self.group, true);
        self.guardian.inspect(|guardian| guardian.tell(self.group, false));
    }
}

async fn show(label: String, output: Option<impl AsyncRead + Unpin>) {
    let Some(mut output) = output.map(BufReader::new) else { return };
    let mut line = Vec::new();
    while let Ok(1..) = (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
        say(format_args!("{label} | {}", String::from_utf8_lossy(&line).trim_end()));
        line.clear();
    }
}

/// Sends a group SIGTERM, or with `force`, SIGKILL. Returns whether it could.
#[cfg(unix)]
fn signal(group: u32, force: bool) -> bool {
    use rustix::process::{Pid, Signal, kill_process_group};
    let group = i32::try_from(group).ok().and_then(Pid::from_raw);
    group.is_some_and(|group| {
        kill_process_group(group, if force { Signal::KILL } else { Signal::TERM }).is_ok()
    })
}

/// Elsewhere there are no groups, and a child is killed when its handle is dropped.
#[cfg(not(unix))]
fn signal(_group: u32, _force: bool) -> bool {
    false
}
