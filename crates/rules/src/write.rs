//! One write that a rule asks for.

use std::sync::Arc;

use muster_model::{DRAINING, RECLAIMED, Server, State};

#[derive(Clone, Debug)]
pub struct RuleWrite {
    pub before: Arc<Server>,
    pub after: Arc<Server>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Retire,
    ReclaimEmpty,
    ReclaimOld,
    /// So many seats whose players never came, or left.
    FreeSeats(u32),
    TellOfDrain,
    CallOffDrain,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Done {
    Yes,
    /// The server or the rule had changed.
    No,
    /// The API server would not take it.
    Refused,
    Maybe,
}

impl RuleWrite {
    pub(crate) fn shut_down(server: &Arc<Server>, action: Action) -> Self {
        Self { before: server.clone(), after: Arc::new(shut_down(server, action)), action }
    }

    /// What to make of the server as it is now; `None` if the reason may have passed.
    pub fn applied_to(&self, latest: &Server) -> Option<Server> {
        if let Action::TellOfDrain | Action::CallOffDrain = self.action {
            let mut after = latest.clone();
            match self.after.meta.annotations.get(DRAINING) {
                Some(since) if latest.is(State::Allocated) => {
                    _ = after.meta.annotations.insert(DRAINING.into(), since.clone())
                }
                None if latest.is_allocatable() => _ = after.meta.annotations.remove(DRAINING),
                _ => return None,
            }
            return Some(after).filter(|after| after.meta.annotations != latest.meta.annotations);
        }
        if latest.meta.version == self.before.meta.version && latest.status == self.before.status {
            return Some(match self.action {
                Action::FreeSeats(_) => {
                    Server { status: self.after.status.clone(), ..latest.clone() }
                }
                action => shut_down(latest, action),
            });
        }
        // A busy hub is never as it was last seen, and its age does not depend on that.
        let began = latest.match_began();
        let is_same_match =
            latest.is(State::Allocated) && began.is_some() && began == self.before.match_began();
        (self.action == Action::ReclaimOld && is_same_match).then(|| shut_down(latest, self.action))
    }
}

fn shut_down(server: &Server, action: Action) -> Server {
    let mut after = server.clone();
    after.status.state = State::Shutdown;
    if action != Action::Retire {
        let why = if action == Action::ReclaimOld { "old" } else { "empty" };
        after.meta.annotations.insert(RECLAIMED.into(), why.into());
    }
    after
}
