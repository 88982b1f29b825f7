//! Child processes that end with their test.

use std::{
    env, fs,
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::eventually;

/// One of muster's programs as built beside this test, or else a tool on `PATH`.
pub fn program(name: &str) -> Command {
    let built = env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let mut folders: Vec<PathBuf> = vec![built];
    if !name.starts_with("muster") {
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        folders.push(crate::root().join(".tools/bin"));
    }
    let path = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    Command::new(
        path.unwrap_or_else(|| panic!("{name} is missing: tests/run builds or installs it")),
    )
}

/// A port below the range that the system hands out, so that no connection takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let ports =
        std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed) + std::process::id() * 997 % 20_000);
    let mut ports = ports.map(|n| (10_000 + n % 20_000) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a command to its end, without holding up the test's own servers.
pub async fn run(command: &mut Command) -> Ran {
    let child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        let child =
            command.stdin(Stdio::piped()).stdout(output()).stderr(output()).spawn().unwrap();
        Self { child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the process to exit", async || self.child.try_wait().unwrap()).await
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// The processor time that it has used, on Linux.
    pub fn processor_seconds(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        user_and_system.map(|hundredths| hundredths.parse::<f64>().unwrap() / 100.0).sum()
    }

    /// The most memory that it has held, on Linux.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
    }

    /// Kills this process and deletes `folder` when the test program ends, however it ends. This is
    /// for what lives in a static, which is never dropped.
    pub(crate) fn undertaker(&self, folder: &std::path::Path) -> Child {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"trap '' INT; read -r _; kill -9 "$0"; sleep 1; rm -rf "$1" "$2""#]);
        shell.arg(self.id().to_string()).arg(folder).arg(self.log.path());
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "-- the end of a process's log:\n{}",
                lines[lines.len().saturating_sub(15)..].join("\n")
            );
        }
    }
}
