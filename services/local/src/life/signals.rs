//! Signals to processes and their groups. Elsewhere than Unix there are none, and a child is killed
//! when its handle is dropped.

#[derive(Clone, Copy)]
pub(super) enum Signal {
    Term,
    Kill,
}

#[cfg(unix)]
pub(super) use unix::*;

#[cfg(unix)]
mod unix {
    use rustix::process::{self, Pid};

    use super::Signal;

    fn pid(number: u32) -> Option<Pid> {
        Pid::from_raw(number.try_into().ok()?)
    }

    fn native(signal: Signal) -> process::Signal {
        match signal {
            Signal::Term => process::Signal::TERM,
            Signal::Kill => process::Signal::KILL,
        }
    }

    /// Returns whether it could.
    pub fn to_group(group: u32, signal: Signal) -> bool {
        pid(group).is_some_and(|group| process::kill_process_group(group, native(signal)).is_ok())
    }

    pub fn to_process(number: u32, signal: Signal) {
        let _ = pid(number).map(|pid| process::kill_process(pid, native(signal)));
    }

    pub fn is_in_group(number: u32, group: u32) -> bool {
        process::getpgid(pid(number)).ok() == pid(group)
    }
}

#[cfg(not(unix))]
pub(super) use elsewhere::*;

#[cfg(not(unix))]
mod elsewhere {
    pub fn to_group(_: u32, _: super::Signal) -> bool {
        false
    }

    pub fn to_process(_: u32, _: super::Signal) {}

    pub fn is_in_group(_: u32, _: u32) -> bool {
        false
    }
}
