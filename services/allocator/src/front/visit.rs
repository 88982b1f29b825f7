//! One request from its arrival: who sent it, and its way to a call that may be made.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use http::{HeaderValue, Version, header::CONNECTION, request::Parts};
use muster_model::{
    ALLOCATED_BY, Acknowledgement, LabelSelector, Problem, SPILLED_FROM, Text, clients::ClientList,
};
use muster_selection::Request;
use muster_serve::listener::{Brief, Outbox};
use muster_wire::{
    allocation::AllocationRequest,
    headers::{CLUSTER, FINGERPRINT, REPLAYED, UNACKNOWLEDGED},
};
use prost::Message;

use super::{body, budget::Charge, headers, supplied::Supplied};
use crate::{
    call::{Call, MultiCluster},
    clients::{Client, Operation},
    engine::Engine,
    keys::Key,
    outcome::Failure,
    spans::Span,
};

/// A wait ends this long before the caller's deadline, so that a last-moment grant can be told.
const DEADLINE_MARGIN: Duration = Duration::from_millis(200);

const LONGEST_NAME: usize = 200;

pub(super) struct Visit<'a> {
    pub head: Parts,
    pub arrived: Instant,
    /// The subject of its certificate, or its Kubernetes user.
    pub caller: Text,
    pub address: Option<IpAddr>,
    pub listing: Listing,
    pub charge: Charge<'a>,
    pub outbox: Outbox,
    /// How long the caller will wait for an answer, if that is known.
    pub time_limit: Option<Duration>,
    pub is_dry_run: bool,
    /// Whether it was answered with the server that its key already had.
    pub is_replay: bool,
    pub unacknowledged: Option<Acknowledgement>,
    /// The cluster that answered, for a request for several.
    pub cluster: Option<Text>,
    pub supplied: Supplied,
    /// In a dry run, the server on which Agones' handling would not seat everyone.
    pub lenient_server: Option<Text>,
    engine: &'a Engine,
    has_unread_body: bool,
}

pub(super) enum Listing {
    /// There is no list, so whoever is admitted may do anything.
    Unrestricted,
    Listed(Arc<Client>),
    /// With what the list would have to name.
    Unlisted(String),
}

impl<'a> Visit<'a> {
    pub fn new(
        mut head: Parts,
        caller: Text,
        listing: Listing,
        charge: Charge<'a>,
        engine: &'a Engine,
    ) -> Self {
        Self {
            arrived: Instant::now(),
            outbox: head.extensions.remove().unwrap_or_default(),
            time_limit: headers::grpc_timeout(&head.headers),
            is_dry_run: engine.settings.dry_run,
            lenient_server: None,
            address: None,
            is_replay: false,
            unacknowledged: None,
            cluster: None,
            supplied: Supplied::default(),
            has_unread_body: false,
            head,
            caller,
            listing,
            charge,
            engine,
        }
    }

    /// What metrics call the caller; `None` when there is no list.
    pub fn listed_as(&self) -> Option<&str> {
        match &self.listing {
            Listing::Unrestricted => None,
            Listing::Listed(client) => Some(&client.spec.name),
            Listing::Unlisted(_) => Some(ClientList::UNLISTED),
        }
    }

    /// `None` when there is no list.
    fn client(&self) -> Result<Option<&Arc<Client>>, Failure> {
        match &self.listing {
            Listing::Unrestricted => Ok(None),
            Listing::Listed(client) => Ok(Some(client)),
            Listing::Unlisted(who) => {
                Err(Failure::Forbidden(format!("{who} is not on the list of clients")))
            }
        }
    }

    /// The caller, by the best name that it has.
    pub fn who(&self) -> Text {
        match (&self.listing, self.address) {
            (Listing::Listed(client), _) => client.spec.name.clone(),
            (_, Some(address)) if self.caller.is_empty() => address.to_string().into(),
            _ => self.caller.chars().take(LONGEST_NAME).collect(),
        }
    }

