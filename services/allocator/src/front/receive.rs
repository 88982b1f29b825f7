//! Who a request is from.

use http::request::Parts;
use muster_model::{Problem, Text};
use muster_serve::tls::Caller;

use super::{
    Front,
    visit::{Listing, Visit},
};

impl Front {
    /// A visit by the holder of the connection's certificate.
    pub(super) fn receive(&self, head: Parts) -> Visit<'_> {
        let caller = head.extensions.get::<Caller>().cloned().unwrap_or_default();
        let listing = self.clients.as_ref().map_or(Listing::Unrestricted, |clients| {
            let admissions = caller.admissions();
            clients.by_certificate(&admissions).map(Listing::Listed).unwrap_or_else(|| {
                let subject = Problem::quote(&caller.subject());
                Listing::Unlisted(match admissions.first() {
                    Some(admission) => format!("the certificate {subject} of {}", admission.file),
                    None => "a caller with no certificate of the client folder".into(),
                })
            })
        });
        let mut visit = self.visit(head, caller.subject(), listing);
        visit.address = caller.address.map(|from| from.ip());
        visit
    }

    /// A visit by a user that the API server has named.
    pub(super) fn receive_user(&self, head: Parts, user: Text) -> Visit<'_> {
        let listing = self.clients.as_ref().map_or(Listing::Unrestricted, |clients| {
            let unlisted = || Listing::Unlisted(format!("the user {}", Problem::quote(&user)));
            clients.by_user(&user).map_or_else(unlisted, Listing::Listed)
        });
        self.visit(head, user, listing)
    }

    fn visit(&self, head: Parts, caller: Text, listing: Listing) -> Visit<'_> {
        let by_client = match &listing {
            Listing::Listed(client) => Some(&client.bytes),
            _ => self.clients.as_ref().map(|clients| &clients.strangers),
        };
        let charge = self.budget.charge(&head.headers, by_client);
        Visit::new(head, caller, listing, charge, &self.allocator.engine)
    }
}
