//! The leader's side: it admits the replicas that the Lease lists, and answers what they pass on.

use std::{io, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::{
    StreamExt,
    future::{AbortHandle, abortable},
    stream::FuturesUnordered,
};
use muster_desk::Event;
use parking_lot::Mutex;
use tokio::{
    io::AsyncRead,
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc},
    time::{sleep, timeout},
};

use super::{
    Own, Replicas, Role,
    messages::{Errand, Inbox, Message, SILENCE, Told, send_all},
};
use crate::{call::Question, outcome::Failure};

/// Anyone may connect, so only this many may be unproven at once.
const MOST_HANDSHAKES: usize = 256;
/// A follower that has stalled comes back and finds its requests still in line, for this long.
const FOLLOWERS_SILENCE: Duration = Duration::from_secs(5);
/// The bytes that passed requests may hold. The last quarter is for those that do not wait.
const ROOM_BYTES: usize = 96 << 20;
static ROOM: Semaphore = Semaphore::const_new(ROOM_BYTES);
const BYTES_PER_REQUEST: usize = 2 << 10;

/// By the fingerprint of each one's key.
#[derive(Default)]
pub(super) struct Followers(Mutex<HashMap<String, Follower>>);

struct Follower {
    outbox: mpsc::UnboundedSender<Message>,
    may_lead: bool,
}

impl Followers {
    pub fn has(&self, key: &str) -> bool {
        self.0.lock().contains_key(key)
    }

    pub fn may_lead(&self, key: &str) -> bool {
        self.0.lock().get(key).is_some_and(|follower| follower.may_lead)
    }

    pub fn tell_all(&self, message: impl Fn() -> Message) {
        self.0.lock().values().for_each(|follower| _ = follower.outbox.send(message()));
    }
}

impl Replicas {
    pub(super) async fn accept(self: Arc<Self>, listener: TcpListener, own: Arc<Own>) {
        let handshakes = Arc::new(Semaphore::new(MOST_HANDSHAKES));
        while let Ok(handshake) = handshakes.clone().acquire_owned().await {
            let Ok((tcp, from)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (replicas, own) = (self.clone(), own.clone());
            self.errands.spawn(async move {
                if let Err(error) = replicas.serve(tcp, &own, handshake).await {
                    tracing::debug!(%from, %error, "a connection to the replicas' port ended");
                }
            });
        }
    }

    /// A replica that has just listed itself, or has heard of a hand-over first, is waited for.
    async fn admits(&self, key: &str) -> bool {
        let (mut holders, mut roles) = (self.holder.subscribe(), self.role.subscribe());
        let is_listed = |holder: &super::Holder| holder.members.iter().any(|one| one.key == key);
        if !is_listed(&holders.borrow()) {
            self.read_lease.notify_one();
        }
        holders.wait_for(is_listed).await.is_ok()
            && roles.wait_for(|role| matches!(role, Role::Leading)).await.is_ok()
    }

    async fn serve(&self, tcp: TcpStream, own: &Own, handshake: impl Send) -> io::Result<()> {
        let (stream, key) =
            timeout(SILENCE, own.key.accept(tcp, async |key| self.admits(key).await)).await??;
        drop(handshake);
        let ((from, to), (outbox, messages)) =
            (tokio::io::split(stream), mpsc::unbounded_channel());
        self.followers
            .0
            .lock()
            .insert(key.clone(), Follower { outbox: outbox.clone(), may_lead: false });
        // The first message tells the follower that it is admitted.
        let _ = outbox.send(Message::Beat { may_lead: false });
        for endings in Message::endings(&self.engine, |_| true) {
            let _ = outbox.send(Message::Endings(endings));
        }
        let answering = async move {
            let ended = self.answer_all(Inbox::new(from), &outbox, &key).await;
            self.followers.0.lock().retain(|_, follower| !follower.outbox.same_channel(&outbox));
            ended
        };
        // A failed write is followed by a failed read, which tidies up.
        let mut sending = std::pin::pin!(send_all(to, messages, || false));
        let mut answering = Box::pin(answering);
        tokio::select! {
            _ = &mut sending => answering.await,
            ended = &mut answering => {
                drop(answering);
                timeout(SILENCE, sending).await?.and(ended)
            }
        }
    }

    /// Ends when the follower goes, or when this allocator has closed and owes it nothing.
    async fn answer_all(
        &self,
        mut inbox: Inbox<impl AsyncRead + Unpin>,
        outbox: &mpsc::UnboundedSender<Message>,
        key: &str,
    ) -> io::Result<()> {
        let (mut answers, mut open) =
            (FuturesUnordered::new(), HashMap::<u64, AbortHandle>::default());
        loop {
            tokio::select! {
                biased;
                Some(answered) = answers.next() => if let Ok((id, answer)) = answered {
                    open.remove(&id);
                    let _ = outbox.send(Message::Answer(id, answer));
                },
                heard = inbox.next(FOLLOWERS_SILENCE) => match heard? {
                    (Message::Ask(id, errand, question), size) => {
                        let (answer, handle) = abortable(async move { (id, self.answer(errand, question, size).await) });
                        answers.push(answer);
                        open.insert(id, handle);
                    }
                    (Message::Cancel(id), _) => _ = open.remove(&id).map(|answer| answer.abort()),
                    (Message::Beat { may_lead }, _) => {
                        self.followers.0.lock().entry(key.into()).and_modify(|one| one.may_lead = may_lead);
                    }
                    (Message::Endings(endings), _) => self.engine.tell(Event::Endings(endings)),
                    (Message::Leader(new), _) => self.note_leader(new),
                    (Message::Answer(..) | Message::HandingOver, _) => {}
                },
                () = self.closed.cancelled(), if open.is_empty() => {
                    let _ = outbox.send(Message::HandingOver);
                    return Ok(());
                }
            }
        }
    }

    async fn answer(
        &self,
        errand: Errand,
        question: Question,
        size: usize,
    ) -> Result<Told, Failure> {
        let order = &question.order;
        if !self.is_leading() {
            return Err(Failure::Elsewhere);
        }
        self.engine.check_served(&order.request.namespace)?;
        let room = ROOM.try_acquire_many((size + BYTES_PER_REQUEST) as u32).ok();
        let _room = room
            .filter(|_| order.wait_until.is_none() || ROOM.available_permits() > ROOM_BYTES / 4)
            .ok_or_else(|| {
                Failure::Unavailable("overloaded: the leader holds too many requests".into())
            })?;
        if errand != Errand::Allocate || order.key.is_some() || !self.engine.is_worth_waiting(order)
        {
            return self.decide(errand, &question).await;
        }
        let mut at_once = question;
        at_once.order.wait_until = None;
        Ok(self.engine.try_allocate(&at_once).await?.map_or(Told::NeedsKey, Told::Granted))
    }
}
