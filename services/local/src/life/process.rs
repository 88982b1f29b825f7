//! One child process, and all that it starts.

use std::{
    io,
    path::Path,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use tokio::{
    process::{Child, Command},
    task::JoinSet,
    time::{sleep, timeout},
};

use tokio_util::sync::CancellationToken;

use super::{
    Host,
    environment::Launch,
    lineage::Mark,
    signals::{self, Signal},
};
/// How long output is read after its process has ended. One that escaped may hold the pipes for good.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// How often descendants that are stopping are looked for.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// It has a process group of its own. However it ends, it must be cleared.
pub(super) struct Process {
    child: Child,
    group: u32,
    mark: Mark,
    host: Arc<Host>,
    output: JoinSet<()>,
    ended: CancellationToken,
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
        if let Some(guardian) = &host.guardian {
            guardian.tell(group, true);
        }
        let (label, mut output, ended) = (
            (launch.server.clone(), launch.label.clone()),
            JoinSet::new(),
            CancellationToken::new(),
        );
        output.spawn(host.terminal.clone().show(
            label.clone(),
            false,
            child.stdout.take(),
            ended.clone(),
        ));
        output.spawn(host.terminal.clone().show(
            label.clone(),
            true,
            child.stderr.take(),
            ended.clone(),
        ));
        Ok(Self { child, group, mark, host: host.clone(), output, ended })
    }

    pub async fn wait(&mut self) -> Result<ExitStatus, String> {
        self.child.wait().await.map_err(|error| error.to_string())
    }

    /// Asks it and its descendants to end, and waits for that no longer than `grace`. A start
    /// script dies of the signal at once, while the game that it started may need the time.
    pub async fn stop(&mut self, grace: Duration) {
        let descendants = async || self.host.lineage.find(self.group, self.mark).await;
        if !signals::to_group(self.group, Signal::Term) {
            return;
        }
        let all_ended = async {
            // Some programs take a second signal as an order to stop at once.
            for pid in descendants().await {
                if signals::group_of(pid) != Some(self.group) {
                    signals::to_process(pid, Signal::Term);
                }
            }
            let _ = self.child.wait().await;
            while !descendants().await.is_empty() {
                sleep(LOOK_EVERY).await;
            }
        };
        let _ = timeout(grace, all_ended).await;
    }

    /// Kills what is left of it and its descendants, and returns when they are gone.
    pub async fn clear(self) {
        let Self { mut child, group, mark, host, output, ended } = self;
        signals::to_group(group, Signal::Kill);
        let _ = child.start_kill();
        if let Some(guardian) = &host.guardian {
            guardian.tell(group, false);
        }
        host.lineage.kill(group, mark).await;
        ended.cancel();
        host.tasks.spawn(timeout(LAST_WORDS, output.join_all()));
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