    /// Adds the headers that any kind of reply may need.
    pub fn mark(&self, mut response: Response) -> Response {
        let applied = self.supplied.header();
        for (name, value) in [
            ("muster-dry-run", self.is_dry_run.then_some("true")),
            ("muster-lenient-server", self.lenient_server.as_deref()),
            (REPLAYED, self.is_replay.then_some("true")),
            (UNACKNOWLEDGED, self.unacknowledged.map(Acknowledgement::name)),
            (CLUSTER, self.cluster.as_deref()),
            ("preference-applied", applied.as_deref()),
        ] {
            if let Some(value) = value.and_then(|value| value.parse().ok()) {
                response.headers_mut().insert(name, value);
            }
        }
        // The connection will be closed, and the caller must not send its next request down it.
        if self.has_unread_body && self.head.version <= Version::HTTP_11 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// Even a caller who is turned away has its body read, or its connection would be closed, and
    /// its next handshake would cost more.
    pub async fn read(&mut self, body: Body, operation: Operation) -> Result<Bytes, Failure> {
        let bytes = body::read(body, &mut self.charge).await;
        self.has_unread_body = bytes.is_err();
        if let Some(client) = self.client()? {
            client.check_rate(operation)?;
        }
        bytes
    }

    pub fn validate(&self, message: &AllocationRequest) -> Result<Request, Problem> {
        muster_wire::validate_within(message, self.engine.settings.lists.max_list_capacity)
    }

    pub fn call(
        &mut self,
        message: AllocationRequest,
        operation: Operation,
    ) -> Result<Call, Failure> {
        let request = self.validate(&message)?;
        let given = message.multi_cluster_setting.iter().flat_map(|s| &s.policy_selector);
        let match_labels = given.flat_map(|selector| &selector.match_labels).collect();
        let policy_selector = LabelSelector { match_labels, ..LabelSelector::default() };
        self.call_for(message, request, policy_selector, operation)
    }

    /// `request` is what `message` comes to.
    pub fn call_for(
        &mut self,
        message: AllocationRequest,
        mut request: Request,
        policy_selector: LabelSelector,
        operation: Operation,
    ) -> Result<Call, Failure> {
        let preferences = headers::preferences(&self.head.headers)?;
        let key = headers::idempotency_key(&self.head.headers)?;
        request.handling = preferences.handling.unwrap_or(self.engine.settings.handling);
        let client = self.client()?.cloned();
        let book = self.engine.check_rules()?;
        if let Some(client) = &client {
            client.confine(&mut request, &book)?;
        }
        let of_peer = |name| headers::short(&self.head.headers, name);
        let fingerprint = of_peer(FINGERPRINT).and_then(|given| given.parse().ok());
        // Another muster has applied its own rule, and may be asking on its way to further clusters.
        let rule = fingerprint.is_none().then(|| self.engine.supplied_for(&request)).flatten();
        let mut supplied = Supplied::new(
            &request,
            &preferences,
            key.is_some(),
            rule.as_deref(),
            client.as_deref(),
        );
        let is_brief = self.head.extensions.get::<Brief>().is_some();
        supplied.wait.take_if(|_| operation != Operation::Allocate || is_brief);
        request.priority = supplied.priority.or(preferences.priority).unwrap_or_default();
        let latencies = headers::latencies(&self.head.headers, preferences)?;
        let is_multi_cluster =
            message.multi_cluster_setting.as_ref().is_some_and(|setting| setting.enabled);
        Problem::unless(
            is_multi_cluster || latencies.is_none(),
            "Muster-Latencies",
            "needs multiClusterSetting.enabled",
        )?;
        let key = match (key, fingerprint) {
            (Some(text), Some(fingerprint)) => Some(Key { text, fingerprint }),
            (Some(text), None) => Some(Key::new(text, &muster_wire::canonical(&message))),
            (None, _) => {
                supplied.key_from.as_ref().map(|_| Key::of_body(&muster_wire::canonical(&message)))
            }
        };
        let notes = [
            self.engine.settings.record_client.then(|| (ALLOCATED_BY, self.who())),
            of_peer(muster_wire::headers::SPILLED_FROM)
                .map(|cluster| (SPILLED_FROM, cluster.into())),
        ];
        if self.outbox.is_jammed() {
            let why = "overloaded: this connection's replies are unread";
            return Err(Failure::Unavailable(why.into()));
        }
        if is_brief && preferences.wait > Some(Duration::ZERO) {
            let why = "overloaded: too many connections are open for another to wait; share them with HTTP/2";
            return Err(Failure::Unavailable(why.into()));
        }
        let (limit, wait) = (self.time_limit, preferences.wait.or(supplied.wait));
        self.supplied = supplied;
        let longest = limit.map_or(Duration::MAX, |limit| limit.saturating_sub(DEADLINE_MARGIN));
        Ok(Call {
            request: Arc::new(request),
            is_key_own: key.is_some() && fingerprint.is_none(),
            key,
            multi_cluster: is_multi_cluster.then(|| MultiCluster {
                latencies,
                policy_selector,
                for_peers: for_peers(&message, client.as_deref()),
            }),
            client,
            arrived: self.arrived,
            wait_until: wait.map(|wait| self.arrived + wait.min(longest)),
            deadline: limit.and_then(|limit| self.arrived.checked_add(limit)),
            is_dry_run: self.is_dry_run,
            seen: preferences.seen,
            counts_miss: !preferences.is_quiet,
            notes: notes
                .into_iter()
                .flatten()
                .map(|(name, note)| (Text::new_static(name), note))
                .collect(),
            span: Span::default(),
        })
    }
}

/// Another cluster does not know the client's rights.
fn for_peers(message: &AllocationRequest, client: Option<&Client>) -> Result<Bytes, Failure> {
    let Some(fleets) = client.and_then(|client| client.spec.fleets.as_ref()) else {
        return Ok(message.encode_to_vec().into());
    };
    let why = "with one selector for each of this client's Fleets, the request would be too large \
               to forward: name a Fleet in each selector";
    let kept = muster_wire::kept_to_fleets(message, fleets);
    kept.map(|kept| kept.encode_to_vec().into()).ok_or_else(|| Failure::Misconfigured(why.into()))
}
