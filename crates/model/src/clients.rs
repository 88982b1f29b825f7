//! The list of clients: who each caller is, and what it may ask for.

use std::{collections::HashMap, num::NonZeroU32};

use serde::Deserialize;

use crate::{Problem, RequestPriority, Text, check_name};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct ClientList {
    pub clients: Vec<ClientSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClientSpec {
    pub name: Text,
    /// The file in the client folder that admits it.
    pub certificate: Option<Text>,
    pub common_name: Option<Text>,
    pub uri: Option<Text>,
    /// A caller through the Kubernetes API.
    pub user: Option<Text>,
    /// `None` is all, here and for `fleets`.
    pub namespaces: Option<Vec<Text>>,
    pub fleets: Option<Vec<Text>>,
    pub per_second: Option<NonZeroU32>,
    pub max_priority: Option<RequestPriority>,
    /// For its requests that give none.
    pub priority: Option<RequestPriority>,
}

/// The names in one certificate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    pub common_name: Option<Text>,
    pub uris: Vec<Text>,
}

/// How one file of the client folder admits a caller.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub file: Text,
    /// From the file's own certificate down to the caller's. They are one if that is in the file.
    pub chain: Vec<Names>,
}

impl ClientList {
    /// What metrics call every caller that is not on the list.
    pub const UNLISTED: &str = "unlisted";

    pub fn check(&self) -> Result<(), Problem> {
        let (mut names, mut users, mut holders) = (HashMap::new(), HashMap::new(), HashMap::new());
        for (n, client) in self.clients.iter().enumerate() {
            let holder =
                client.certificate.as_ref().map(|file| (file, &client.common_name, &client.uri));
            let alike = [
                names.insert(&client.name, client),
                client.user.as_ref().and_then(|user| users.insert(user, client)),
                holder.and_then(|holder| holders.insert(holder, client)),
            ];
            let checked = client
                .check()
                .and_then(|()| alike.iter().flatten().try_for_each(|e| client.differs(e)));
            checked.map_err(|problem| problem.under(format!("clients[{n}]")))?;
        }
        Ok(())
    }

    /// The position of the client that is this Kubernetes user.
    pub fn by_user(&self, user: &str) -> Option<usize> {
        self.clients.iter().position(|client| client.user.as_deref() == Some(user))
    }

    /// The position of the client that holds a certificate.
    ///
    /// A client whose certificate is a CA can sign any name. So only the nearest file counts, and
    /// of the names only those that this file itself holds or signed.
    pub fn by_certificate(&self, admissions: &[Admission]) -> Option<usize> {
        let is_listed = |admission: &&Admission| self.clients.iter().any(|c| c.has_file(admission));
        let admission = admissions.iter().filter(is_listed).min_by_key(|v| v.chain.len())?;
        let find = |fits: &dyn Fn(&ClientSpec) -> bool| {
            self.clients.iter().position(|client| client.has_file(admission) && fits(client))
        };
        let mut trusted_names = admission.chain.iter().take(2);
        let named = trusted_names.find_map(|names| find(&|client| client.is_named_in(names)));
        named.or_else(|| find(&|client| !client.is_narrowed()))
    }
}

impl ClientSpec {
    fn has_file(&self, admission: &Admission) -> bool {
        self.certificate.as_ref() == Some(&admission.file)
    }

    fn is_narrowed(&self) -> bool {
        self.common_name.is_some() || self.uri.is_some()
    }

    fn is_named_in(&self, names: &Names) -> bool {
        let has_common_name = self.common_name.is_some() && self.common_name == names.common_name;
        has_common_name || self.uri.as_ref().is_some_and(|uri| names.uris.contains(uri))
    }

    fn check(&self) -> Result<(), Problem> {
        check_name(&self.name, 63).map_err(|why| Problem::new("name", why))?;
        let is_free = self.name != ClientList::UNLISTED;
        Problem::unless(is_free, "name", "stands for the callers that are not on the list")?;
        self.check_identity()?;
        let is_within = self.max_priority.is_none() || self.priority <= self.max_priority;
        Problem::unless(is_within, "priority", "must not be above maxPriority")?;
        for (field, names) in [("namespaces", &self.namespaces), ("fleets", &self.fleets)] {
            let Some(names) = names else { continue };
            Problem::unless(!names.is_empty(), field, "is empty; leave it out to permit all")?;
            for (n, name) in names.iter().enumerate() {
                check_name(name, 63).map_err(|why| Problem::new(format!("{field}[{n}]"), why))?;
            }
        }
        Ok(())
    }

