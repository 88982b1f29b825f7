//! A search in several clusters: one after another in the caller's order, though all are asked at once.

use futures_util::future::join_all;
use jiff::Timestamp;
use muster_model::{Text, cut};
use muster_placement::{Takes, route};
use muster_wire::muster::v1::{FoundServer, SearchResponse, UnansweredCluster};
use prost::Message;

use super::{Clusters, destination::Destination};
use crate::{
    call::Call,
    outcome::Failure,
    search::{PAGE_BYTES, Paging, Search},
    spans::Span,
};

impl Clusters {
    pub async fn search(&self, call: &Call, paging: &Paging) -> Result<SearchResponse, Failure> {
        let (request, clusters) = (&*call.request, self.clusters_for(call)?);
        let search = Search { request, is_multi_cluster: true };
        let mut place = paging.place(&search, Timestamp::now())?;
        let latencies = call.multi_cluster.as_ref().and_then(|asked| asked.latencies.as_ref());
        // A region that is being emptied still has its players.
        let is_for_players = request.selectors.iter().all(|selector| selector.is_pinned());
        let mut stops = route(&clusters, latencies, is_for_players, place.draw);
        stops.retain(|stop| {
            stop.takes != Takes::Nothing && !place.finished.contains(stop.cluster.name())
        });
        let begun = place.begun.take();
        let token_of = |name: &Text| {
            begun.iter().find(|(begun, _)| begun == name).map(|(_, token)| token.clone())
        };
        stops.sort_by_key(|stop| token_of(stop.cluster.name()).is_none());
        let all = Vec::from_iter(
            stops.iter().map(|stop| (stop.cluster.name(), self.destination(&stop.cluster))),
        );
        let ask = async |name: &Text, destination: &Destination, limit| {
            let paging = Paging { limit, token: token_of(name).unwrap_or_default() };
            destination
                .search(Call { wait_until: None, ..call.copy(Span::default()) }, &paging)
                .await
        };
        let answers =
            join_all(all.iter().map(|(name, destination)| ask(name, destination, paging.limit)))
                .await;
        let (mut reply, mut has_more) = (SearchResponse::default(), false);
        for ((name, destination), mut answer) in all.iter().zip(answers) {
            let is_full = place.begun.is_some() || reply.encoded_len() > PAGE_BYTES / 2;
            let room = if is_full { 0 } else { paging.limit.saturating_sub(reply.servers.len()) };
            // Only the cluster can give the token for a part of its page.
            if room > 0 && answer.as_ref().is_ok_and(|page| page.servers.len() > room) {
                answer = ask(name, destination, room).await;
            }
            let page = match answer {
                Ok(page) => page,
                Err(failure) => {
                    reply
                        .unanswered_clusters
                        .push(UnansweredCluster { cluster: name.to_string(), error: cut(failure) });
                    SearchResponse::default()
                }
            };
            if room == 0 {
                has_more |= !page.servers.is_empty();
                continue;
            }
            reply.servers.extend(
                page.servers
                    .into_iter()
                    .map(|one| FoundServer { cluster: name.to_string(), ..one }),
            );
            match page.next_page_token.is_empty() {
                true => place.finished.push((*name).clone()),
                false => place.begun = Some(((*name).clone(), page.next_page_token.into())),
            }
        }
        if let Some(first) = reply
            .unanswered_clusters
            .first()
            .filter(|_| reply.unanswered_clusters.len() == clusters.len())
        {
            return Err(Failure::Unavailable(format!(
                "no cluster answered; {}: {}",
                first.cluster, first.error
            )));
        }
        if has_more || place.begun.is_some() {
            reply.next_page_token = search.token(&place)?;
        }
        Ok(reply)
    }
}
