//! Finds out what became of a write whose reply was lost.
//!
//! Reading at once would prove nothing, since the write may still land. So it is resent until it
//! succeeds or conflicts. After a conflict no copy of it can land any more, and the server's receipt
//! says whether one did.

use super::{
    Lanes,
    finish::Ending,
    lane::{Batch, LaneState, Pending, SettleStep, Settling},
};
use crate::{
    Effect, Io, Reply, WriteError,
    limits::{BACKOFF, SETTLE_LIMIT},
    work::{Owner, Work},
};

enum Evidence {
    Ended(Ending),
    CannotLand,
    TryAgain,
}

impl Lanes {
    pub(super) fn begin_settling(&mut self, batch: Batch, why: String, work: &mut Work) {
        let now = work.now.instant;
        work.effects
            .push(Effect::LostReply { server: batch.before.meta.full_name(), why: why.clone() });
        let settling = Settling {
            why,
            step: SettleStep::Resend,
            pending: Pending::Pause { until: now },
            backoff: BACKOFF,
            ends: now + SETTLE_LIMIT,
        };
        self.ask(batch, settling, work);
    }

    fn ask(&mut self, batch: Batch, settling: Settling, work: &mut Work) {
        let uid = batch.before.meta.uid.clone();
        let call = match settling.step {
            SettleStep::Resend => batch.write(),
            SettleStep::Read => Io::Read(batch.before.meta.full_name()),
        };
        let pending = Pending::Reply(work.call(Owner::Lane(uid.clone()), call));
        self.set_state(&uid, LaneState::Settling(batch, Settling { pending, ..settling }), work);
    }

    pub(super) fn settle_reply(
        &mut self,
        batch: Batch,
        mut settling: Settling,
        reply: Reply,
        work: &mut Work,
    ) {
        match evidence(&batch, reply) {
            Evidence::Ended(ending) => self.finish(batch, ending, work),
            Evidence::CannotLand => {
                self.ask(batch, Settling { step: SettleStep::Read, ..settling }, work)
            }
            Evidence::TryAgain => {
                let uid = batch.before.meta.uid.clone();
                let until = work.in_about(settling.backoff.fail());
                settling.pending = Pending::Pause { until };
                self.set_state(&uid, LaneState::Settling(batch, settling), work);
            }
        }
    }

    pub(super) fn settle_alarm(&mut self, batch: Batch, settling: Settling, work: &mut Work) {
        if work.now.instant < settling.ends {
            return self.ask(batch, settling, work);
        }
        if let Pending::Reply(call) = settling.pending {
            work.end_call(call);
        }
        let why = format!("the API server's reply was lost ({})", settling.why);
        self.finish(batch, Ending::InDoubt(why), work);
    }
}

fn evidence(batch: &Batch, reply: Reply) -> Evidence {
    let in_doubt = |why: &str| Evidence::Ended(Ending::InDoubt(why.to_owned()));
    match reply {
        Reply::Written(Ok(version)) => Evidence::Ended(Ending::Committed(version)),
        Reply::Written(Err(WriteError::Conflict)) => Evidence::CannotLand,
        Reply::Read(Some(server)) if server.meta.uid == batch.before.meta.uid => {
            match server.receipts.landed(batch.receipt) {
                Some(true) => Evidence::Ended(Ending::Found(server)),
                Some(false) if server.meta.version > batch.before.meta.version => {
                    Evidence::Ended(Ending::Conflict)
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
