//! What a part says is to happen next, and the order in which the desk sees to it.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use muster_model::{KeyReceipt, Server, Text, Uid, Version};

use crate::{Answer, Effect, Grant, Refusal, TicketId, ticket::Ticket};

pub(crate) enum Next {
    /// The ticket starts from the top: its key is checked, and it picks a server.
    Pick(Ticket),
    /// The server may now fit a ticket that waits.
    Offer(Uid),
    Effect(Effect),
    News(News),
}

/// It is passed on before any ticket picks.
pub(crate) enum News {
    /// The end of every ticket.
    Ended(Ticket, Result<Answer, Refusal>),
    /// A keyed ticket's write came between two versions, unless its server has been withdrawn since.
    Committed(Ticket, Answer, Option<(Version, Version)>),
    /// The server is the ticket's, and it may be told if its game need not be waited for.
    Granted(Ticket, Grant),
    /// A call has shown the server, ahead of the watch.
    Foreseen(Arc<Server>),
    /// The server lists the key as released.
    Released(KeyReceipt, Arc<Server>),
    /// A server's committed state has changed, from this. It is sent only while a rule asks for
    /// acknowledgements.
    Changed(Uid, Option<Arc<Server>>),
    /// Games on these have lately failed to acknowledge.
    SilentNodes(BTreeSet<Text>),
    /// If the ticket is waiting, it has a reason to look again.
    Wake(TicketId),
}

impl Next {
    pub fn answer(ticket: Ticket, answer: Answer) -> Self {
        Self::News(News::Ended(ticket, Ok(answer)))
    }

    pub fn refuse(ticket: Ticket, refusal: Refusal) -> Self {
        Self::News(News::Ended(ticket, Err(refusal)))
    }

    pub fn grant(ticket: Ticket, grant: Grant) -> Self {
        Self::News(News::Granted(ticket, grant))
    }
}

/// What is left to do in one step.
#[derive(Default)]
pub(crate) struct Agenda {
    news: VecDeque<News>,
    picks: VecDeque<Ticket>,
    offers: IndexSet<Uid, RandomState>,
    effects: Vec<Effect>,
}

impl Agenda {
    pub fn add(&mut self, next: Next) {
        match next {
            Next::Pick(ticket) => {
                let position = self.position_for(&ticket);
                self.picks.insert(position, ticket);
            }
            Next::Offer(server) => _ = self.offers.insert(server),
            Next::Effect(Effect::WaitersChanged)
                if matches!(self.effects.last(), Some(Effect::WaitersChanged)) => {}
            Next::Effect(effect) => self.effects.push(effect),
            Next::News(news) => self.news.push_back(news),
        }
    }

    /// One that was held up behind its key still goes before lower priorities. Take-backs keep their order.
    fn position_for(&self, ticket: &Ticket) -> usize {
        let mut position = self.picks.len();
        for (n, other) in self.picks.iter().enumerate().rev().take_while(|_| ticket.allocates()) {
            if other.allocates() && other.request().priority >= ticket.request().priority {
                break;
            } else if other.allocates() {
                position = n;
            }
        }
        position
    }

    pub fn add_all(&mut self, all: impl IntoIterator<Item = Next>) {
        all.into_iter().for_each(|next| self.add(next));
    }

    pub fn take_news(&mut self) -> Option<News> {
        self.news.pop_front()
    }

    pub fn take_pick(&mut self) -> Option<Ticket> {
        self.picks.pop_front()
    }

    pub fn take_offer(&mut self) -> Option<Uid> {
        self.offers.pop()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }
}
