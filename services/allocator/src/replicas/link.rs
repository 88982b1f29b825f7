//! A follower's connection to the leader. It lasts as long as a request is on it, even after a hand-over.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use muster_cluster::Fitness;
use muster_desk::Event;
use parking_lot::Mutex;
use tokio::{
    io::AsyncRead,
    sync::{mpsc, oneshot, watch},
};

use super::{
    Own, Replicas,
    election::Member,
    messages::{Errand, Inbox, Message, SILENCE, Told, send_all},
};
use crate::{call::Question, outcome::Failure};

/// `None` once the connection is lost.
type Pending = Mutex<Option<HashMap<u64, oneshot::Sender<Result<Told, Failure>>>>>;

pub(super) struct Link {
    outbox: mpsc::UnboundedSender<Message>,
    pending: Arc<Pending>,
    last_id: AtomicU64,
    end: watch::Receiver<Option<End>>,
}

#[derive(Clone)]
pub(super) enum End {
    HandingOver,
    Lost(String),
}

impl Link {
    /// Returns once the leader has admitted this replica.
    pub async fn dial(
        replicas: Arc<Replicas>,
        leader: &Member,
        own: Arc<Own>,
    ) -> io::Result<Arc<Self>> {
        let (from, to) = tokio::io::split(own.key.dial(leader.address, &leader.key).await?);
        let mut inbox = Inbox::new(from);
        inbox.next(SILENCE).await?;
        let ((outbox, messages), (ender, end)) = (mpsc::unbounded_channel(), watch::channel(None));
        let pending = Arc::new(Mutex::new(Some(HashMap::default())));
        let link =
            Arc::new(Self { outbox, pending: pending.clone(), last_id: AtomicU64::new(0), end });
        for endings in Message::endings(&replicas.engine, |_| true) {
            link.tell(Message::Endings(endings));
        }
        tokio::spawn(async move {
            let may_lead =
                || !replicas.stopping.is_cancelled() && matches!((own.fitness)(), Fitness::Fresh);
            let ended = tokio::select! {
                ended = send_all(to, messages, may_lead) => ended,
                ended = listen(&replicas, inbox, &pending, &ender) => ended,
            };
            ender.send_replace(Some(End::Lost(
                ended.err().map(|why| why.to_string()).unwrap_or_default(),
            )));
            pending.lock().take();
        });
        Ok(link)
    }

    pub async fn ended(&self) -> End {
        let end = self.end.clone().wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.unwrap_or(End::Lost(String::new()))
    }

    pub fn tell(&self, message: Message) {
        let _ = self.outbox.send(message);
    }

    /// `None` if the connection was lost after it was sent. Dropping the future withdraws it.
    pub async fn ask(&self, errand: Errand, question: Question) -> Option<Result<Told, Failure>> {
        struct Present<'a>(&'a Link, u64);
        impl Drop for Present<'_> {
            fn drop(&mut self) {
                let Self(link, id) = self;
                if link.pending.lock().as_mut().and_then(|pending| pending.remove(id)).is_some() {
                    link.tell(Message::Cancel(*id));
                }
            }
        }

        let (id, (answerer, answer)) = (self.last_id.fetch_add(1, Relaxed), oneshot::channel());
        match &mut *self.pending.lock() {
            Some(pending) => pending.insert(id, answerer),
            None => return Some(Err(Failure::Elsewhere)),
        };
        let _present = Present(self, id);
        self.tell(Message::Ask(id, errand, question));
        answer.await.ok()
    }
}

async fn listen(
    replicas: &Replicas,
    mut inbox: Inbox<impl AsyncRead + Unpin>,
    pending: &Pending,
    ender: &watch::Sender<Option<End>>,
) -> io::Result<()> {
    loop {
        match inbox.next(SILENCE).await? {
            (Message::Answer(id, mut answer), size) => {
                if let Ok(told) = &mut answer {
                    replicas.share_with_cache(told, size);
                }
                let answerer = pending.lock().as_mut().and_then(|pending| pending.remove(&id));
                let _ = answerer.map(|answerer| answerer.send(answer));
            }
            (Message::Endings(endings), _) => replicas.engine.tell(Event::Endings(endings)),
            (Message::HandingOver, _) => _ = ender.send_replace(Some(End::HandingOver)),
            (Message::Leader(new), _) => replicas.note_leader(new),
            (Message::Beat { .. } | Message::Ask(..) | Message::Cancel(_), _) => {}
        }
    }
}
