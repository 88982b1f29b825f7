//! The list of `--clients-file`, which follows its file.

mod client;
mod share;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

pub(crate) use client::{Client, Operation, Scope};
use muster_model::clients::{Admission, ClientList};
use muster_serve::{metrics::gauge, yaml};
use parking_lot::RwLock;
pub(crate) use share::{Draw, Held, HeldBytes, Over};

use crate::metrics;

const RELOAD_EVERY: Duration = Duration::from_secs(1);
const BROKEN: &str = "muster_allocator_clients_file_broken";

#[derive(Default)]
pub(crate) struct Clients {
    roster: RwLock<Roster>,
    /// The bytes of callers that are not on the list, who share as one client.
    pub strangers: HeldBytes,
}

/// `clients` is in the order of `list`.
#[derive(Default)]
struct Roster {
    list: ClientList,
    clients: Vec<Arc<Client>>,
}

impl Clients {
    pub fn start(file: &Path) -> Result<Arc<Self>, String> {
        let (clients, text) = (Arc::new(Self::default()), yaml::read(file));
        clients.load(&text).map_err(|why| format!("--clients-file {}: {why}", file.display()))?;
        let (following, file) = (clients.clone(), file.to_owned());
        thread::spawn(move || following.follow(file, text));
        Ok(clients)
    }

    pub fn by_user(&self, user: &str) -> Option<Arc<Client>> {
        let roster = self.roster.read();
        roster.clients.get(roster.list.by_user(user)?).cloned()
    }

    pub fn by_certificate(&self, admissions: &[Admission]) -> Option<Arc<Client>> {
        let roster = self.roster.read();
        roster.clients.get(roster.list.by_certificate(admissions)?).cloned()
    }

    /// A change is loaded once it has been read twice, since half a list can grant too much.
    fn follow(&self, file: PathBuf, mut loaded: Result<String, String>) {
        let mut last = loaded.clone();
        loop {
            thread::sleep(RELOAD_EVERY / 2);
            let text = yaml::read(&file);
            if text == last && text != loaded {
                match self.load(&text) {
                    Ok(()) => tracing::info!("reloaded the list of clients"),
                    Err(error) => {
                        gauge!(BROKEN).set(1);
                        tracing::error!(error, "keeping the old list of clients");
                    }
                }
                loaded = text.clone();
            }
            last = text;
        }
    }

    fn load(&self, text: &Result<String, String>) -> Result<(), String> {
        let list = yaml::value(text.as_ref()?).and_then(|value| yaml::client_list(&value));
        let list = list.map_err(|problem| problem.to_string())?;
        metrics::list_clients(&list);
        let mut roster = self.roster.write();
        let clients = list.clients.iter().map(|spec| {
            let before = roster.clients.iter().find(|client| client.spec.name == spec.name);
            Arc::new(Client::new(spec.clone(), before.map(|before| &**before)))
        });
        *roster = Roster { clients: clients.collect(), list };
        gauge!(BROKEN).set(0);
        Ok(())
    }
}
