//! Questions that take no server.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use muster_desk::{Answer, Event, Grant, KeyStatus, Order, Refusal};
use muster_model::{EndReason, Server, State, Text};
use muster_selection::{Handling, Later, Page, Request};
use muster_wire::muster::v1::SearchResponse;
use tokio::time::sleep;

use super::Engine;
use crate::{
    call::Call,
    outcome::Failure,
    search::{PAGE_BYTES, Paging, Search},
};

/// A search that needs a new view of many servers waits for it.
const LONGEST_SEARCH: Duration = Duration::from_secs(5);
const SEARCH_AGAIN: Duration = Duration::from_millis(1);

impl Engine {
    /// For a dry run: the server that Agones' handling would grant, if it cannot take the actions.
    pub async fn lenient_server(&self, request: &Request) -> Option<Text> {
        let _admitted = self.admit().ok().filter(|_| request.needs_room())?;
        let lenient = Arc::new(Request { handling: Handling::Lenient, ..request.clone() });
        let lenient = lenient.with_stand_ins(&self.book());
        let order = Order { request: lenient, is_dry_run: true, ..Order::default() };
        let Grant { server, .. } = self.driver.order(order).await.ok()?;
        let fits = self.peek(|desk| desk.index().get(&server.meta.uid).map(|s| request.fits(s)))?;
        (!fits).then(|| server.meta.name.clone())
    }

    /// Waits for a server that fits, and says how many Ready ones its Fleet has.
    pub async fn room(&self, call: &Call) -> Result<u32, Failure> {
        self.check_listed()?;
        let _admitted = self.admit()?;
        let question = self.question(call);
        let (request, wait_until) = (question.order.request.clone(), call.wait_until);
        match self
            .driver
            .order(Order { request, wait_until, is_dry_run: true, ..Order::default() })
            .await
        {
            Ok(Grant { server, fleet, .. }) => Ok(self.peek(|desk| {
                let census = desk.index().census(&server.meta.namespace, fleet.as_ref());
                census.map_or(0, |census| census.count(State::Ready))
            })),
            Err(Refusal::NoServer) => Err(self.miss(&question)),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// From this replica's own cache.
    pub async fn search(&self, call: &Call, paging: &Paging) -> Result<SearchResponse, Failure> {
        self.check_listed()?;
        self.watch
            .check()
            .map_err(|why| Failure::Unavailable(format!("cannot tell which servers fit: {why}")))?;
        let search = Search { request: &call.request, is_multi_cluster: false };
        let mut place = paging.place(&search, Timestamp::now())?;
        let request =
            Arc::unwrap_or_clone(call.request.with_stand_ins(&self.book())).in_a_fixed_order();
        let Page { servers, next } = loop {
            let mut left = PAGE_BYTES;
            let has_room = |server: &Server| {
                left = left.saturating_sub(muster_wire::reply_size(server));
                left > 0
            };
            let from = (&place.bookmark, paging.limit);
            match self
                .driver
                .browse(|index, budget| index.page(&request, place.draw, from, has_room, budget))
            {
                Ok(page) => break page,
                Err(Later) if call.arrived.elapsed() < LONGEST_SEARCH => self.tell(Event::Tick),
                Err(Later) => {
                    return Err(Failure::Unavailable(
                        "overloaded: too many requests need a search of every server".into(),
                    ));
                }
            }
            sleep(SEARCH_AGAIN).await;
        };
        let token = next.map(|next| {
            place.bookmark = next;
            search.token(&place)
        });
        Ok(SearchResponse {
            servers: servers.iter().map(|server| muster_wire::found(server)).collect(),
            next_page_token: token.transpose()?.unwrap_or_default(),
            unanswered_clusters: Vec::new(),
        })
    }

    /// Only the byte budget bounds lookups, so that no number of them turns a grant away.
    pub async fn look_up(&self, order: Order) -> Result<KeyStatus, Failure> {
        self.check_listed()?;
        let Answer::LookedUp(status) = self.driver.submit(|id| Event::Lookup(id, order)).await?
        else {
            return Err(Failure::Unavailable("the lookup's answer was lost".into()));
        };
        let is_final = matches!(status, KeyStatus::Ended { reason: EndReason::Released, .. });
        if let Some(why) = self.watch.check().err().filter(|_| !is_final) {
            return Err(Failure::Unavailable(format!("cannot tell where the key stands: {why}")));
        }
        Ok(status)
    }
}
