//! Runs the desk: holds it behind the one lock, tells it the time, and carries out its effects.

use std::{future, sync::Arc, time::Instant};

use foldhash::HashMap;
use muster_desk::{Answer, Config, Desk, Effect, Event, Grant, Order, Refusal, Release, TicketId};
use muster_model::Now;
use muster_selection::{Budget, Index};
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::{Notify, oneshot},
    task::yield_now,
    time::sleep_until,
};
use tokio_util::sync::CancellationToken;

use super::outside::Outside;

type Caller = oneshot::Sender<Result<Answer, Refusal>>;

pub(super) struct Driver {
    shared: Mutex<Shared>,
    outside: Outside,
    /// Rung when the desk wants its next tick sooner than `alarm`.
    sooner: Notify,
    /// Cancelled once the desk has been closed, and has nothing left to do.
    drained: CancellationToken,
    pub demand_changed: Notify,
}

struct Shared {
    desk: Desk,
    callers: HashMap<TicketId, Caller>,
    last_ticket: TicketId,
    /// When the clock task will next look.
    alarm: Option<Instant>,
    is_closed: bool,
}

impl Driver {
    pub fn start(config: Config, outside: Outside) -> Arc<Self> {
        let driver = Arc::new(Self {
            shared: Mutex::new(Shared {
                desk: Desk::new(config, Now::read()),
                callers: HashMap::default(),
                last_ticket: TicketId::default(),
                alarm: None,
                is_closed: false,
            }),
            outside,
            sooner: Notify::new(),
            drained: CancellationToken::new(),
            demand_changed: Notify::new(),
        });
        tokio::spawn(driver.clone().keep_time());
        driver
    }

    pub fn peek<R>(&self, look: impl FnOnce(&Desk) -> R) -> R {
        look(&self.shared.lock().desk)
    }

    pub fn browse<R>(&self, look: impl FnOnce(&mut Index, &mut Budget) -> R) -> R {
        self.shared.lock().desk.browse(look)
    }

    pub fn tell(self: &Arc<Self>, event: Event) {
        self.step(self.shared.lock(), event);
    }

    pub async fn order(self: &Arc<Self>, order: Order) -> Result<Grant, Refusal> {
        let answer = self.submit(|ticket| Event::Order(ticket, order)).await?;
        if let Answer::Granted(grant) = answer { Ok(grant) } else { Err(lost()) }
    }

    pub async fn release(self: &Arc<Self>, order: Order) -> Result<Release, Refusal> {
        let answer = self.submit(|ticket| Event::Release(ticket, order)).await?;
        if let Answer::Released(release) = answer { Ok(release) } else { Err(lost()) }
    }

    /// Dropping the future tells the desk that the caller has left.
    pub async fn submit(
        self: &Arc<Self>,
        ask: impl FnOnce(TicketId) -> Event,
    ) -> Result<Answer, Refusal> {
        struct Present<'a> {
            driver: &'a Arc<Driver>,
            ticket: Option<TicketId>,
        }
        impl Drop for Present<'_> {
            fn drop(&mut self) {
                if let Some(ticket) = self.ticket {
                    self.driver.leave(ticket);
                }
            }
        }

        let (caller, answer) = oneshot::channel();
        let mut present = Present { driver: self, ticket: Some(self.enter(ask, caller)) };
        let answer = answer.await;
        present.ticket = None;
        answer.unwrap_or_else(|_| Err(lost()))
    }

    /// Releases the waiters, and returns when the writes under way have ended.
    pub async fn close(self: &Arc<Self>) {
        self.shared.lock().is_closed = true;
        self.tell(Event::Close);
        self.drained.cancelled().await;
    }

    fn enter(self: &Arc<Self>, ask: impl FnOnce(TicketId) -> Event, caller: Caller) -> TicketId {
        let mut shared = self.shared.lock();
        shared.last_ticket.0 += 1;
        let ticket = shared.last_ticket;
        shared.callers.insert(ticket, caller);
        self.step(shared, ask(ticket));
        ticket
    }

    fn leave(self: &Arc<Self>, ticket: TicketId) {
        let mut shared = self.shared.lock();
        if shared.callers.remove(&ticket).is_some() {
            self.step(shared, Event::Left(ticket));
        }
    }

    /// The effects are carried out after the lock is let go.
    fn step(self: &Arc<Self>, mut shared: MutexGuard<Shared>, event: Event) {
        let effects = shared.desk.step(event, Now::read());
        let answered = effects.iter().filter_map(|effect| match effect {
            Effect::Answer(ticket, _) => Some(shared.callers.remove(ticket)),
            _ => None,
        });
        let mut callers = Vec::from_iter(answered).into_iter();
        if let Some(due) = shared.desk.next_tick()
            && shared.alarm.is_none_or(|alarm| due < alarm)
        {
            shared.alarm = Some(due);
            self.sooner.notify_one();
        }
        let is_drained = shared.is_closed && shared.desk.is_idle();
        drop(shared);

        for effect in effects {
            match effect {
                Effect::Answer(_, answer) => {
                    let _ = callers.next().flatten().map(|caller| caller.send(answer));
                }
                Effect::Io(id, call) => {
                    let driver = self.clone();
                    tokio::spawn(async move {
                        driver.tell(Event::Reply(id, driver.outside.call(call).await));
                    });
                }
                Effect::Wrote(report) => self.outside.report(&report),
                Effect::LostReply { server, why } => self.outside.report_lost_reply(&server, &why),
                Effect::Stage(stage) => self.outside.report_stage(*stage),
                Effect::Acknowledged { server, outcome, took } => {
                    self.outside.report_acknowledgement(&server, outcome, took)
                }
                Effect::WaitersChanged => self.demand_changed.notify_one(),
            }
        }
        if is_drained {
            self.drained.cancel();
        }
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            match self.set_alarm() {
                Some(due) if due <= Instant::now() => {
                    self.tell(Event::Tick);
                    // A long search asks for one tick after another. Others get their turn here.
                    yield_now().await;
                }
                alarm => {
                    let rings = async {
                        match alarm {
                            Some(due) => sleep_until(due.into()).await,
                            None => future::pending().await,
                        }
                    };
                    tokio::select! { () = rings => {}, () = self.sooner.notified() => {} }
                }
            }
        }
    }

    fn set_alarm(&self) -> Option<Instant> {
        let mut shared = self.shared.lock();
        shared.alarm = shared.desk.next_tick();
        shared.alarm
    }
}

fn lost() -> Refusal {
    Refusal::InDoubt("its answer was lost".into())
}
