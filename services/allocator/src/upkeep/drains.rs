//! Makes the writes that tell games of a drain, a few at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use futures_util::future::join_all;
use muster_model::{DRAINING, Now, Server};
use muster_rules::{Done, RuleWrite, drain_notice};
use tokio::time::sleep;

use super::{PASS_EVERY, REST_PER_WORK};
use crate::engine::Engine;

/// With a pass four times a second, a node of 200 matches is told within 2 s.
const AT_ONCE: usize = 32;
const AFTER_A_REFUSAL: Duration = Duration::from_secs(30);

pub(super) async fn tell_games(engine: &Engine) {
    let (mut quiet_with, mut refused) = (None, HashMap::default());
    loop {
        let (started, now) = (Instant::now(), Now::read());
        let is_blind = engine.rules.nodes_unknown().is_some() || engine.watch.check().is_err();
        let is_news =
            |book: &Arc<_>| !quiet_with.as_ref().is_some_and(|old| Arc::ptr_eq(old, book));
        let Some(book) = engine.rules.book().filter(|book| !is_blind && is_news(book)) else {
            sleep(PASS_EVERY).await;
            continue;
        };
        refused.retain(|_, until| now.instant < *until);
        let servers = engine.starts.servers();
        let to_write = servers.iter().filter(|server| !refused.contains_key(&server.meta.uid));
        let writes = to_write.filter_map(|server| drain_notice(server, &book, now));
        let writes = Vec::from_iter(writes.take(AT_ONCE));
        // With no drain and no game told, only a change to the nodes can make work.
        let is_told = |server: &Arc<Server>| server.meta.annotations.contains_key(DRAINING);
        quiet_with = (!book.has_drain() && !servers.iter().any(is_told)).then_some(book);
        let rest = sleep(PASS_EVERY.max(started.elapsed() * REST_PER_WORK / 5));
        let write = async |write: RuleWrite| {
            (write.before.meta.uid.clone(), engine.write_for_rule(write).await)
        };
        for (server, done) in join_all(writes.into_iter().map(write)).await {
            refused
                .extend((done == Done::Refused).then_some((server, now.instant + AFTER_A_REFUSAL)));
        }
        rest.await;
    }
}
