//! Where a server is written: one writer per lane, and each write exactly once.

use std::{pin::pin, sync::Arc, time::Duration};

use jiff::Timestamp;
use muster_cluster::{Error, Event, Kind, Servers};
use muster_model::Uid;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    desk::{Batch, Next, Ticket, Written},
    engine::Engine,
};

/// How long a write whose reply was lost is pursued before its callers get 504.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(25);
const LAST_BACKOFF: Duration = Duration::from_secs(1);
/// How often a lane that is waiting to write drops the requests that have left or expired.
const REVIEW_EVERY: Duration = Duration::from_millis(500);
/// A rival's turn is as long as the write just made, up to this.
const LONGEST_TURN: Duration = Duration::from_millis(30);
/// A server that nobody is waiting for is left to the watch this long, which costs no read.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// A read after a conflict is a shortcut, and must not eat the time for other servers.
const READ_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) async fn run(engine: Arc<Engine>, uid: Uid) {
    let mut backoff = FIRST_BACKOFF;
    'lane: while engine.desk(|desk| desk.keep_open(&uid)) {
        // The batch is formed only once it can be sent, so that it has all who came meanwhile and
        // none who left.
        let mut turn = pin!(engine.throttle.acquire());
        let permit = loop {
            match timeout(REVIEW_EVERY, &mut turn).await {
                Ok(permit) => break permit,
                Err(_) if engine.desk(|desk| desk.review(&uid)) => {}
                Err(_) => continue 'lane,
            }
        };
        let Some(mut batch) = engine.desk(|desk| desk.begin(&uid, Timestamp::now())) else {
            continue;
        };
        let started = Instant::now();
        let written = claim_and_write(&engine, &mut batch, &mut backoff).await;
        match engine.desk(|desk| desk.finish(batch, written)) {
            Next::Write => {}
            Next::GiveTurn => {
                drop(permit);
                sleep(started.elapsed().min(LONGEST_TURN)).await;
            }
            // With the permit kept, other lanes slow down too.
            Next::BackOff => pause(&mut backoff).await,
            Next::Hold { mut news, patience, server } => {
                drop(permit);
                let ends = Instant::now() + LONGEST_HOLD;
                while timeout(patience, &mut news).await.is_err() {
                    if Instant::now() >= ends || engine.peek(|desk| desk.is_awaited(&uid)) {
                        let read = timeout(READ_TIMEOUT, engine.servers.read(&server)).await;
                        engine.desk(|desk| desk.end_hold(&uid, read.ok().and_then(Result::ok)));
                        break;
                    }
                }
            }
        }
    }
}

async fn pause(backoff: &mut Duration) {
    sleep(backoff.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
    *backoff = (*backoff * 2).min(LAST_BACKOFF);
}

async fn claim_and_write(engine: &Engine, batch: &mut Batch, backoff: &mut Duration) -> Written {
    let Some(claims) = &engine.claims else { return write(engine, batch, backoff).await };
    if let Err(instead) = Box::pin(claims.claim(batch)).await {
        return instead;
    }
    let written = match batch.tickets().any(Ticket::is_abandoned) {
        true => Written::Withdrawn,
        false => write(engine, batch, backoff).await,
    };
    if matches!(
        written,
        Written::Withdrawn | Written::Busy(_) | Written::Refused(_) | Written::InDoubt(_)
    ) {
        Box::pin(claims.release(&batch.before)).await;
    }
    written
}

async fn write(engine: &Engine, batch: &Batch, backoff: &mut Duration) -> Written {
    let started = Instant::now();
    let written = match engine.servers.write(&batch.before, &batch.after).await {
        Ok(version) => Written::Committed(version),
        Err(Error::Conflict) => Written::Conflict,
        Err(Error::Gone) => Written::Gone,
        Err(error @ Error::Refused(_)) => Written::Refused(error.to_string()),
        Err(Error::Unknown(why)) => {
            tracing::warn!(server = %batch.before.meta.full_name(), why, "a write's reply was lost");
            engine.instruments.lost_replies.inc();
            let settled = timeout(SETTLE_TIMEOUT, Box::pin(settle(&*engine.servers, batch))).await;
            settled.unwrap_or_else(|_| {
                Written::InDoubt(format!("the API server's reply was lost ({why})"))
            })
        }
        Err(error) => {
            if let Error::Busy { retry_after: Some(asked), .. } = error {
                *backoff = asked.clamp(*backoff, LAST_BACKOFF);
            }
            Written::Busy(error.to_string())
        }
    };
    engine.instruments.wrote(batch, &written, started.elapsed());
    match &written {
        Written::Committed(_) | Written::Found(_) => record_events(engine, batch),
        Written::Refused(why) | Written::InDoubt(why) => {
            tracing::error!(server = %batch.before.meta.full_name(), why, "a write failed");
        }
        _ => {}
    }
    written
}

/// Finds out what became of a write. Reading at once would prove nothing, since the write may
/// still land. So it is resent until it succeeds or conflicts; after a conflict no copy of it can
/// land any more, and the receipt says whether one did.
async fn settle(servers: &dyn Servers, batch: &Batch) -> Written {
    let gone = || Written::InDoubt("the server was deleted before the write was confirmed".into());
    let mut backoff = FIRST_BACKOFF;
    loop {
        match servers.write(&batch.before, &batch.after).await {
            Ok(version) => return Written::Committed(version),
            Err(Error::Conflict) => break,
            Err(Error::Gone) => return gone(),
            Err(_) => pause(&mut backoff).await,
        }
    }
    loop {
        match servers.read(&batch.before.meta.full_name()).await {
            Ok(Some(server)) if server.meta.uid == batch.before.meta.uid => {
                match server.receipts.landed(batch.receipt) {
                    Some(true) => return Written::Found(Arc::new(server)),
                    Some(false) if server.meta.version > batch.before.meta.version => {
                        return Written::Conflict;
                    }
                    Some(false) => pause(&mut backoff).await,
                    None => return Written::InDoubt("the write's receipt was crowded out".into()),
                }
            }
            Ok(_) => return gone(),
            Err(_) => pause(&mut backoff).await,
        }
    }
}

fn record_events(engine: &Engine, batch: &Batch) {
    let record = |warning, reason, message| {
        let subject = batch.before.meta.clone();
        engine.servers.record(Event { kind: Kind::SERVER, subject, warning, reason, message });
    };
    for ticket in batch.tickets() {
        if engine.settings.allocation_events {
            record(false, "Allocated", "Allocated".to_owned());
        }
        if let Some((kind, key)) = ticket.request.actions.skipped(&batch.before).next() {
            let key = muster_model::Problem::quote(key);
            record(
                true,
                "ActionSkipped",
                format!("an allocation's action was skipped: there is no {kind} {key}"),
            );
        }
    }
}
