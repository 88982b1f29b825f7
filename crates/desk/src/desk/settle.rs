//! Finds out what became of a write whose reply was lost.
//!
//! Reading at once would prove nothing, since the write may still land. So it is resent until it
//! succeeds or conflicts. After a conflict no copy of it can land any more, and the server's receipt
//! says whether one did.

use super::{Desk, Owner, finish::Ending, write::write_of};
use crate::{
    Call, Effect, Reply, WriteError,
    lane::{Backoff, Batch, LaneState, Pending, SettleStep, Settling},
    limits::SETTLE_LIMIT,
};

enum Finding {
    Ended(Ending),
    CannotLand,
    TryAgain,
}

impl Desk {
    pub(super) fn begin_settling(&mut self, batch: Batch, why: String) {
        let now = self.now.instant;
        self.effects
            .push(Effect::LostReply { server: batch.before.meta.full_name(), why: why.clone() });
        let settling = Settling {
            why,
            step: SettleStep::Resend,
            pending: Pending::Pause { until: now },
            backoff: Backoff::new(),
            ends: now + SETTLE_LIMIT,
        };
        self.ask(batch, settling);
    }

    fn ask(&mut self, batch: Batch, settling: Settling) {
        let uid = batch.before.meta.uid.clone();
        let call = match settling.step {
            SettleStep::Resend => write_of(&batch),
            SettleStep::Read => Call::Read(batch.before.meta.full_name()),
        };
        let pending = Pending::Reply(self.call(Owner::Lane(uid.clone()), call));
        self.set_state(&uid, LaneState::Settling(batch, Settling { pending, ..settling }));
    }

    pub(super) fn settle_reply(&mut self, batch: Batch, mut settling: Settling, reply: Reply) {
        match finding(&batch, reply) {
            Finding::Ended(ending) => self.finish(batch, ending),
            Finding::CannotLand => self.ask(batch, Settling { step: SettleStep::Read, ..settling }),
            Finding::TryAgain => {
                let uid = batch.before.meta.uid.clone();
                let until = self.now.instant + settling.backoff.next(None, &mut self.rng);
                settling.pending = Pending::Pause { until };
                self.set_state(&uid, LaneState::Settling(batch, settling));
            }
        }
    }

    pub(super) fn settle_alarm(&mut self, batch: Batch, settling: Settling) {
        if self.now.instant < settling.ends {
            return self.ask(batch, settling);
        }
        if let Pending::Reply(call) = settling.pending {
            self.calls.remove(&call);
        }
        let why = format!("the API server's reply was lost ({})", settling.why);
        self.finish(batch, Ending::InDoubt(why));
    }
}

fn finding(batch: &Batch, reply: Reply) -> Finding {
    let in_doubt = |why: &str| Finding::Ended(Ending::InDoubt(why.to_owned()));
    match reply {
        Reply::Written(Ok(version)) => Finding::Ended(Ending::Committed(version)),
        Reply::Written(Err(WriteError::Conflict)) => Finding::CannotLand,
        Reply::Read(Some(server)) if server.meta.uid == batch.before.meta.uid => {
            match server.receipts.landed(batch.receipt) {
                Some(true) => Finding::Ended(Ending::Found(server)),
                Some(false) if server.meta.version > batch.before.meta.version => {
                    Finding::Ended(Ending::Conflict)
                }
                Some(false) => Finding::TryAgain,
                None => in_doubt("the write's receipt was crowded out"),
            }
        }
        Reply::Written(Err(WriteError::Gone)) | Reply::Read(_) => {
            in_doubt("the server was deleted before the write was confirmed")
        }
        _ => Finding::TryAgain,
    }
}
