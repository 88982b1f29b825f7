//! Makes sure that no game outlives muster, even after `kill -9`.
//!
//! A shell reads, from a pipe, which process groups are alive. The system closes that pipe however
//! muster ends, and the shell then kills them, and runs `muster sweep` for what left its group. It
//! is not a second `muster` from the start, which `pkill muster` would take too.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::Path,
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;

const SCRIPT: &str = r#"trap '' HUP INT TERM
while read -r line; do alive=$line; done
for group in $alive; do kill -s KILL -- "-$group"; done
exec "$0" sweep "$1""#;

pub(super) struct Guardian {
    shell: Child,
    alive: Mutex<BTreeSet<u32>>,
}

impl Guardian {
    pub fn start(own_program: &Path, run: u64) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        // Out of muster's own group, so that what is sent to that does not reach it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
            .args(["-c", SCRIPT])
            .arg(own_program)
            .arg(run.to_string())
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self { shell: command.spawn()?, alive: Mutex::default() })
    }

    pub fn tell(&self, group: u32, is_alive: bool) {
        let mut alive = self.alive.lock();
        if is_alive {
            alive.insert(group)
        } else {
            alive.remove(&group)
        };
        let line = Vec::from_iter(alive.iter().map(u32::to_string)).join(" ") + "\n";
        if let Some(mut pipe) = self.shell.stdin.as_ref() {
            let _ = pipe.write_all(line.as_bytes());
        }
    }
}
