//! Signals to processes and their groups. Elsewhere than Unix there are none, and a child is killed
//! through its handle.

#[derive(Clone, Copy)]
pub(super) enum Signal {
    Term,
    Kill,
}

#[cfg(unix)]
pub(super) use unix::*;

#[cfg(unix)]
mod unix {
    use nix::{
        sys::signal,
        unistd::{Pid, getpgid},
    };

    use super::Signal;

    /// To the system, 0 would mean muster itself.
    fn pid(number: u32) -> Option<Pid> {
        number.try_into().ok().filter(|number| *number > 0).map(Pid::from_raw)
    }

    fn native(signal: Signal) -> signal::Signal {
        match signal {
            Signal::Term => signal::SIGTERM,
            Signal::Kill => signal::SIGKILL,
        }
    }

    /// Returns whether it could.
    pub fn to_group(group: u32, signal: Signal) -> bool {
        pid(group).is_some_and(|group| signal::killpg(group, native(signal)).is_ok())
    }

    pub fn to_process(number: u32, signal: Signal) {
        let _ = pid(number).map(|pid| signal::kill(pid, native(signal)));
    }

    /// It is 0 for a kernel thread, and for a group that lies outside muster's container.
    pub fn group_of(number: u32) -> Option<u32> {
        getpgid(Some(pid(number)?)).ok()?.as_raw().try_into().ok()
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

    pub fn group_of(_: u32) -> Option<u32> {
        None
    }
}
