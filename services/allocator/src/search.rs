//! Which page of a search is asked for, and the token that names the next.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use jiff::Timestamp;
use muster_model::{Problem, Text};
use muster_selection::{Bookmark, Request};
use serde::{Deserialize, Serialize};

use crate::keys;

const USUAL_LIMIT: usize = 100;
const MOST_LIMIT: usize = 1000;
/// A page ends early at about this size. Stock gRPC clients take up to 4 MiB.
pub(crate) const PAGE_BYTES: usize = 2 << 20;
const TOKEN_LASTS_SECONDS: i64 = 15 * 60;
/// It must fit in a request's head.
const LONGEST_TOKEN: usize = 56 << 10;
const CHECK_BYTES: usize = 8;

/// Some part of a search.
#[derive(Clone)]
pub(crate) struct Paging {
    pub limit: usize,
    /// Empty for the first page.
    pub token: Text,
}

/// What a token holds. It is no secret, and gives no right.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Place {
    /// The same for all pages, so that weights give one order.
    pub draw: u64,
    began: i64,
    pub bookmark: Bookmark,
    /// Of a search in several clusters: those that are finished, and one that has been begun, with its own token.
    pub finished: Vec<Text>,
    pub begun: Option<(Text, Text)>,
}

impl Paging {
    /// An empty `limit` is none, as is 0, which is protobuf's way to leave it out.
    pub fn new(limit: &str, token: &str) -> Result<Self, Problem> {
        let given = if limit.is_empty() { Some(0) } else { limit.parse().ok() };
        let why = || format!("{} must be a number up to {MOST_LIMIT}", Problem::quote(limit));
        let given = given
            .filter(|given| *given <= MOST_LIMIT)
            .ok_or_else(|| Problem::new("limit", why()))?;
        Ok(Self { limit: if given == 0 { USUAL_LIMIT } else { given }, token: token.into() })
    }

    pub fn place(&self, search: &Search, now: Timestamp) -> Result<Place, Problem> {
        if self.token.is_empty() {
            return Ok(Place {
                draw: fastrand::u64(..),
                began: now.as_second(),
                ..Place::default()
            });
        }
        let bytes = BASE64.decode(&*self.token).unwrap_or_default();
        let whole = bytes
            .split_at_checked(CHECK_BYTES)
            .filter(|(check, rest)| *check == search.check(rest));
        let place = whole.and_then(|(_, rest)| postcard::from_bytes::<Place>(rest).ok());
        let why = "is not one that this search gave; send the same body for every page, or begin again with none";
        let place = place.ok_or_else(|| Problem::new("pageToken", why))?;
        let is_fresh = now.as_second().saturating_sub(place.began) <= TOKEN_LASTS_SECONDS;
        Problem::unless(
            is_fresh,
            "pageToken",
            "is of a search that began over 15 minutes ago; begin again with none",
        )?;
        Ok(place)
    }
}

/// What ties a token to its search.
pub(crate) struct Search<'a> {
    pub request: &'a Request,
    pub is_multi_cluster: bool,
}

impl Search<'_> {
    fn check(&self, place: &[u8]) -> [u8; CHECK_BYTES] {
        let Request { namespace, selectors, ranking, .. } = self.request;
        let all =
            postcard::to_allocvec(&(namespace, selectors, ranking, self.is_multi_cluster, place));
        (keys::hash(&all.unwrap_or_default(), CHECK_BYTES) as u64).to_le_bytes()
    }

    pub fn token(&self, place: &Place) -> Result<String, Problem> {
        let bytes =
            postcard::to_allocvec(place).map_err(|error| Problem::new("pageToken", error))?;
        let token = BASE64.encode([&self.check(&bytes)[..], &bytes].concat());
        let why = "has gone through too many nodes; narrow the search, or give it scheduling: Distributed";
        Problem::unless(token.len() <= LONGEST_TOKEN, "pageToken", why).map(|()| token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_is_old_cut_or_of_another_search_is_refused_with_its_cause() {
        let (request, now) = (Request::default(), Timestamp::now());
        let search = Search { request: &request, is_multi_cluster: false };
        let token =
            search.token(&Paging::new("", "").unwrap().place(&search, now).unwrap()).unwrap();
        let why = |token: &str, search: &Search, minutes| {
            let place = Paging::new("5", token)
                .unwrap()
                .place(search, now + jiff::SignedDuration::from_mins(minutes));
            place.err().map(|problem| problem.message).unwrap_or_default()
        };
        assert_eq!(why(&token, &search, 14), "");
        assert!(why(&token, &search, 16).contains("over 15 minutes"));
        assert!(why(&token[1..], &search, 0).contains("not one that this search gave"));
        assert!(why(&token, &Search { is_multi_cluster: true, ..search }, 0).contains("not one"));
    }
}
