//! Finds the server whose process is at the other end of a connection. Only Linux can tell.

use std::{fs, iter::successors, path::PathBuf};

use muster_model::Uid;

use super::SERVER_UID;

/// The ports are those of the two ends of one connection on loopback.
pub(super) fn server_of(their_port: u16, our_port: u16) -> Option<Uid> {
    let socket = PathBuf::from(format!("socket:[{}]", inode(their_port, our_port)?));
    let processes = fs::read_dir("/proc").ok()?.flatten();
    let mut pids = processes.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let caller = pids.find(|pid| {
        let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|target| target == socket))
    })?;
    // A launcher may have started the game with no environment.
    successors(Some(caller), |pid| parent(*pid)).find_map(server_in_environment)
}

fn inode(their_port: u16, our_port: u16) -> Option<String> {
    let (local, remote) = (format!(":{their_port:04X}"), format!(":{our_port:04X}"));
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().find_map(|table| {
        fs::read_to_string(table).ok()?.lines().find_map(|line| {
            let columns = Vec::from_iter(line.split_whitespace());
            let [_, from, to, _, _, _, _, _, _, inode, ..] = columns[..] else { return None };
            let is_open = inode != "0";
            (is_open && from.ends_with(&local) && to.ends_with(&remote)).then(|| inode.to_owned())
        })
    })
}

fn parent(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}

fn server_in_environment(pid: u32) -> Option<Uid> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let environment = String::from_utf8_lossy(&environment);
    let mut variables = environment.split('\0').filter_map(|entry| entry.split_once('='));
    variables.find(|(name, _)| *name == SERVER_UID).map(|(_, uid)| uid.into())
}
