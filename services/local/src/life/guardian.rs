//! Makes sure that no game outlives muster, even after `kill -9`.
//!
//! A small second process reads, from a pipe, which process groups are alive. The system closes
//! that pipe however muster ends, and the guardian then kills them.

use std::{
    collections::BTreeSet,
    env,
    io::{self, Write},
    process::{Child, Command, Stdio},
};

pub(super) struct Guardian(Child);

impl Guardian {
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        // Out of muster's own group, so that what is sent to that does not reach it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
            .arg("guard")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    /// `+` for a group that has started, and `-` for one that has ended.
    pub fn tell(&self, sign: char, group: u32) {
        if let Some(mut pipe) = self.0.stdin.as_ref() {
            let _ = pipe.write_all(format!("{sign}{group}\n").as_bytes());
        }
    }
}

/// The guardian's own program.
pub fn guard() {
    let mut groups = BTreeSet::new();
    for line in io::stdin().lines().map_while(Result::ok) {
        match line.split_at_checked(1).map(|(sign, group)| (sign, group.parse())) {
            Some(("+", Ok(group))) => groups.insert(group),
            Some(("-", Ok(group))) => groups.remove(&group),
            _ => false,
        };
    }
    groups.into_iter().for_each(kill);
}

/// Returns whether the group could be asked.
pub(super) fn terminate(group: u32) -> bool {
    signal(group, false)
}

pub(super) fn kill(group: u32) {
    signal(group, true);
}

#[cfg(unix)]
fn signal(group: u32, force: bool) -> bool {
    use rustix::process::{Pid, Signal, kill_process_group};
    // To the system, group 1 means every process.
    let group = i32::try_from(group).ok().filter(|group| *group > 1).and_then(Pid::from_raw);
    group.is_some_and(|group| {
        kill_process_group(group, if force { Signal::KILL } else { Signal::TERM }).is_ok()
    })
}

/// Elsewhere there are no groups, and a child is killed when its handle is dropped.
#[cfg(not(unix))]
fn signal(_group: u32, _force: bool) -> bool {
    false
}
