//! What a request gets from its Fleet's rule and its client's entry, where it does not say itself.

use std::{fmt, time::Duration};

use muster_model::{RequestPriority, Text, rule::Requests};
use muster_selection::Request;
use muster_wire::headers::Preferences;

use crate::clients::Client;

/// It prints as the header `Preference-Applied`.
#[derive(Default, PartialEq)]
pub(super) struct Supplied {
    pub wait: Option<Duration>,
    /// Also one that was lowered to the client's maximum.
    pub priority: Option<RequestPriority>,
    /// The annotation or label that the key is made from.
    pub key_from: Option<Text>,
}

impl Supplied {
    pub fn new(
        request: &Request,
        said: &Preferences,
        has_key: bool,
        rule: Option<&Requests>,
        client: Option<&Client>,
    ) -> Self {
        let (labels, annotations) = (&request.actions.labels, &request.actions.annotations);
        let by_labels = rule.and_then(|rule| rule.priority_of(labels));
        let wanted = said.priority.or(by_labels).or(client.and_then(|client| client.spec.priority));
        let most = client.and_then(|client| client.spec.max_priority);
        let priority = wanted.map(|wanted| wanted.min(most.unwrap_or(wanted)));
        let key_from = rule.filter(|_| !has_key).and_then(|r| r.key_name(labels, annotations));
        Self {
            wait: rule.filter(|_| said.wait.is_none()).and_then(|rule| Some(rule.wait?.0)),
            priority: priority.filter(|_| priority != said.priority),
            key_from: key_from.cloned(),
        }
    }

    pub fn header(&self) -> Option<String> {
        (*self != Self::default()).then(|| self.to_string())
    }
}

impl fmt::Display for Supplied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = [
            self.wait.map(|wait| format!("wait={}", wait.as_secs())),
            self.priority.map(|priority| format!("priority={priority}")),
            self.key_from.as_ref().map(|name| format!("key-from=\"{name}\"")),
        ];
        f.write_str(&Vec::from_iter(items.into_iter().flatten()).join(", "))
    }
}
