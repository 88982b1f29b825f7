//! What is stored of an `Idempotency-Key`.

use muster_model::{KeyReceipt, Text};
use ring::digest::{SHA256, digest};

/// The first `bytes` of the SHA-256 of `data`, as a number.
pub(crate) fn hash(data: &[u8], bytes: usize) -> u128 {
    let hash = digest(&SHA256, data);
    hash.as_ref().iter().take(bytes).fold(0, |sum, byte| sum << 8 | u128::from(*byte))
}

/// A key with what it is unique in. No namespace has a line break, so no key of a caller without a
/// name equals one of a listed client. Its hash is stored, so it may not change between releases.
pub(crate) fn scoped(namespace: &str, client: Option<&str>, key: &str) -> String {
    match client {
        Some(client) => format!("{namespace}\n{client}/{key}"),
        None => format!("{namespace}/{key}"),
    }
}

#[derive(Clone)]
pub(crate) struct Key {
    pub text: Text,
    pub fingerprint: u32,
}

/// Both hashes are stored on servers, so neither may change between releases.
impl Key {
    /// `request` is in its canonical encoding.
    pub fn new(text: Text, request: &[u8]) -> Self {
        Self { text, fingerprint: hash(request, 4) as u32 }
    }

    /// For a request that names its match itself. Any other body, such as a backfill's, has another key.
    pub fn of_body(request: &[u8]) -> Self {
        Self::new(format!("body-{:x}", hash(request, 16)).into(), request)
    }

    pub fn receipt(&self, namespace: &str, client: Option<&str>) -> KeyReceipt {
        KeyReceipt {
            hash: hash(scoped(namespace, client, &self.text).as_bytes(), 12),
            fingerprint: self.fingerprint,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receipt_of(body: &str) -> KeyReceipt {
        let message = muster_wire::parse_request(body.as_bytes()).unwrap();
        let namespace = muster_wire::validate(&message).unwrap().namespace;
        Key::new("match-1".into(), &muster_wire::canonical(&message)).receipt(&namespace, None)
    }

    #[test]
    fn stored_hashes_are_stable() {
        let receipt = receipt_of(r#"{"selectors": [{"matchLabels": {"a": "1"}}]}"#);
        assert_eq!(
            format!("{:x}.{:x}", { receipt.hash }, receipt.fingerprint),
            "4dce88a4c7ed0637a77e2785.6a126d77"
        );
        assert_eq!(Key::of_body(b"abc").text, "body-ba7816bf8f01cfea414140de5dae2223");
        assert_eq!(scoped("games", Some("qa"), "match-1"), "games\nqa/match-1");
    }

    #[test]
    fn another_spelling_is_the_same_request_and_another_namespace_is_another_key() {
        let plain = receipt_of(r#"{"selectors": [{}], "metadata": {"labels": {"a": "1"}}}"#);
        assert_eq!(
            receipt_of(r#"{"namespace": "default", "metaPatch": {"labels": {"a": "1"}}}"#),
            plain
        );
        assert_ne!(receipt_of("{}").fingerprint, plain.fingerprint);
        assert_ne!({ receipt_of(r#"{"namespace": "other"}"#).hash }, { plain.hash });
    }
}
