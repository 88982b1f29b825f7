//! What the parts of the desk share: the time, what is left to do in this step, and the calls and
//! alarms that outlast it.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet, fast::RandomState};
use indexmap::IndexSet;
use muster_model::{KeyHash, KeyReceipt, Now, Server, Uid, Version};
use muster_selection::Budget;

use crate::{
    Answer, Config, Effect, Grant, Io, IoId, KeyNews, Order, Refusal, TicketId,
    limits::{CONTENTION_LIMIT, MOST_LOSSES, QUEUE_LIMIT, UNDO_LIMIT},
    ticket::{Purpose, Ticket},
};

pub(crate) struct Work {
    pub config: Config,
    pub now: Now,
    pub rng: fastrand::Rng,
    pub is_closed: bool,
    /// Whether any rule asks for acknowledgements.
    pub has_acknowledgements: bool,
    /// How much searching this step may still do.
    pub budget: Budget,
    pub news: VecDeque<News>,
    pub unplaced: VecDeque<Ticket>,
    /// The servers to offer to waiters.
    pub changed: IndexSet<Uid, RandomState>,
    pub effects: Vec<Effect>,
    /// Tickets whose callers have gone, and that could not be withdrawn at once.
    left: HashSet<TicketId>,
    calls: HashMap<IoId, Owner>,
    /// An entry only says when to look: its owner knows whether anything is still due.
    alarms: BTreeSet<(Instant, Owner)>,
    sequence: u64,
}

/// What one part tells another.
pub(crate) enum News {
    /// A ticket with this key has ended.
    Ended(KeyHash, TicketId),
    /// A call has shown the server, ahead of the watch.
    Foreseen(Arc<Server>),
    /// The server lists the key as released.
    Released(KeyReceipt, Arc<Server>),
    /// A ticket's write came between two versions, unless its server has been withdrawn since.
    Committed(Box<Ticket>, Answer, Option<(Version, Version)>),
    /// The server is the ticket's, and it may be told if its game need not be waited for.
    Granted(Box<Ticket>, Grant),
    /// A server's committed state has changed. It is sent only while `has_acknowledgements`.
    Changed(Uid),
    /// If the ticket is waiting for a server, it has a reason to look again.
    Wake(TicketId),
}

/// What a call or an alarm belongs to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner {
    Lane(Uid),
    Key(KeyHash),
    /// A read of the server that holds a key.
    KeyRead(KeyHash, Uid),
    Acknowledgement(TicketId),
    Lookup(TicketId),
}

impl Work {
    pub fn new(config: Config, now: Now) -> Self {
        Self {
            config,
            now,
            rng: fastrand::Rng::with_seed(config.replica),
            is_closed: false,
            has_acknowledgements: false,
            budget: Budget::none(),
            news: VecDeque::new(),
            unplaced: VecDeque::new(),
            changed: IndexSet::default(),
            effects: Vec::new(),
            left: HashSet::default(),
            calls: HashMap::default(),
            alarms: BTreeSet::new(),
            sequence: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.left.is_empty() && self.calls.is_empty()
    }

    /// A little later than `pause`, so that those who failed together do not all try again at once.
    pub fn in_about(&mut self, pause: Duration) -> Instant {
        self.now.instant + pause.mul_f64(1.0 + self.rng.f64() / 4.0)
    }

    pub fn next_number(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    pub fn ticket(&mut self, id: TicketId, purpose: Purpose, order: Order) -> Ticket {
        let (arrival, draw) = (self.next_number(), self.rng.u64(..));
        Ticket { purpose, ..Ticket::new(id, order, arrival, draw, self.now.instant) }
    }

    /// A ticket that has no caller.
    pub fn own_ticket(&mut self, purpose: Purpose) -> Ticket {
        self.ticket(TicketId(u64::MAX - self.sequence), purpose, Order::default())
    }

    pub fn leave(&mut self, id: TicketId) {
        self.left.insert(id);
    }

    pub fn has_left(&self, ticket: &Ticket) -> bool {
        self.left.contains(&ticket.id)
    }

    /// Why a ticket is not worth another try, if it is not.
    pub fn expiry(&self, ticket: &Ticket) -> Option<Refusal> {
        let age = ticket.age(self.now.instant);
        if self.has_left(ticket) {
            Some(Refusal::NoServer)
        } else if ticket.is_undo() {
            (age > UNDO_LIMIT).then_some(Refusal::NoServer)
        } else if ticket.losses >= MOST_LOSSES && age > CONTENTION_LIMIT {
            Some(Refusal::Contention("other writers kept changing the chosen servers"))
        } else if age > QUEUE_LIMIT {
            Some(Refusal::Unavailable("overloaded: the API server is too far behind".into()))
        } else {
            None
        }
    }

    /// Gives the ticket back, or refuses it.
    pub fn unless_expired(&mut self, ticket: Ticket) -> Option<Ticket> {
        let Some(refusal) = self.expiry(&ticket) else { return Some(ticket) };
        self.refuse(ticket, refusal);
        None
    }

    pub fn refuse(&mut self, ticket: Ticket, refusal: Refusal) {
        self.conclude(ticket, Err(refusal));
    }

    pub fn grant(&mut self, ticket: Ticket, grant: Grant) {
        if self.has_acknowledgements || ticket.stand_in_key.is_some() {
            self.news.push_back(News::Granted(Box::new(ticket), grant));
        } else {
            self.conclude(ticket, Ok(Answer::Granted(grant)));
        }
    }

    pub fn note_change(&mut self, server: &Uid) {
        self.news.extend(self.has_acknowledgements.then(|| News::Changed(server.clone())));
    }

    /// The end of every ticket.
    pub fn conclude(&mut self, ticket: Ticket, answer: Result<Answer, Refusal>) {
        if !self.left.remove(&ticket.id) && ticket.has_caller() {
            self.effects.push(Effect::Answer(ticket.id, answer));
        }
        self.news.extend(ticket.key_hash().map(|key| News::Ended(key, ticket.id)));
    }

    pub fn announce(&mut self, news: KeyNews) {
        if self.config.claims {
            self.effects.push(Effect::Announce(news));
        }
    }

    pub fn call(&mut self, owner: Owner, call: Io) -> IoId {
        let id = IoId(self.next_number());
        self.calls.insert(id, owner);
        self.effects.push(Effect::Io(id, call));
        id
    }

    /// After this, a reply to the call is for nobody.
    pub fn end_call(&mut self, call: IoId) -> Option<Owner> {
        self.calls.remove(&call)
    }

    pub fn set_alarm(&mut self, at: Instant, owner: Owner) {
        self.alarms.insert((at, owner));
    }

    pub fn clear_alarm(&mut self, at: Instant, owner: Owner) {
        self.alarms.remove(&(at, owner));
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.alarms.first().map(|(at, _)| *at)
    }

    pub fn take_due_alarm(&mut self) -> Option<Owner> {
        self.next_alarm().filter(|at| *at <= self.now.instant)?;
        self.alarms.pop_first().map(|(_, owner)| owner)
    }
}
