//! One child process, and all that it starts.

use std::{
    io,
    path::Path,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::{
    Host,
    environment::Launch,
    lineage::Mark,
    signals::{self, Signal},
};
use crate::say;

/// Longer lines of output are shown in pieces.
const LONGEST_LINE: u64 = 16 * 1024;
/// How often descendants that are stopping are looked for.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// It has a process group of its own. Dropping it kills that, and its other descendants.
pub(super) struct Process {
    child: Child,
    group: u32,
    mark: Mark,
    host: Arc<Host>,
}

impl Process {
    pub fn start(launch: &Launch, host: &Arc<Host>) -> Result<Self, String> {
        let (program, arguments) = launch.words.split_first().ok_or("the command is empty")?;
        let (mark, variable) = host.lineage.mark();
        let mut command = Command::new(program);
        command.args(arguments).envs(&launch.variables).env(variable, mark.to_string());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        if let Some(folder) = &launch.folder {
            command.current_dir(folder);
        }
        let mut child = command
            .spawn()
            .map_err(|error| unrunnable(program, launch.folder.as_deref(), &error))?;
        let group = child.id().ok_or("the process has no id")?;
        host.guardian.as_ref().inspect(|guardian| guardian.tell(group, true));
        tokio::spawn(show(launch.label.clone(), child.stdout.take()));
        tokio::spawn(show(launch.label.clone(), child.stderr.take()));
        Ok(Self { child, group, mark, host: host.clone() })
    }

    pub async fn wait(&mut self) -> Result<ExitStatus, String> {
        self.child.wait().await.map_err(|error| error.to_string())
    }

    /// Asks it and its descendants to end, and waits for that no longer than `grace`. A start
    /// script dies of the signal at once, while the game that it started may need the time.
    pub async fn stop(&mut self, grace: Duration) {
        let descendants = async || self.host.lineage.find(self.mark).await;
        if !signals::to_group(self.group, Signal::Term) {
            return;
        }
        // Some programs take a second signal as an order to stop at once.
        for pid in descendants().await {
            if !signals::is_in_group(pid, self.group) {
                signals::to_process(pid, Signal::Term);
            }
        }
        let all_ended = async {
            let _ = self.child.wait().await;
            while !descendants().await.is_empty() {
                sleep(LOOK_EVERY).await;
            }
        };
        let _ = timeout(grace, all_ended).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        signals::to_group(self.group, Signal::Kill);
        self.host.guardian.as_ref().inspect(|guardian| guardian.tell(self.group, false));
        // In a task, so that a server whose game has died loses no time in saying so.
        let (host, mark) = (self.host.clone(), self.mark);
        self.host.tasks.spawn(async move { host.lineage.kill(mark).await });
    }
}

fn unrunnable(program: &str, folder: Option<&Path>, error: &io::Error) -> String {
    let place = folder.map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
    let is_there = folder.unwrap_or(Path::new("")).join(program).is_file();
    let hint = match (error.kind(), is_there, program.contains('/')) {
        (io::ErrorKind::NotFound, true, true) => {
            "; the file is there, so its interpreter is missing or its #! line ends in CRLF"
        }
        (io::ErrorKind::NotFound, true, false) => "; to run the file here, put ./ before its name",
        _ => "",
    };
    format!("cannot run {program:?}{place}: {error}{hint}")
}

async fn show(label: String, output: Option<impl AsyncRead + Unpin>) {
    let Some(mut output) = output.map(BufReader::new) else { return };
    let mut line = Vec::new();
    while let Ok(1..) = (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
        say(format!("{label} | {}", String::from_utf8_lossy(&line).trim_end())).await;
        line.clear();
    }
}
