//! Finds out what became of a write whose reply was lost.
//!
//! Reading at once would prove nothing, since the write may still land. So it is resent until it
//! succeeds or conflicts. After a conflict no copy of it can land any more, and the server's receipt
//! says whether one did.

use super::{
    Lanes,
    finish::Written,
    lane::{Batch, LaneState, Pending, SettleStep, Settling},
};
use crate::{
    Effect, Io, Reply, WriteError,
    limits::{BACKOFF, SETTLE_LIMIT},
    moment::Moment,
    next::Next,
};

enum Evidence {
    Ended(Written),
    CannotLand,
    TryAgain,
}

impl Lanes {
    pub(super) fn begin_settling(&mut self, batch: Batch, why: String, at: Moment) {
        let now = at.instant();
        self.next.push(Next::Effect(Effect::LostReply {
            server: batch.before.meta.full_name(),
            why: why.clone(),
        }));
        let settling = Settling {
            why,
            step: SettleStep::Resend,
            pending: Pending::Pause { until: now },
            backoff: BACKOFF,
            ends: now + SETTLE_LIMIT,
        };
        self.ask(batch, settling);
    }

    fn ask(&mut self, batch: Batch, settling: Settling) {
        let uid = batch.before.meta.uid.clone();
        let call = match settling.step {
            SettleStep::Resend => batch.write(),
            SettleStep::Read => Io::Read(batch.before.meta.full_name()),
        };
        let pending = Pending::Reply(self.call(&uid, call));
        self.set_state(&uid, LaneState::Settling(batch, Settling { pending, ..settling }));
    }

    pub(super) fn settle_reply(
        &mut self,
        batch: Batch,
        mut settling: Settling,
        reply: Reply,
        at: Moment,
    ) {
        match evidence(&batch, reply) {
            Evidence::Ended(result) => self.finish(batch, result, at),
            Evidence::CannotLand => {
                self.ask(batch, Settling { step: SettleStep::Read, ..settling })
            }
            Evidence::TryAgain => {
                let uid = batch.before.meta.uid.clone();
                let until = self.in_about(settling.backoff.fail(), at.instant());
                settling.pending = Pending::Pause { until };
                self.set_state(&uid, LaneState::Settling(batch, settling));
            }
        }
    }

    pub(super) fn settle_alarm(&mut self, batch: Batch, settling: Settling, at: Moment) {
        if at.instant() < settling.ends {
            return self.ask(batch, settling);
        }
        if let Pending::Reply(call) = settling.pending {
            self.calls.remove(&call);
        }
        let why = format!("the API server's reply was lost ({})", settling.why);
        self.finish(batch, Written::InDoubt(why), at);
    }
}

fn evidence(batch: &Batch, reply: Reply) -> Evidence {
    let in_doubt = |why: &str| Evidence::Ended(Written::InDoubt(why.to_owned()));
    match reply {
        Reply::Written(Ok(version)) => Evidence::Ended(Written::Committed(version)),
        Reply::Written(Err(WriteError::Conflict)) => Evidence::CannotLand,
        Reply::Read(Some(server)) if server.meta.uid == batch.before.meta.uid => {
            match server.receipts.landed(batch.receipt) {
                Some(true) => Evidence::Ended(Written::Found(server)),
                Some(false) if server.meta.version > batch.before.meta.version => {
                    Evidence::Ended(Written::Conflict)
                }
                Some(false) => Evidence::TryAgain,
                None => in_doubt("the write's receipt was crowded out"),
            }
        }
        Reply::Written(Err(WriteError::Gone)) | Reply::Read(_) => {
            in_doubt("the server was deleted before the write was confirmed")
        }
        _ => Evidence::TryAgain,
    }
}
