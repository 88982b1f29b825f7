//! What Redis knows of which cluster served each key. A key is given as a hash.

use std::{sync::LazyLock, time::Duration};

use muster_model::Text;
use muster_placement::Record;
use redis::{Cmd, RedisResult, Script, aio::MultiplexedConnection};

use super::Redis;

static RECORD: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("record.lua")));
const LIFE: Duration = Duration::from_secs(15 * 60);
/// Comes before the number of a [`Record::Begun`].
const BEGUN: &str = " begun ";

fn name_of(key: u64) -> String {
    format!("muster:v1:cluster:{key:x}")
}

fn stored(record: &Record) -> String {
    match record {
        Record::Begun(number) => format!("{BEGUN}{number}"),
        Record::ServedBy(cluster) => cluster.to_string(),
    }
}

fn read(stored: &str) -> Record {
    let number = stored.strip_prefix(BEGUN).and_then(|number| number.parse().ok());
    number.map_or_else(|| Record::ServedBy(stored.into()), Record::Begun)
}

/// Writes a record of no key. A Redis that is read-only, full or a cluster would answer a ping, and
/// fails this.
pub(super) async fn probe(mut redis: MultiplexedConnection) -> RedisResult<()> {
    let keys = ["muster:v1:probe", "muster:v1:probe-2"];
    Cmd::del(&keys).query_async::<()>(&mut redis).await?;
    RECORD.key(keys[0]).arg(1).arg("").invoke_async(&mut redis).await
}

impl Redis {
    /// The key's record, after `change` has been made: the record to replace, and by which cluster.
    pub async fn record(&self, key: u64, change: Option<(Record, Text)>) -> Option<Record> {
        let mut script = RECORD.key(name_of(key));
        script.arg(LIFE.as_secs()).arg(stored(&Record::Begun(fastrand::u64(..))));
        if let Some((old, cluster)) = change {
            script.arg(stored(&old)).arg(cluster.as_str());
        }
        let held = self.call(async |mut redis| script.invoke_async::<String>(&mut redis).await);
        held.await.as_deref().map(read)
    }

    pub async fn cluster_of(&self, key: u64) -> Option<Text> {
        let get = Cmd::get(name_of(key));
        let held: Option<String> =
            self.call(async |mut redis| get.query_async(&mut redis).await).await?;
        if let Record::ServedBy(cluster) = read(&held?) { Some(cluster) } else { None }
    }
}