    fn check_identity(&self) -> Result<(), Problem> {
        let Self { certificate, common_name, uri, user, .. } = self;
        Problem::unless(certificate.is_some() || user.is_some(), "", "needs certificate or user")?;
        let is_file = |file: &Text| {
            !file.contains(['/', '\\']) && (file.ends_with(".crt") || file.ends_with(".pem"))
        };
        Problem::unless(
            certificate.as_ref().is_none_or(is_file),
            "certificate",
            "must be the bare name of a *.crt or *.pem file in the client folder",
        )?;
        for (field, text) in [("commonName", common_name), ("uri", uri), ("user", user)] {
            Problem::unless(text.as_deref() != Some(""), field, "must not be empty")?;
        }
        let has_what_it_narrows = certificate.is_some() || !self.is_narrowed();
        Problem::unless(has_what_it_narrows, "certificate", "is needed with commonName or uri")?;
        let is_narrowed_once = common_name.is_none() || uri.is_none();
        Problem::unless(is_narrowed_once, "uri", "cannot be given with commonName")
    }

    fn differs(&self, other: &Self) -> Result<(), Problem> {
        Problem::unless(self.name != other.name, "name", "is that of an earlier client")?;
        let is_same_user = self.user.is_some() && self.user == other.user;
        Problem::unless(!is_same_user, "user", format_args!("is also that of {}", other.name))?;
        let is_same_holder = self.certificate.is_some()
            && self.certificate == other.certificate
            && self.common_name == other.common_name
            && self.uri == other.uri;
        Problem::unless(
            !is_same_holder,
            "certificate",
            format_args!("is also that of {}; tell them apart by commonName or uri", other.name),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn list(clients: Value) -> ClientList {
        serde_json::from_value(json!({"clients": clients})).unwrap()
    }

    #[test]
    fn a_client_that_signs_anothers_name_stays_itself() {
        let list = list(json!([
            {"name": "prod", "certificate": "shared.crt", "commonName": "prod"},
            {"name": "qa", "certificate": "shared.crt", "commonName": "qa"},
            {"name": "bot", "certificate": "bot.crt"},
        ]));
        let known_as = |admissions: &[(&str, &[&str])]| {
            let names = |name: &&str| Names { common_name: Some((*name).into()), uris: Vec::new() };
            let admissions = Vec::from_iter(admissions.iter().map(|(file, chain)| Admission {
                file: (*file).into(),
                chain: chain.iter().map(names).collect(),
            }));
            list.by_certificate(&admissions).map(|n| list.clients[n].name.as_str())
        };
        assert_eq!(known_as(&[("shared.crt", &["ca", "prod"])]), Some("prod"));
        assert_eq!(known_as(&[("shared.crt", &["ca", "qa", "prod"])]), Some("qa"));
        assert_eq!(known_as(&[("shared.crt", &["qa", "prod"])]), Some("qa"));
        assert_eq!(known_as(&[("shared.crt", &["ca", "stranger", "prod"])]), None);
        assert_eq!(known_as(&[("bot.crt", &["bot", "prod"])]), Some("bot"));
        assert_eq!(known_as(&[("shared.crt", &["ca", "qa"]), ("bot.crt", &["qa"])]), Some("bot"));
        assert_eq!(known_as(&[("other.crt", &["prod"])]), None);
    }

    #[test]
    fn a_list_that_is_unclear_is_refused() {
        let qa = json!({"name": "qa", "certificate": "qa.crt"});
        for (client, problem) in [
            (json!({"name": "a"}), "clients[1]: needs certificate or user"),
            (json!({"name": "qa", "user": "u"}), "clients[1].name: is that of an earlier"),
            (json!({"name": "a", "certificate": "qa.crt"}), "clients[1].certificate: is also"),
            (json!({"name": "a", "certificate": "/etc/a.crt"}), "clients[1].certificate: must be"),
            (json!({"name": "a", "user": "u", "uri": "x:y"}), "clients[1].certificate: is needed"),
            (json!({"name": "a", "user": "u", "fleets": []}), "clients[1].fleets: is empty"),
            (json!({"name": "a", "user": "u", "namespaces": ["*"]}), "clients[1].namespaces[0]"),
        ] {
            let said = list(json!([qa, client])).check().unwrap_err().to_string();
            assert!(said.starts_with(problem), "{said}");
        }
    }
}
